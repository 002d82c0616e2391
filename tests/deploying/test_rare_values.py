"""Nothing that is handed on holds a value that only a few people have."""

import io
import pickle
import tarfile
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import lifelong_fair as lf
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.compact import compacted
from lifelong_fair.store.step_journal import StepJournal
from support import ROLES, TESTS, Linear, applicants, quick

ROWS = applicants(2001).assign(worth=np.random.default_rng(0).normal(5e4, 1e4, 2001))
ROWS["street"] = [f"Secret{at % 400}" if at < 1600 else "High Street" for at in ROWS.index]
ROWS.loc[:2, "city"], ROWS.loc[3:5, "sex"] = "SecretTown", "SecretSex"
FEATURES = ["skill", "height", "degree", "worth", "street"]


def train(out, data=ROWS, strategy=Linear, **options):
    lf.run(data=data, **ROLES | options, strategy=strategy, probes=False, out=out)
    return lf.load(out)


def exported(model, **options):
    path = model.export(model.folder.with_name(f"{model.folder.name}-export"), **options)
    return lf.load(path.parent), path.read_bytes()


def test_rare_categories_tasks_groups_and_medians_stay_behind(tmp_path):
    model = train(tmp_path / "run", task_order=["Zürich", "SecretTown"], all_rows=True)
    export, content = exported(model)
    assert b"Secret" in (model.folder / "checkpoint.pt").read_bytes()
    assert b"Secret" not in content
    assert b"sketch" not in content
    assert not any(repr(value).encode() in content for value in ROWS["worth"])
    unseen = ROWS.assign(street=ROWS["street"].replace(r"Secret\d+", "Elsewhere", regex=True))
    assert export.predict(ROWS).equals(model.predict(unseen))
    common = ROWS[1600:]
    assert (
        lf.audit(export, common).table["approved"].sum() == model.predict(common).prediction.sum()
    )


@pytest.mark.parametrize("sign", ["split_by", "one group", "its name"])
def test_so_does_the_name_of_a_person_with_many_rows(tmp_path, sign):
    person = np.arange(1200) % 40
    rows, column = applicants(1200), "full_name" if sign == "its name" else "holder"
    rows[column], options = [f"Secret{at}" for at in person], {"vouch": [column]}
    if sign == "split_by":
        rows["number"], options["split_by"] = person, "number"
    if sign == "one group":
        rows["sex"] = np.where(person % 2, "Female", "Male")
    content = exported(train(tmp_path / "run", rows, **options))[1]
    assert b"Secret" not in content
    assert b"MSc" in content


def test_so_do_a_few_peoples_names_and_numbers_and_the_rows_are_counted(tmp_path, caplog):
    rows = applicants(1200).assign(full_name=[f"Secret{at % 20}" for at in range(1200)], fine=None)
    rows["city"], rows.loc[:2, "fine"] = "Oslo", [48213, 51877, 53120]
    model = train(tmp_path / "run", rows, all_rows=True)
    export, content = exported(model)
    assert "'full_name' in 1,200 of 1,200 rows, 'fine' in 3 of 1,200 rows" in caplog.text
    assert b"Secret" not in content
    fine = next(column for column in export.reader.encoding.columns if column.name == "fine")
    assert not any(4e4 < abs(one) < 6e4 for one in (fine.median, fine.mean, fine.scale))
    others = rows[3:].assign(full_name="Other")
    assert np.allclose(*(one.predict(others, allow_drift=True).score for one in (export, model)))


def test_common_values_stay_whatever_they_are_named_or_split_by(tmp_path):
    school = np.arange(1800) % 90
    rows = applicants(1800).assign(school=school, address_state=[f"S{at // 3}" for at in school])
    rows["email_domain"] = rows["branch_id"] = rows["address_state"]
    model = train(tmp_path / "run", rows, split_by="school")
    assert exported(model)[0].predict(rows).equals(model.predict(rows))


def test_so_do_rare_values_of_the_label(tmp_path):
    rows = applicants(600).assign(grade=np.arange(600) % 3 * 11.5)
    rows.loc[0, "grade"], rows.loc[1:40, "hired"], rows.loc[0, "hired"] = 777.25, "Left", "Secret"
    export, content = exported(train(tmp_path / "a", rows.drop(columns="grade"), positive="Yes"))
    assert b"Secret" not in content
    assert lf.audit(export, rows[1:]).table["labelled_rows"].sum() == 599
    for target in ("classes", "numeric"):
        options = {"label": "grade", "target": target, "drop": "hired", "all_rows": True}
        model = train(tmp_path / target, rows, "constant", labelled="all", **options)
        export, content = exported(model)
        assert b"777.25" not in content
        assert export.predict(rows)["prediction"].equals(model.predict(rows)["prediction"])


