import subprocess
import sys

import pytest
from rules import Rule

import lifelong_fair as lf
from lifelong_fair.store.compact import compacted, expanded, series_of
from lifelong_fair.tracking.run_charts import order_and_series
from support import ROLES, SMALL, TESTS, Linear, applicants, quick


def test_a_run_a_saved_model_and_a_classifier_all_walk_an_avalanche_train_stream(
    tmp_path, monkeypatch
):
    stream_class, walked = lf.import_avalanche().benchmarks.CLStream, []
    walk = stream_class.__iter__

    def watched(stream):
        for experience in walk(stream):
            walked.append((stream.name, experience.task_name, set(experience.dataset.targets)))
            yield experience

    monkeypatch.setattr(stream_class, "__iter__", watched)
    rows, new = applicants(), applicants(seed=1)
    lf.run(data=rows, **ROLES, strategy=Linear, probes=False, out=tmp_path / "run")
    lf.load(tmp_path / "run").learn(new, task_name="Oslo", labelled="all", out=tmp_path / "on")
    model = lf.FairClassifier(Linear, probability=False)
    model.fit(new[["skill"]], new["hired"], sensitive_features=new["sex"], task="Lyon")
    labels = {"Zürich": {0, 1}, "Köln": {-1}, "São Paulo": {-1}, "Oslo": {0, 1}, "Lyon": {0, 1}}
    assert walked == [("train", *task) for task in labels.items()]


@pytest.mark.slow
def test_only_training_imports_avalanche_which_needs_no_home_and_draws_no_number(tmp_path):
    lf.run(data=applicants(), **ROLES, strategy=quick("replay"), labelled="all", out=tmp_path)
    applicants().to_csv(tmp_path / "new.csv", index=False)
    program = f"""
import os, sys, numpy, lifelong_fair as lf
from lifelong_fair.cli.main import main
assert not main("predict . --data new.csv --out decisions.csv".split())
assert not main(["list", "replay"])
archive = {str(TESTS / "fixtures/v3/grid.json.xz")!r}
lf.leaderboard(merge=[archive], run=False, figures=False, out="b")
stream = lf.load_stream("synthetic")
assert "avalanche" not in sys.modules
os.environ["HOME"] = os.path.abspath("new.csv")
numpy.random.seed(0)
assert len(stream.scenario.train_stream) == 5 and stream.scenario is stream.scenario
assert numpy.random.random() == numpy.random.RandomState(0).random()
assert os.environ["HOME"] == os.path.abspath("new.csv")
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)


@pytest.mark.parametrize("declared", [("load", "shares"), ()])
def test_only_declared_series_are_drawn_and_archived(declared):
    class Reporting(Rule):
        needs = lf.Needs(series=declared)

        def learn(self, step, fit):
            return {"load": step.index * 2, "shares": [0.25, 0.75], "a_row": step.rows.x[0]}

    record = lf.run(SMALL, Reporting, probes=False).record
    (archived,) = expanded([compacted(record, pictured=True)])
    expected = {"load": [[0], [2], [4], [6]], "shares": [[0.25, 0.75]] * 4} if declared else {}
    assert {name: one.tolist() for name, one in series_of(archived).items()} == expected
    figure = order_and_series(record)
    assert tuple(axes.get_title() for axes in (figure.axes if figure else ())) == declared
