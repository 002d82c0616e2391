"""Streams of over 40 tasks: the same figures from work that grows in line with the tasks."""

import gc
import json
import platform
import re
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.boards.entries.record_checks import inconsistencies
from lifelong_fair.runner.prediction import Predictor
from lifelong_fair.store import matrices
from lifelong_fair.store.compact import compacted, expanded
from lifelong_fair.tracking.run_printout import print_result
from support import crashing, flags, months

TASKS = 50
WHOLE_STEPS = [0, *range(4, TASKS, 5)]
STREAM = {"name": "synthetic", "rows": 60, "tasks": TASKS}
LIVE = {"label_delay": 1, "scored": "live"}


class Turning(lf.Strategy):
    """Turns its boundary at every step, and takes the tasks in an order of its own."""

    needs = lf.Needs(targets=("binary", "numeric"))

    def build(self, schema):
        self.angle = torch.zeros(())

    def learn(self, step, fit):
        self.angle = self.angle + 0.3

    def forward(self, x):
        return x[:, 0] * self.angle.cos() + x[:, 1] * self.angle.sin()

    def choose_next(self, lookahead, fit):
        pending = list(lookahead.pending)
        return lf.NextTask(pending[len(pending) // 2])


def run(stream=STREAM, **settings):
    return lf.run(stream, Turning, probes=False, **settings)


def untimed(result):
    steps = [step | {"train_seconds": 0} for step in result.record["steps"]]
    return result.record | {"train_seconds": 0, "steps": steps}


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return run(out=tmp_path_factory.mktemp("long"))


def numeric():
    frame = months(TASKS, 40)
    roles = {"label": "y", "sensitive": "sex", "task": "month", "target": "numeric"}
    return {"data": frame.assign(y=frame["y"] + frame["x2"].round()), **roles}


@pytest.mark.parametrize("kind", ["binary", pytest.param("numeric", marks=pytest.mark.slow)])
def test_its_figures_are_those_of_scoring_every_task_at_every_step(long, monkeypatch, kind):
    stream = STREAM if kind == "binary" else numeric()
    sparse = long if kind == "binary" else run(stream)
    monkeypatch.setattr(matrices, "SHORT_STREAM", TASKS)
    whole = run(stream)
    for key in ("run_id", "order", "metrics", "per_task"):
        assert sparse.record[key] == whole.record[key]
    assert all(v for name, v in sparse.metrics.items() if name.startswith(("forget", "forward")))
    measured = np.eye(TASKS, dtype=bool) | np.eye(TASKS, k=1, dtype=bool)
    measured[WHOLE_STEPS] = True
    for name in whole.record["matrices"]:
        pd.testing.assert_frame_equal(sparse.matrix(name), whole.matrix(name).where(measured))
    for at, step in enumerate(sparse.record["steps"]):
        metrics = whole.record["steps"][at]["metrics"]
        assert step["metrics"] == (metrics if at in WHOLE_STEPS else dict.fromkeys(metrics))


def test_forty_tasks_are_all_scored_at_every_step():
    record = run(STREAM | {"tasks": 40}).record
    assert np.isfinite(np.array(record["matrices"]["accuracy"], float)).sum() == 40 * 40


@pytest.mark.parametrize("settings", [{}, pytest.param(LIVE, marks=pytest.mark.slow)])
def test_twice_the_tasks_take_twice_the_rows_and_bytes(settings, monkeypatch):
    scored, scores, found = [], Predictor.scores, []

    def counted(predictor, rows):
        scored.append(len(rows))
        return scores(predictor, rows)

    monkeypatch.setattr(Predictor, "scores", counted)
    for tasks in (TASKS, 2 * TASKS):
        scored.clear()
        record = run(STREAM | {"tasks": tasks}, **settings).record
        found.append(np.array([sum(scored), len(json.dumps(record["matrices"]))]))
    assert (found[1] < 2.2 * found[0]).all()


def test_nothing_holds_the_rows_of_a_fit_once_it_has_ended():
    class Fitting(lf.Strategy):
        def build(self, schema):
            self.line = torch.nn.Linear(schema.n_features, 1)

        def forward(self, x):
            return self.line(x)

        def loss(self, batch):
            return self(batch.x).square().mean()

        def learn(self, step, fit):
            rows = step.rows.clone()
            held = weakref.ref(rows)
            fit(self, lf.Batches.shuffled(rows, 16))
            del rows
            return {"is_held": held() is not None}

    gc.disable()  # Or a collection might come by chance.
    try:
        record = lf.run(STREAM | {"tasks": 2}, Fitting, probes=False).record
    finally:
        gc.enable()
    assert [step["report"]["is_held"] for step in record["steps"]] == [False, False]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It is about glibc's heap.")
def test_what_learning_has_freed_goes_back_to_the_system():
    pins = []

    def megabytes():
        return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    class Littering(Turning):
        def learn(self, step, fit):
            blocks = [b"x" * 50_000 for _ in range(2000)]
            pins.extend(blocks[::50] + blocks[-1:])  # So the heap cannot just shrink at its end.
            return {"megabytes": megabytes()}

    record = lf.run(STREAM | {"tasks": 1}, Littering, probes=False).record
    assert megabytes() < record["steps"][0]["report"]["megabytes"] - 50


def test_it_resumes_to_the_same_end_from_a_step_that_scored_one_task(long, tmp_path):
    with crashing(Turning, 7):
        run(out=tmp_path)
    assert untimed(run(out=tmp_path)) == untimed(long) == untimed(lf.load_result(tmp_path))


def test_a_saved_one_learns_further_tasks(tmp_path):
    frame, roles = months(TASKS + 2, 40), {"label": "y", "sensitive": "sex", "task": "month"}
    saved = lf.run({"data": frame[frame["month"] < TASKS], **roles}, "constant", out=tmp_path / "a")
    more = lf.load(saved.folder).learn(frame[frame["month"] >= TASKS], out=tmp_path / "b")
    matrix = more.matrix("accuracy")
    assert matrix.iloc[:TASKS, :TASKS].equals(saved.matrix("accuracy"))
    assert matrix.iloc[TASKS:].notna().sum(axis=1).tolist() == [2, 2]
    assert matrix.iloc[-1, TASKS:].equals(more.per_task["accuracy"][TASKS:].rename(TASKS + 1))


def test_an_entry_is_checked_by_the_figures_that_it_has(long):
    compact = json.loads(json.dumps(compacted(long.record, True)))
    assert not list(inconsistencies(*expanded([compact])))
    row = compact["matrices"]["dp_gap"][2]
    row |= dict.fromkeys(row, 1.0)
    assert "forgetting_dp_gap" in inconsistencies(*expanded([compact]))


@pytest.mark.parametrize("row", [{"50": 0.5}, {"-1": 0.5}, {"3": 1.5}])
def test_a_row_that_no_run_gives_is_refused(long, tmp_path, row):
    record = json.loads(json.dumps(long.record))
    record["matrices"]["dp_gap"][2] = row
    (tmp_path / "result.json").write_text(json.dumps(record))
    with pytest.raises(lf.RecordError, match="matrix of dp_gap"):
        lf.load_result(tmp_path)


def test_the_terminal_shows_its_ends_and_a_logger_the_steps_that_scored_all(long, capsys):
    print_result(long)
    starts = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()]
    assert [word for word in starts if word in long.order] == long.order[:10] + long.order[-10:]
    assert lf.log_result(long.folder, logger="csv")
    logged = pd.read_csv(next(long.folder.rglob("metrics.csv")))
    assert logged.dropna(subset="test/accuracy")["stream_step"].tolist() == WHOLE_STEPS


def test_seen_is_refused_past_a_hundred_tasks(refusal):
    words = *flags("benchmark", STREAM | {"tasks": 101}), "--strategy", "constant"
    message = refusal("run", *words, "--labelled", "all", "--scored", "seen")
    assert "Tasks with --scored seen: 101, and the limit is 100" in message