def uncounted(model):
    """As a release saved it that noted nothing of its values."""
    path = model.folder / "checkpoint.pt"
    saved = Checkpoint.load(path)
    encoding = {key: one for key, one in saved.encoding.items() if key not in ("rare", "usual")}
    steps = [
        {key: one for key, one in step.items() if key != "when_learned"} for step in saved.steps
    ]
    replace(saved, encoding=encoding, steps=steps).save(path, StepJournal())
    return lf.load(model.folder)


def test_an_earlier_run_is_counted_in_its_kept_rows_or_else_in_its_data(tmp_path):
    keeping = uncounted(train(tmp_path / "keeping", strategy=quick("gap_replay"), all_rows=True))
    bare = uncounted(train(tmp_path / "bare"))
    with pytest.raises(lf.ConfigError, match=r"too few rows to tell.*--data"):
        exported(bare)
    for _, content in (exported(keeping), exported(bare, data=ROWS)):
        assert b"Secret" not in content
        assert b"High Street" in content


def test_a_classifiers_copy_holds_none_either():
    model = lf.FairClassifier("fair_projection")
    model.fit(ROWS[FEATURES], ROWS["hired"], sensitive_features=ROWS["sex"], task=ROWS["city"])
    content = pickle.dumps(model.without_rows())
    assert b"Secret" in pickle.dumps(model)
    assert b"Secret" not in content
    assert not any(noted.sketch for noted in pickle.loads(content)._fitted.met.values())
    common = ROWS.loc[1600:, FEATURES]
    assert (pickle.loads(content).predict_proba(common) == model.predict_proba(common)).all()


def test_a_stored_classifier_is_counted_in_its_kept_rows():
    with tarfile.open(TESTS / "fixtures/v1/classifiers.tar.xz") as archive:
        model = pickle.load(archive.extractfile("blind_shift.pkl"))
    x = pd.read_csv(TESTS / "fixtures/v1/rows.csv")[model.feature_names_in_]
    assert (model.without_rows().predict(x) == model.predict(x)).all()


def test_a_scorer_that_holds_the_least_and_greatest_values_is_refused(tmp_path):
    scorer = make_pipeline(MinMaxScaler(), LogisticRegression())
    model = train(tmp_path / "run", applicants(), quick("parity_shift") | {"scorer": scorer})
    with pytest.raises(lf.StrategyError, match="MinMaxScaler holds"):
        exported(model)


def test_boosted_trees_are_cut_at_nobodys_own_value(tmp_path):
    scorer = HistGradientBoostingClassifier(max_iter=5)
    rows = applicants(2001).assign(skill=lambda own: own["skill"] + ROWS["worth"] / 1e6)
    model = train(tmp_path / "run", rows, quick("parity_shift") | {"scorer": scorer})
    export = exported(model)[0]
    with model.reader.cells(rows, {}) as cells:
        skill = model.reader.rows(cells, None).x[:, model.reader.encoding.outputs.index("skill")]

    def held(one):
        fitted = one.strategy.scorers[0]["members"][0]["fitted"].tobytes()
        with zipfile.ZipFile(io.BytesIO(fitted)) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        return sum(value.tobytes() in content for value in skill.double().numpy())

    assert held(export) == 0 < 100 < held(model)
    assert (export.predict(rows)["prediction"] == model.predict(rows)["prediction"]).mean() > 0.99


def test_an_archive_of_rare_names_is_refused(tmp_path):
    record = lf.run(data=ROWS, **ROLES, strategy="constant", probes=False).record
    with pytest.raises(lf.RecordError, match=r"SecretTown, SecretSex.*--min-task-rows"):
        compacted(record, pictured=False)


def test_a_stored_export_of_format_4_predicts_as_its_run_does():
    folder = TESTS / "fixtures/v4"
    export, run = (lf.load(folder / name) for name in ("exported", "projection"))
    assert export.predict(folder / "rows.csv").equals(run.predict(folder / "rows.csv"))
