"""What a strategy logs reaches the run's loggers, on one axis."""

import shutil

import pandas as pd
import pytest
import torch
import wandb
from lightning.pytorch import LightningModule
from lightning.pytorch.loggers import CSVLogger
from wandb_files import read_runs

import lifelong_fair as lf
from lifelong_fair.metrics.criteria import CRITERIA
from lifelong_fair.store.curve_files import read_curves
from lifelong_fair.tracking import loggable
from support import (
    ROOT,
    SMALL,
    TESTS,
    Linear,
    applicants,
    crashing,
    quick,
)

STREAM = SMALL | {"tasks": 3}
SETTINGS = {"labelled": "all", "probes": False}


@pytest.fixture(scope="module", autouse=True)
def _stop_the_wandb_service():
    yield
    wandb.teardown()


class Counting(Linear):
    """60 batches a task, in 5 epochs. It logs the number of each in the stream."""

    epochs, batch_size, taken = 5, 10, 0

    def loss(self, batch):
        self.taken += 1
        self.log("taken", float(self.taken))
        self.log("mean", float(self.taken), on_step=False, on_epoch=True, batch_size=1)
        return super().loss(batch)

    def learn(self, step, fit):
        super().learn(step, fit)
        self.log("after", step.index)


def curve(points, name):
    return [(one["train_step"], one[name]) for one in points if pd.notna(one.get(name))]


def csv_points(folder, version=0):
    (file,) = folder.glob(f"logs/*/version_{version}/metrics.csv")
    return pd.read_csv(file).to_dict("records")


def assert_whole(points):
    assert curve(points, "taken") == [(at, at) for at in range(10, 181, 10)]
    assert curve(points, "mean") == [(at, at - 5.5) for at in range(12, 181, 12)]
    steps = [point for point in points if pd.notna(point.get("test/dp_gap"))]
    assert curve(points, "after") == curve(steps, "stream_step") == [(60, 0), (120, 1), (180, 2)]


