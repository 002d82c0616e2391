import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import lifelong_fair as lf
from support import QUICK_FARULI, ROLES, Crash, Linear, applicants, crash_at_step, quick

NEW_CITY = applicants(150, seed=1).assign(city="Oslo")


def train(strategy, out, **settings):
    return lf.run(data=applicants(), **ROLES, strategy=strategy, probes=False, out=out, **settings)


def scores(table):
    return table["score"].tolist()


@pytest.fixture(scope="module")
def faruli(tmp_path_factory):
    """A run whose data file is gone."""
    folder = tmp_path_factory.mktemp("faruli")
    applicants().to_csv(folder / "rows.csv", index=False)
    result = lf.run(data=folder / "rows.csv", **ROLES, strategy=QUICK_FARULI, out=folder / "run")
    (folder / "rows.csv").unlink()
    return result


@pytest.fixture
def model(faruli):
    return lf.load(faruli.folder)


@pytest.fixture(scope="module")
def per_task(tmp_path_factory):
    """A run that predicts from the task and the group."""
    return train(quick("group_threshold"), tmp_path_factory.mktemp("per_task"))


def test_its_own_test_rows_get_the_stored_predictions(faruli, per_task, frame, tmp_path):
    seeing = train(quick("source_only"), tmp_path, sensitive_input=True)
    for result in (faruli, per_task, seeing):
        stored = pd.read_parquet(result.folder / "predictions.parquet")
        predicted = lf.load(result.folder).predict(frame.iloc[stored["row"]])
        # Each task's rows are scored together there, and a vector's tail rounds differently.
        assert scores(predicted) == pytest.approx(scores(stored), 0, 1e-6 * (result is per_task))
        assert predicted["prediction"].tolist() == stored["prediction"].tolist()
        assert predicted.index.tolist() == stored["row"].tolist()


def test_a_row_is_scored_the_same_alone(model, frame):
    together = scores(model.predict(frame))
    assert [scores(model.predict(frame.iloc[[n]]))[0] for n in (0, 7)] == [together[0], together[7]]


def test_only_the_features_matter_in_any_order_or_spelling(model, frame, tmp_path):
    other = frame[["degree", "salary", "height", "skill"]].assign(note="new")
    other = other.assign(degree=other["degree"].str.upper() + " ").rename(columns=str.title)
    other.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    assert scores(model.predict(tmp_path / "new.csv")) == scores(model.predict(frame))


def test_an_unseen_category_counts_as_none_with_a_notice(model, frame, caplog):
    frame = frame[:9]
    unseen = model.predict(frame.assign(degree="PhD"))
    assert "9 row(s) have a value of 'degree'" in caplog.text
    assert "PhD" in caplog.text
    assert scores(unseen) == scores(model.predict(frame.assign(degree=None)))
    for known in frame["degree"].unique():
        assert scores(unseen) != scores(model.predict(frame.assign(degree=known)))


def test_a_blank_number_is_imputed(model, frame):
    frame.loc[0, "skill"] = np.nan
    assert np.isfinite(scores(model.predict(frame))).all()


def test_a_missing_feature_or_an_unknown_keyword_is_named(model, frame):
    with pytest.raises(lf.DataError, match="skill"):
        model.predict(frame.drop(columns="skill"))
    with pytest.raises(lf.ConfigError, match="Did you mean 'task_name'"):
        model.predict(frame, taskname="Oslo")


def test_the_representation_is_the_trained_strategys(faruli, model, frame):
    stream = lf.load_stream(data=frame, **ROLES)
    with torch.no_grad():
        expected = faruli.strategy.eval().represent(stream.all_rows("test").x).numpy()
    z = model.represent(frame.iloc[stream.test_origin["row"]])
    assert list(z) == [f"z{n}" for n in range(expected.shape[1])]
    assert z.to_numpy() == pytest.approx(expected, abs=1e-5)


def test_a_strategy_without_a_representation_says_so(frame, tmp_path):
    with pytest.raises(lf.ConfigError, match="constant has no representation"):
        lf.load(train("constant", tmp_path).folder).represent(frame)


def test_one_more_task_is_learned_without_the_earlier_files(faruli, model, tmp_path):
    files = {path: path.read_bytes() for path in faruli.folder.iterdir()}
    before = scores(model.predict(NEW_CITY))
    result = model.learn(NEW_CITY, out=tmp_path)
    assert result.order == [*faruli.order, "Oslo"]
    assert result.record["continues"]["tasks"] == model.tasks
    assert set(result.predictions["task"]) == {"Oslo"}
    after = lf.load(tmp_path).predict(NEW_CITY)
    assert scores(after.iloc[result.predictions["row"]]) == scores(result.predictions)
    assert scores(after) != before
    assert scores(model.predict(NEW_CITY)) == before
    assert {path: path.read_bytes() for path in faruli.folder.iterdir()} == files


