"""``--memory``, ``state_bytes`` and ``kept_rows``: what a strategy carries between steps."""

import io
import json
from array import array
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from pages import text_of
from sklearn.tree import DecisionTreeRegressor

import lifelong_fair as lf
from support import ROLES, SMALL, Linear, applicants, crashing, stripes

STREAM = SMALL | {"tasks": 3}
ROWS, FEATURES = lf.load_stream(STREAM).train_rows(0).x.shape
NETWORK, TASK = 4 * (FEATURES + 1), 4 * ROWS * FEATURES
X = torch.rand(500, 50, generator=torch.Generator().manual_seed(0))
BYTES = 4 * X.numel()


def run(strategy, **settings):
    return lf.run(STREAM, strategy, **{"labelled": "all", "probes": False} | settings)


class Still(Linear):
    def learn(self, step, fit):
        pass


class InTensor(Still):
    def build(self, schema):
        super().build(schema)
        self.register_buffer("kept", torch.zeros(0, schema.n_features))

    def learn(self, step, fit):
        self.kept = torch.cat([self.kept, step.rows.x])


class InList(Still):
    kept = ()

    def learn(self, step, fit):
        self.kept = [*self.kept, *step.rows.x]


class InArray(Still):
    kept = ()

    def learn(self, step, fit):
        self.kept = np.array([*self.kept, *step.rows.x.numpy()])


class InFloats(Still):
    kept = ()

    def learn(self, step, fit):
        self.kept = [*self.kept, *step.rows.x.tolist()]


class InItsClass(Still):
    needs, kept = lf.Needs(resumable=False), []

    def build(self, schema):
        super().build(schema)
        self.kept.clear()

    def learn(self, step, fit):
        self.kept.append(step.rows.x)


@pytest.mark.parametrize("hoarder", [InTensor, InList, InArray, InFloats, InItsClass])
def test_a_hoard_is_counted_and_stopped_at_the_limit(hoarder):
    each = TASK * (2 if hoarder is InFloats else 1)
    record = run(hoarder, memory=NETWORK + 3 * each).record
    assert [step["state_bytes"] - NETWORK for step in record["steps"]] == [each, 2 * each, 3 * each]
    assert (record["state_bytes"], record["kept_rows"]) == (NETWORK + 3 * each, 3 * ROWS)
    held = NETWORK + 2 * each
    with pytest.raises(lf.StrategyError, match=f"holds {held:,} bytes .* allows {held - 1:,}"):
        run(hoarder, memory=held - 1)


def with_gradient(x):
    weights = torch.nn.Parameter(x)
    weights.sum().backward()
    return weights


def after_a_step(x):
    optimizer = torch.optim.Adam([with_gradient(x)])
    optimizer.step()
    return optimizer


@pytest.mark.parametrize(
    ("hold", "times"),
    [
        (lambda x: x[:1], 1),
        (lambda x: x.numpy().copy()[:1], 1),
        (lambda x: [x, x[3:], x.numpy(), torch.from_numpy(x.numpy()[9:])], 1),
        (lambda x: x[:1, :1].clone().expand(500, 50), 0),
        (lambda x: x.numpy().tobytes(), 1),
        (lambda x: io.BytesIO(x.numpy().tobytes()), 1),
        (lambda x: array("f", x.flatten().tolist()), 1),
        (lambda x: {"rows": [tuple(row) for row in x.tolist()]}, 2),
        (lambda x: [SimpleNamespace(value=one) for one in x.flatten().tolist()], 2),
        (lambda x: np.array([x, None], dtype=object), 1),
        (lambda x: pd.DataFrame(x.numpy()), 1),
        (lambda x: pd.Series(["abcdefghijkl" * 1000] * 25), 3),
        (lambda x: x.numpy().tobytes().hex(), 2),
        (lambda x: lambda: x, 1),
        (lambda x: (row for row in x.numpy()), 1),
        (lambda x: x.to_sparse(), 5),
        (with_gradient, 2),
        (after_a_step, 4),
        (lambda x: torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x)), 1),
        (lambda x: (torch, np.ndarray, lf.run, torch.nn.LazyLinear(3)), 0),
    ],
)
def test_state_bytes_counts_what_is_kept_alive_once(hold, times):
    assert lf.state_bytes(hold(X.clone())) == pytest.approx(times * BYTES, abs=1000)


def test_it_sees_into_compiled_objects_and_avalanches_datasets():
    tree = DecisionTreeRegressor().fit(X[:, 1:], X[:, 0])
    assert 60 * tree.tree_.node_count < lf.state_bytes(tree) < 90 * tree.tree_.node_count
    none = torch.zeros(len(X), dtype=torch.long)
    few = lf.as_experience(lf.Rows(X, none.float(), none, none), 0).dataset.subset([0, 1])
    assert BYTES < lf.state_bytes(few) < 1.5 * BYTES


def test_neither_the_runners_objects_nor_a_fits_gradients_are_charged():
    class KeepsTheRunners(Linear):
        needs, epochs = lf.Needs(resumable=False), 1

        def on_train_start(self):
            self.found = [self.trainer]

        def learn(self, step, fit):
            super().learn(step, fit)
            self.found += [fit, step._estimate]

        def __getstate__(self):
            return super().__getstate__() | {"found": None}

    assert run(KeepsTheRunners).record["state_bytes"] == NETWORK