@pytest.mark.slow
def test_the_example_shows_its_loss_fall_its_rate_fall_and_its_fit_stop_early(tmp_path):
    strategy = f"{ROOT}/examples/early_stopped.py:EarlyStopped"
    result = lf.run("adult", strategy, probes=False, wandb="trial", out=tmp_path)
    (logged,) = read_runs(tmp_path)
    losses, rates, checks, aucs = (
        [value for _, value in curve(logged.history, name)]
        for name in ("train/loss", "lr-Adam", "val/loss", "val/auc")
    )
    assert sum(losses[-10:]) / 10 < 0.7 * losses[0]
    assert rates == pytest.approx([0.003 * 0.7 ** (epoch // 2) for epoch in range(len(checks))])
    assert len(checks) == checks.index(min(checks)) + 1 + 5 < 100
    assert aucs[-1] == pytest.approx(result.per_task["auc"].iloc[0], abs=0.05)
    axes = {record.metric.name: record.metric.step_metric for record in logged.records}
    assert axes["train/loss"] == axes["val/auc"] == "train_step"


@pytest.mark.slow
def test_the_example_passes_its_checks():
    found = lf.check({"name": f"{ROOT}/examples/early_stopped.py:EarlyStopped", "max_epochs": 3})
    assert [one.check for one in found if one.status != "passed"] == ["a tiny task"]


def test_every_logger_has_the_whole_stream_once_after_a_resume(tmp_path):
    options = {"wandb": "trial", "logger": "csv", "out": tmp_path, **SETTINGS}
    with crashing(Counting, 1):
        lf.run(STREAM, Counting, **options)
    lf.run(STREAM, Counting, **options)
    assert_whole(csv_points(tmp_path, version=1))
    first, second = read_runs(tmp_path)
    assert curve(first.history, "taken")[-1][0] > 60
    assert_whole(first.history + second.history)


def test_a_run_that_starts_again_logs_nothing_twice(tmp_path):
    class Afresh(Counting):
        needs = lf.Needs(resumable=False)

    with crashing(Counting, 1):
        lf.run(STREAM, Afresh, wandb="trial", out=tmp_path, **SETTINGS)
    lf.run(STREAM, Afresh, wandb="trial", out=tmp_path, **SETTINGS)
    assert_whole([point for run in read_runs(tmp_path) for point in run.history])


def test_kept_curves_are_logged_later_and_by_a_leaderboard(tmp_path, in_process):
    lf.run(STREAM, Counting, curves=True, out=tmp_path / "run", **SETTINGS)
    lf.log_result(tmp_path / "run", logger="csv")
    assert_whole(csv_points(tmp_path / "run"))
    options = {"seeds": 1, "figures": False, "logger": "csv", "out": tmp_path / "board"}
    lf.leaderboard(benchmarks=STREAM, strategies=Counting, **options, **SETTINGS)
    assert_whole(csv_points(tmp_path / "board"))


def test_stored_curves_and_their_ledger_open(tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/v2/logged", tmp_path / "run")
    assert curve(read_curves(folder, 0), "train/hedge_weight/0")
    assert lf.log_result(folder, wandb="logged-before", logger="csv")
    assert not read_runs(folder)
    assert curve(read_curves(folder, 0), "epoch") == curve(csv_points(folder), "epoch")[:1]


def test_a_logger_changes_no_result_and_without_one_nothing_is_computed(tmp_path, monkeypatch):
    class Reads(Linear):
        epochs, batch_size = 2, 10

        def loss(self, batch):
            lf.log_curves({"costly": lambda: asked.append(1) or 0})
            last = self.trainer.callback_metrics.get("loss", 0)
            self.log("loss", loss := super().loss(batch))
            return loss * (1 + last)

    asked = []
    monkeypatch.setattr(LightningModule, "log", None)
    silent = lf.run(STREAM, Reads, out=tmp_path / "silent", **SETTINGS)
    assert not asked
    assert not (tmp_path / "silent/curves").exists()
    logged = lf.run(STREAM, Reads, logger=CSVLogger(tmp_path), **SETTINGS)
    assert len(asked) == 3 * 3
    assert logged.predictions.equals(silent.predictions)
    assert not logged.predictions.equals(lf.run(STREAM, Linear, **SETTINGS).predictions)


def test_a_module_that_is_no_learner_logs_too_and_reaches_the_logger_itself(tmp_path):
    class Plain(LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch, batch_idx):
            self.log("weight", self.weight)
            self.logger.experiment.log_hparams({"reached": True})
            self.logger.log_hyperparams({"seed": 9})
            return -self.weight

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1)

    class Holds(Linear):
        def learn(self, step, fit):
            fit(Plain(), lf.Batches.shuffled(step.rows, 200, epochs=3))

    lf.run(STREAM, Holds, **SETTINGS)
    lf.run(STREAM, Holds, logger="csv", out=tmp_path, **SETTINGS)
    assert curve(csv_points(tmp_path), "weight") == [(3, 2), (6, 2), (9, 2)]
    lines = next(tmp_path.rglob("hparams.yaml")).read_text().splitlines()
    assert {"reached: true", "seed: 0", "strategy/seed: 9"} <= set(lines)


def test_a_value_is_kept_as_it_was_and_none_replaces_the_axis(tmp_path):
    class Awkward(Linear):
        epochs, batch_size = 1, 10

        def on_train_start(self):
            self.count = torch.zeros(())
            lf.log_curves({"count": self.count})

        def loss(self, batch):
            self.count += 1
            self.log("train", self.count, on_step=True, on_epoch=True)
            return super().loss(batch)

    lf.run(SMALL, Awkward, logger="csv", out=tmp_path)
    points = csv_points(tmp_path)
    assert curve(points, "count") == [(0, 0)]
    assert curve(points, "strategy/train_step") == [(10, 10), (12, 12)]


def test_nothing_is_logged_from_evaluated_rows(tmp_path):
    class Peeks(Linear):
        def forward(self, x):
            self.log("rows", len(x))
            return super().forward(x)

    lf.run(STREAM, Peeks, logger="csv", out=tmp_path, **SETTINGS)
    assert {rows for _, rows in curve(csv_points(tmp_path), "rows")} == {112}


def test_a_curve_cannot_take_the_name_of_a_figure():
    numeric = {"label": "height", "sensitive": "sex", "task": "city", "target": "numeric"}
    results = [lf.run(SMALL, "constant", criterion=c) for c in CRITERIA]
    for result in (*results, lf.run(data=applicants(), strategy="constant", **numeric)):
        record = result.record
        names = {*loggable.final_figures(record), *loggable.step_figures(record["steps"], 0)}
        assert names & loggable.curve_point(dict.fromkeys(names)).keys() == {"train_step"}
    assert loggable.curve_point({"validation/loss": 1, "accuracy": 2}) == {
        "validation/loss": 1,
        "strategy/accuracy": 2,
    }


def test_the_logged_terms_of_a_loss_add_up_to_it(tmp_path):
    strategy = quick("gap_replay") | {"budget_share": 0}
    result = lf.run(STREAM, strategy, logger="csv", out=tmp_path, **SETTINGS)
    points, terms = csv_points(tmp_path), ("label_loss", "squared_gap", "loss")
    label, gap, whole = (curve(points, f"train/{term}")[-1][1] for term in terms)
    assert whole == pytest.approx(label + result.strategy.weight * gap)
