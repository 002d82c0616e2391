"""Late labels must be of the task's own rows, and never flatter the model."""

import pickle
import tarfile

import pandas as pd
import pytest

import lifelong_fair as lf
from support import ROLES, TESTS, Linear, applicants

ROWS = applicants(1500)
KOLN = ROWS[ROWS["city"] == "Köln"]
AT_FIRST = ROWS.assign(hired=ROWS["hired"].where(ROWS["city"] == "Zürich"))
OTHERS = applicants(len(KOLN), seed=1).assign(city="Köln", sex=KOLN["sex"].to_numpy())
FEATURES = ["skill", "height", "salary", "degree"]


def train(out, data=AT_FIRST, **options):
    lf.run(data=data, **ROLES, strategy=Linear, probes=False, out=out, **options)
    return lf.load(out)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("own_rows"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (OTHERS, "only about 0% of these rows were in it.*another name"),
        (pd.concat([KOLN, OTHERS]), "only about 50% of these rows"),
        (KOLN[KOLN["skill"] > -0.5], f"had {len(KOLN)} rows, and these are only"),
    ],
)
def test_other_people_or_a_part_are_refused_until_vouched_for(model, cli, tmp_path, rows, message):
    with pytest.raises(lf.ConfigError, match=f"{message}.*--same-task"):
        model.learn(rows, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    rows.to_csv(tmp_path / "late.csv", index=False)
    words = model.folder, "--data", tmp_path / "late.csv", "--out", tmp_path / "run"
    assert cli("learn", *words, "--same-task")[0] == 0


def test_its_own_rows_are_known_in_another_file_and_order_and_with_a_few_changes(model, tmp_path):
    rows = pd.concat([KOLN[10:], OTHERS[:5]]).sample(frac=1, random_state=0)
    rows = rows.astype({"skill": "float32"}).assign(degree=rows["degree"].str.upper())
    rows[rows.columns[::-1]].to_parquet(tmp_path / "late.parquet")
    result = model.learn(tmp_path / "late.parquet", out=tmp_path / "run")
    assert result.record["learned_again"] == ["Köln"]


def test_rows_that_were_trained_on_never_test_the_model(model, tmp_path):
    half = KOLN.assign(hired=KOLN["hired"][:200])
    held, final = (
        lf.load(model.learn(half, all_rows=all_rows, out=tmp_path / str(all_rows)).folder)
        for all_rows in (False, True)
    )
    for earlier, rows in ((held, KOLN[::-1]), (final, KOLN)):
        with pytest.raises(lf.ConfigError, match=r"would flatter.*--all-rows"):
            earlier.learn(rows, all_rows=False, out=tmp_path / "no")
    assert held.learn(KOLN[::-1], all_rows=True, out=tmp_path / "final").predictions.empty
    tested = held.learn(KOLN, out=tmp_path / "same").predictions["row"]
    assert tested.equals(lf.load_result(held.folder).predictions["row"])


def test_split_by_people_the_order_does_not_matter(tmp_path):
    model = train(tmp_path / "first", AT_FIRST.reset_index(), split_by="index")
    rows = KOLN.reset_index()
    half = model.learn(rows.assign(hired=rows["hired"][:200]), out=tmp_path / "half")
    whole = lf.load(half.folder).learn(rows[::-1], out=tmp_path / "whole")
    assert set(len(rows) - 1 - whole.predictions["row"]) == set(half.predictions["row"])


def given(rows, task):
    return {"X": rows[FEATURES], "sensitive_features": rows["sex"], "task": task}


def test_a_classifier_knows_its_tasks_rows_too():
    model = lf.FairClassifier("fair_projection", probability=False)
    model.fit(**given(AT_FIRST, AT_FIRST["city"]), y=AT_FIRST["hired"])
    with pytest.raises(lf.ConfigError, match="same_task=True"):
        model.partial_fit(**given(OTHERS, "Köln"), y=OTHERS["hired"])
    model.partial_fit(**given(KOLN[::-1], "Köln"), y=KOLN["hired"][::-1])
    model.partial_fit(**given(OTHERS, "São Paulo"), y=OTHERS["hired"], same_task=True)
    assert len(model.tasks_) == 3


def test_a_model_with_no_sketch_goes_by_the_number_of_rows(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lifelong_fair.runner.evaluation.sketch_of", lambda rows: [])
        model = train(tmp_path / "old")
    with pytest.raises(lf.ConfigError, match=r"cannot tell that these are its rows.*--same-task"):
        model.learn(applicants(len(KOLN), seed=1).assign(city="Köln"), out=tmp_path / "late")
    assert model.learn(KOLN, out=tmp_path / "late").record["learned_again"] == ["Köln"]
    with tarfile.open(TESTS / "fixtures/v1/classifiers.tar.xz") as archive:
        classifier = pickle.load(archive.extractfile("fair_projection.pkl"))
    with pytest.raises(lf.ConfigError, match="same_task=True"):
        classifier.partial_fit(**given(OTHERS, "Köln"), y=OTHERS["hired"])