def test_the_ordering_hooks_notes_count():
    class Notes(Still):
        def choose_next(self, lookahead, fit):
            lookahead.notes["rows"] = [rows.x for rows in lookahead.pending.values()]
            return super().choose_next(lookahead, fit)

    assert run(Notes).record["state_bytes"] == NETWORK + 2 * TASK


def test_the_peak_is_of_every_call_of_learn():
    class HoldsLateRows(Still):
        def learn(self, step, fit):
            self.kept = step.rows.x if step.again else None

    record = lf.run(SMALL, HoldsLateRows, label_delay=1, probes=False).record
    assert (record["state_bytes"], record["kept_rows"]) == (NETWORK + TASK, 0)


def test_a_strategy_is_asked_to_make_room_for_as_long_as_that_helps():
    class DropsOne(InTensor):
        def make_room(self, excess):
            self.kept = self.kept[1:].clone()

    record = run(DropsOne, memory=NETWORK + TASK - 1).record
    assert [step["kept_rows"] for step in record["steps"]] == [ROWS - 1] * 3
    with pytest.raises(lf.StrategyError, match=f"holds {NETWORK} bytes .* allows 10"):
        run(DropsOne, memory=10)


def test_an_upper_bound_has_no_limit():
    class Joint(InTensor):
        needs = lf.Needs(offline=True)

    assert run(Joint, memory=100).record["state_bytes"] == NETWORK + 3 * TASK


class ShedsAfterOne(InTensor):
    def learn(self, step, fit):
        self.kept = step.rows.x[: 1 if step.index else None].clone()


def test_a_resumed_run_keeps_its_peak_and_its_limit(tmp_path):
    for strategy in (ShedsAfterOne, InTensor):
        with crashing(strategy, 1):
            run(strategy, memory=NETWORK + TASK, out=tmp_path / strategy.__name__)
    resumed = run(ShedsAfterOne, memory=NETWORK + TASK, out=tmp_path / "ShedsAfterOne")
    assert resumed.record["state_bytes"] == NETWORK + TASK
    with pytest.raises(lf.StrategyError, match=f"holds {NETWORK + 2 * TASK:,} bytes"):
        run(InTensor, memory=NETWORK + TASK, out=tmp_path / "InTensor")


def test_a_saved_model_learns_within_its_limit(tmp_path):
    options = {"data": applicants(), **ROLES, "strategy": InTensor, "probes": False}
    first = lf.run(**options, memory="8kB", out=tmp_path / "first").record
    model = lf.load(tmp_path / "first", strategy=InTensor)
    record = model.learn(applicants(60, seed=1), task_name="Oslo", out=tmp_path / "a").record
    assert first["state_bytes"] < record["state_bytes"] <= 8000
    assert record["kept_rows"] > first["kept_rows"] > 0
    with pytest.raises(lf.StrategyError, match="allows 8,000"):
        model.learn(applicants(600, seed=1), task_name="Oslo", out=tmp_path / "b")


def in_a_buffer_with_room(rows):
    return torch.cat([rows.x[:7], torch.zeros(50, rows.x.shape[1])])


@pytest.mark.parametrize(
    ("pixels", "keep", "count"),
    [
        (False, in_a_buffer_with_room, 7),
        (False, lambda rows: torch.column_stack([rows.x, rows.y])[:7].double(), 7),
        (False, lambda rows: {0: rows.x[:7].half(), 1: rows[7:10]}, 10),
        (False, lambda rows: [rows.x.mean(0), rows.x.T @ rows.x, torch.randn_like(rows.x)], 0),
        (True, lambda rows: (255 * rows.x[:7]).round().byte().view(7, 3, 16, 16), 7),
    ],
)
def test_kept_rows_tells_rows_from_other_numbers_of_their_shape(pixels, keep, count):
    class Keeps(Still):
        def learn(self, step, fit):
            self.kept = keep(step.rows)

    assert lf.run(stripes() if pixels else STREAM, Keeps, probes=False).record["kept_rows"] == count


def test_it_is_printed_logged_and_on_the_board(cli, tmp_path, in_process):
    name, held = f"{__name__}:InTensor", NETWORK + 3 * TASK
    _, printed, _ = cli(
        *("run", "--benchmark", "synthetic", "--benchmark.rows", 200, "--benchmark.tasks", 3),
        *("--strategy", name, "--memory", "1MB", "--no-probes", "--logger", "csv"),
        *("--out", tmp_path / "run"),
    )
    assert f"{held:,} of 1,000,000" in printed
    record = json.loads((path := tmp_path / "run/result.json").read_text())
    for claim in (None, 1_000_001):
        path.write_text(json.dumps(record | {"state_bytes": claim}))
        with pytest.raises(lf.RecordError, match=f"state_bytes is {claim}, with a memory of"):
            lf.load_result(path.parent)
    (log,) = tmp_path.glob("run/logs/*/*/metrics.csv")
    assert pd.read_csv(log)["state_bytes"].max() == held

    suite = {"benchmarks": [STREAM], "strategies": [name], "seeds": 1, "settings": 1}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    options = "--suite", tmp_path / "suite.yaml", "--no-probes", "--out", tmp_path
    cli("grid", *options)
    _, printed, _ = cli("leaderboard", *options, "--no-figures")
    for table in ("grid", "leaderboard", "overall"):
        assert pd.read_csv(tmp_path / f"{table}.csv")["state_bytes"].tolist() == [held]
    pages = [text_of(path) for path in tmp_path.glob("*") if path.suffix in (".md", ".html")]
    assert [f"{held / 1000:.1f} kB" in text for text in (printed, *pages)] == [True] * 3
