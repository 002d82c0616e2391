"""A whole column in another unit, blank or recoded is refused. Ordinary change is not."""

import pickle
import tarfile

import numpy as np
import pandas as pd
import pytest

import lifelong_fair as lf
from support import ROLES, TESTS, Linear, applicants, reviews


def people(rows, seed, year=2020):
    random, frame = np.random.default_rng(seed), applicants(rows, seed)
    return frame.assign(
        savings=random.lognormal(8, 2, rows).round() * (random.random(rows) < 0.3),
        days_since=np.where(random.random(rows) < 0.8, -1, random.integers(100, 400, rows)),
        applied=pd.Timestamp(year, 1, 1) + pd.to_timedelta(random.integers(365, size=rows), "D"),
        year=year + random.integers(2, size=rows),
        quarter=f"Q1 of {year}",
    )


NEW = people(400, 1).assign(city="Oslo")
FAULTS = {
    "thousands": (NEW.assign(salary=NEW["salary"] / 1000), "'salary' is over 20 times smaller"),
    "cents": (NEW.assign(salary=NEW["salary"] * 100), "'salary' is over 20 times larger"),
    "a few rows": (NEW[:4].assign(salary=NEW["salary"] / 1000), "'salary' is over 20 times"),
    "centred": (NEW.assign(skill=NEW["skill"] / 1000), "'skill' is over 20 times smaller"),
    "heavy tail": (NEW.assign(savings=NEW["savings"] * 1000), "'savings' is over 20 times larger"),
    "blank": (NEW.assign(skill=None), "'skill' is blank in 400 of 400"),
    "recoded": (
        NEW.assign(degree=NEW["degree"] + " degree"),
        "'degree' has .* degree",
    ),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("drift")
    lf.run(data=people(900, 0), **ROLES, strategy=Linear, probes=False, out=out)
    return lf.load(out)


@pytest.mark.parametrize("fault", FAULTS)
def test_it_is_refused_wherever_rows_come_in(model, tmp_path, fault):
    rows, message = FAULTS[fault]
    learn, audit = (lambda one: model.learn(one, out=tmp_path)), (lambda one: lf.audit(model, one))
    for use in (model.predict, learn, audit):
        with pytest.raises(lf.DataError, match=f"{message}.*--allow-drift"):
            use(rows)
    assert len(model.predict(rows, allow_drift=True)) == len(rows)


def test_one_wrong_file_or_task_among_several_is_found(model):
    right, wrong = people(900, 2), FAULTS["thousands"][0]
    files = {"a": right.drop(columns="city"), "b": wrong.drop(columns="city")}
    for data in (pd.concat([right, wrong]), files):
        with pytest.raises(lf.DataError, match="'salary'"):
            model.predict(data)


def test_ordinary_rows_are_taken(model):
    later = people(400, 3, year=2040)
    later = later.assign(salary=5 * later["salary"], skill=later["skill"] + 3, days_since=300)
    batches = [later, *(NEW[at : at + n] for n in (1, 12) for at in range(0, 300, 20))]
    for rows in (*batches, NEW[:1].assign(savings=1e9), NEW.assign(savings=0)):
        assert len(model.predict(rows)) == len(rows)


def trained(out, rows, **options):
    lf.run(data=rows, **ROLES, **options, strategy="constant", probes=False, out=out)
    return lf.load(out)


def test_a_runs_own_task_in_another_unit_needs_vouching_and_is_then_usual(tmp_path):
    small = applicants(40, 1).assign(city="Tokyo", salary=lambda own: own["salary"] * 150)
    rows = pd.concat([applicants(3000), small])
    with pytest.raises(lf.DataError, match=r"20 times larger in Tokyo.*--vouch 'salary'"):
        trained(tmp_path, rows)
    with pytest.raises(ValueError, match=r"another unit.*vouch=\['salary'\]"):
        lf.FairClassifier().fit(
            rows[["salary"]], rows["hired"], sensitive_features=rows["sex"], task=rows["city"]
        )
    assert len(trained(tmp_path, rows, vouch="salary").predict(small)) == 40


def test_placeholders_do_not_hide_another_unit(tmp_path):
    rows = applicants(600)
    rows.loc[::10, "salary"] = 1
    with pytest.raises(lf.DataError, match="'salary' is over 20 times smaller"):
        trained(tmp_path, rows).predict(rows.assign(salary=rows["salary"] / 1000))


@pytest.mark.parametrize("cities", [["a"], ["a", "b", "c", "d"]])
def test_a_new_task_may_have_categories_of_its_own_but_not_other_codes(tmp_path, cities):
    rows = applicants(600).assign(city=np.resize(cities, 600))
    quarter = np.where(rows["city"] < "c", "Q1", "Q2")
    rows = rows.assign(quarter=quarter, officer=quarter + np.repeat(["Ann", "Bo", "Cy"], 200))
    model = trained(tmp_path / "run", rows)
    new = applicants(300, 1).assign(city="new", quarter="Q3", officer=np.resize(["Di", "Ed"], 300))
    assert len(model.predict(new)) == 300
    assert model.learn(new, out=tmp_path / "more").record["tasks"][-1] == "new"
    with pytest.raises(lf.DataError, match="'degree' has"):
        model.predict(new.assign(degree=new["degree"].factorize()[0]))


def test_drift_that_has_been_learned_is_usual_from_then_on(model, cli, tmp_path):
    rows = FAULTS["cents"][0].assign(skill=None)
    rows.to_csv(tmp_path / "new.csv", index=False)
    words = model.folder, "--data", tmp_path / "new.csv", "--out", tmp_path / "run"
    assert cli("learn", *words, "--allow-drift")[0] == 0
    assert len(lf.load(tmp_path / "run").predict(pd.concat([rows, NEW]))) == 800


def test_so_is_a_text_that_is_empty_throughout(pretrained, tmp_path):
    rows, roles = reviews(), {"label": "good", "sensitive": "sex", "task": "site", "text": "review"}
    rows["price"] = np.random.default_rng(0).normal(size=len(rows))
    lf.run(data=rows, **roles, strategy="constant", probes=False, out=tmp_path)
    with pytest.raises(lf.DataError, match=r"'review' is blank in 80 of 80.*--allow-drift"):
        lf.load(tmp_path).predict(rows.assign(review=""))


def test_a_classifier_refuses_it_too():
    rows, columns = applicants(), ["skill", "height", "salary"]
    model = lf.FairClassifier("fair_projection", probability=False)
    model.fit(rows[columns], rows["hired"], sensitive_features=rows["sex"])
    wrong, groups = FAULTS["thousands"][0][columns], {"sensitive_features": NEW["sex"]}
    for use in (model.predict, model.partial_fit):
        with pytest.raises(lf.DataError, match=r"'salary'.*allow_drift=True"):
            use(wrong, **groups)
    model.set_params(allow_drift=True).partial_fit(wrong, **groups)
    assert len(model.set_params(allow_drift=False).predict(wrong)) == len(wrong)


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_so_do_models_that_were_stored_without_a_note_of_their_rows(factor):
    rows = pd.read_csv(TESTS / "fixtures/v1/rows.csv")
    rows["height"] *= factor
    with tarfile.open(TESTS / "fixtures/v1/classifiers.tar.xz") as archive:
        classifier = pickle.load(archive.extractfile("blind_shift.pkl"))
    with pytest.raises(lf.DataError, match="'height'"):
        classifier.predict(rows[classifier.feature_names_in_])
    with pytest.raises(lf.DataError, match="'height'"):
        lf.load(TESTS / "fixtures/v1/faruli").predict(rows)


def test_such_a_model_assumes_nothing_of_its_categories():
    rows = pd.read_csv(TESTS / "fixtures/v1/rows.csv")
    model = lf.load(TESTS / "fixtures/v1/faruli")
    unseen = dict.fromkeys(model.reader.encoding.categories, "new")
    assert unseen
    assert len(model.predict(rows.assign(**unseen))) == len(rows)
