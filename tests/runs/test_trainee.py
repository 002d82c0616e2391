import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from rules import Rule

import lifelong_fair as lf
from lifelong_fair.config import Settings
from lifelong_fair.registry import create
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.compact import compacted, expanded, series_of
from lifelong_fair.tracking.run_charts import order_and_series
from support import QUICK_FARULI, SMALL, Linear


def test_in_memory_it_learns_what_a_run_does():
    result, stream = lf.run(SMALL, QUICK_FARULI, probes=False), lf.load_stream(SMALL)
    options = {key: value for key, value in QUICK_FARULI.items() if key != "name"}
    trainee = Trainee(
        create("strategy", lf.Strategy, "faruli", options)[1], stream.schema, Settings()
    )
    pending = {task: stream.train_rows(task) for task in stream.arrival}
    while pending:
        task = trainee.choose(pending).task
        trainee.learn({task: pending.pop(task)})
    assert [stream.tasks[task] for task in trainee.learned] == result.order
    scores, predictions = trainee.predict(stream.all_rows("test"))
    in_source_order = np.argsort(stream.test_origin.index)
    assert scores[in_source_order].tolist() == result.predictions["score"].tolist()
    assert predictions[in_source_order].tolist() == result.predictions["prediction"].tolist()


def test_it_needs_no_folder_and_holds_out_no_row(tmp_path, monkeypatch):
    class Counting(Linear):
        def learn(self, step, fit):
            super().learn(step, fit)
            return {"rows": len(step.rows)}

    monkeypatch.chdir(tmp_path)
    x, none = torch.linspace(-1, 1, 40)[:, None], torch.zeros(40, dtype=torch.long)
    rows, schema = lf.Rows(x, (x[:, 0] > 0).float(), none, none), lf.Schema(("x",), ("a", "b"))
    assert Trainee(Counting(), schema, Settings()).learn({0: rows}) == {"rows": 40}
    trainee = Trainee(Linear(learning_rate=0.5), schema, Settings())
    trainee.learn({0: rows})
    _, predictions = pickle.loads(pickle.dumps(trainee)).predict(rows)
    assert (predictions == rows.y).float().mean() > 0.9
    assert not list(tmp_path.iterdir())


def test_avalanche_is_imported_only_when_asked_for_and_draws_no_random_number():
    program = """
import sys, numpy, lifelong_fair as lf
lf.run("synthetic", "source_only")
stream = lf.load_stream("synthetic")
assert "avalanche" not in sys.modules
numpy.random.seed(0)
assert len(stream.scenario.train_stream) == 5 and stream.scenario is stream.scenario
assert numpy.random.random() == numpy.random.RandomState(0).random()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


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