@pytest.mark.parametrize("labelled", [1, "all"])
def test_a_task_learned_later_equals_one_that_was_there_all_along(frame, tmp_path, labelled):
    last = NEW_CITY.assign(city="Ulm")
    train(Linear, tmp_path / "first", labelled=labelled)
    later = lf.load(tmp_path / "first").learn(last, out=tmp_path / "later")
    whole = lf.run(data=pd.concat([frame, last]), **ROLES, strategy=Linear, labelled=labelled)
    assert later.order == whole.order
    assert scores(later.predictions) == scores(whole.predictions.query("task == 'Ulm'"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW_CITY.assign(city="köln", hired=None), "already learned"),
        (NEW_CITY.assign(sex="Other"), "knows only: Female, Male"),
        (NEW_CITY.drop(columns="city"), "task_name="),
        (NEW_CITY.assign(hired="Maybe"), "Maybe"),
    ],
)
def test_rows_that_are_no_new_task_are_refused(model, tmp_path, rows, message):
    with pytest.raises(lf.LifelongFairError, match=message):
        model.learn(rows, out=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_learning_needs_a_new_folder(model):
    with pytest.raises(lf.ConfigError, match="must be a new folder"):
        model.learn(NEW_CITY, out=model.folder)


def test_an_unseen_task_is_refused_with_the_command_that_learns_it(per_task, cli, tmp_path):
    NEW_CITY.to_csv(tmp_path / "new.csv", index=False)
    model = lf.load(per_task.folder)
    with pytest.raises(lf.DataError, match="has not learned 'Oslo'") as refused:
        model.predict(NEW_CITY)
    program, *words = str(refused.value).split("`")[1].split()
    places = {"FILE": tmp_path / "new.csv", "NEW_DIR": tmp_path / "run"}
    assert program == "lifelong-fair"
    assert cli(*[places.get(word, word) for word in words])[0] == 0
    assert len(lf.load(tmp_path / "run").predict(NEW_CITY)) == len(NEW_CITY)
    borrowed = model.predict(NEW_CITY, task_name="Köln")
    assert scores(borrowed) == scores(model.predict(NEW_CITY.assign(city="Köln")))


def test_an_unfinished_run_is_not_deployed(tmp_path, monkeypatch):
    crash_at_step(monkeypatch, Linear, 2)
    with pytest.raises(Crash):
        train(Linear, tmp_path)
    with pytest.raises(lf.RecordError, match="not finished"):
        lf.load(tmp_path)


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_unpickles_no_object(faruli, tmp_path):
    path = shutil.copytree(faruli.folder, tmp_path / "run") / "checkpoint.pt"
    marker = tmp_path / "unpickled"
    torch.save(torch.load(path) | {"extra": TouchesAFile(marker)}, path)
    with pytest.raises(lf.RecordError, match="more than tensors and plain values"):
        lf.load(path.parent)
    assert not marker.exists()
    torch.load(path, weights_only=False)
    assert marker.exists()


def test_code_that_only_the_folder_names_is_imported_only_on_trust(frame, tmp_path, monkeypatch):
    (tmp_path / "house_method.py").write_text(
        "from support import Linear\n\nclass Mine(Linear):\n    pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    result = train("house_method:Mine", tmp_path / "run")
    del sys.modules["house_method"]
    with pytest.raises(lf.RecordError, match=r"house_method:Mine.*--trust-code"):
        lf.load(result.folder)
    assert "house_method" not in sys.modules
    model = lf.load(result.folder, trust_code=True)
    del sys.modules["house_method"]
    assert scores(model.predict(frame.iloc[result.predictions["row"]])) == scores(
        result.predictions
    )


def test_changed_code_is_refused_just_if_it_gives_other_scores(tmp_path, caplog):
    source = "from support import Linear\n\nclass Mine(Linear):\n    def forward(self, x):\n"
    for name, score in {"mine": "", "reworded": "0 + ", "turned": "-"}.items():
        (tmp_path / f"{name}.py").write_text(f"{source}        return {score}super().forward(x)\n")
    result = train(f"{tmp_path}/mine.py:Mine", tmp_path / "run")
    model = lf.load(result.folder, strategy=f"{tmp_path}/reworded.py:Mine")
    assert "has changed" not in caplog.text
    for folder in (result.folder, model.export(tmp_path / "export").parent):
        with pytest.raises(lf.RecordError, match="now gives other scores"):
            lf.load(folder, strategy=f"{tmp_path}/turned.py:Mine")


def narrow(n_features):
    return nn.Linear(n_features, 3)


def test_an_encoder_of_ones_own_needs_trust_too(frame, tmp_path):
    train(quick("source_only") | {"encoder": narrow}, tmp_path)
    with pytest.raises(lf.RecordError, match=r"narrow.*--trust-code"):
        lf.load(tmp_path)
    assert list(lf.load(tmp_path, trust_code=True).represent(frame)) == ["z0", "z1", "z2"]


def test_learning_leaves_the_loaded_model_as_it_was(tmp_path):
    """fair_projection adds to its sums in place."""
    model = lf.load(train("fair_projection", tmp_path / "run", labelled="all").folder)
    first, second = (model.learn(NEW_CITY, out=tmp_path / name) for name in "ab")
    assert scores(second.predictions) == scores(first.predictions)
