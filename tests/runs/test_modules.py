"""Ordinary modules work as a strategy's state and as a built-in's encoder."""

import pytest
import torch
import torchmetrics
from torch import nn
from torch.nn.utils import parametrizations

import lifelong_fair as lf
from support import (
    ROLES,
    SMALL,
    Linear,
    applicants,
    built_in,
    crashing,
    quick,
    slow,
    slow_but,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
STREAM = SMALL | {"tasks": 3}
SETTINGS = {"labelled": "all", "probes": False}
ENCODERS = {
    "batch norm": lambda n: nn.Sequential(nn.Linear(n, 8), nn.BatchNorm1d(8)),
    "lazy": lambda n: nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d()),
    "spectral norm": lambda n: nn.utils.spectral_norm(nn.Linear(n, 8)),
    "weight norm": lambda n: nn.utils.weight_norm(nn.Linear(n, 8)),
    "parametrised": lambda n: parametrizations.spectral_norm(nn.Linear(n, 8)),
    "compiled": lambda n: torch.compile(lf.mlp(n, 8), backend="aot_eager"),
}


def resumed_and_whole(strategy, cls, folder):
    with crashing(cls, 1):
        lf.run(STREAM, strategy, out=folder, **SETTINGS)
    resumed = lf.run(STREAM, strategy, out=folder, **SETTINGS)
    whole = lf.run(STREAM, strategy, **SETTINGS)
    assert resumed.predictions.equals(whole.predictions)
    return resumed, whole


@pytest.mark.slow
@pytest.mark.parametrize("name", slow_but(["finetune", "parity_shift", "faruli"], "finetune"))
@pytest.mark.parametrize("kind", [slow(kind) if kind == "compiled" else kind for kind in ENCODERS])
def test_an_encoder_trains_and_resumes(name, kind, tmp_path):
    cls = built_in(name)
    resumed_and_whole(quick(name) | {"encoder": ENCODERS[kind]}, cls, tmp_path)


def test_an_encoder_object_with_weight_norm_is_copied():
    encoder = ENCODERS["weight norm"](lf.load_stream(STREAM).schema.n_features)
    before = encoder.weight_v.clone()
    trained = lf.run(STREAM, quick("finetune") | {"encoder": encoder}, **SETTINGS).strategy
    assert encoder.weight_v.equal(before)
    assert not trained.encoder.weight_v.equal(before)


def test_a_lazy_encoder_object_resumes_and_stays_unsized(tmp_path):
    encoder, cls = ENCODERS["lazy"](0), built_in("finetune")
    resumed, _ = resumed_and_whole(quick("finetune") | {"encoder": encoder}, cls, tmp_path)
    assert encoder[0].has_uninitialized_params()
    wider = lf.run(STREAM, quick("finetune") | {"encoder": nn.LazyLinear(9)}, **SETTINGS)
    assert wider.record["strategy_id"] != resumed.record["strategy_id"]


@pytest.mark.parametrize(
    "name",
    slow_but(
        ["finetune", "ewc", "lwf", "replay", "parity_shift", "faruli"], "finetune", "ewc", "faruli"
    ),
)
def test_batch_norm_takes_a_task_of_one_row_and_keeps_its_statistics(name):
    rows = applicants(200)
    rows.loc[0, "city"] = "Bern"
    strategy = quick(name) | {"encoder": ENCODERS["batch norm"], "batch_size": 8}
    result = lf.run(data=rows, strategy=strategy, **ROLES, **SETTINGS)
    norm = result.strategy.encoder[1]
    assert "Bern" in result.order
    assert norm.running_var.isfinite().all()
    assert norm.num_batches_tracked > 0
    with pytest.raises(ValueError, match="more than 1 value"):
        norm.train()(torch.zeros(1, 8))


class Measured(Linear):
    epochs = 2

    def build(self, schema):
        super().build(schema)
        self.fairness, self.auc = lf.FairnessMetrics(2), lf.TaskAUC()
        kinds = torchmetrics.Accuracy, torchmetrics.Precision, torchmetrics.AUROC
        self.several = torchmetrics.MetricCollection([kind(task="binary") for kind in kinds])
        self.mean = torchmetrics.MeanMetric()

    def loss(self, batch):
        scores = self(batch.x).detach()
        self.fairness.update(scores > 0, batch.y, batch.group)
        self.auc.update(scores, batch.y)
        self.several.update(scores.sigmoid(), batch.y.long())
        self.mean(scores)
        self.log("mean", self.mean, on_step=True, on_epoch=True)
        return super().loss(batch)


def test_metrics_are_state_like_any_other(tmp_path):
    resumed, whole = (one.strategy for one in resumed_and_whole(Measured, Measured, tmp_path))
    assert resumed.fairness.counts.sum() == 2 * 3 * 112
    for name in ("fairness", "auc", "several"):
        ours, theirs = (getattr(one, name).compute() for one in (resumed, whole))
        torch.testing.assert_close(ours, theirs)


class Lazy(Linear):
    def build(self, schema):
        self.layer, self.later = nn.LazyLinear(1), nn.LazyLinear(1)

    def loss(self, batch):
        return super().loss(batch) + (self.later(batch.x).mean() if batch.task[0] else 0)


class Remembers(Linear):
    def __init__(self, rate: float = 0.1, encoder: lf.Encoder = lf.mlp):
        super().__init__()
        self.save_hyperparameters()

    def learn(self, step, fit):
        self.learning_rate = self.hparams.rate = self.hparams.rate / 2
        super().learn(step, fit)


class CompilesItself(Linear):
    def learn(self, step, fit):
        fit(torch.compile(self, backend="eager"), lf.Batches.shuffled(step.rows, 256, 10))


class CompilesInPlace(Linear):
    def build(self, schema):
        super().build(schema)
        self.layer.compile(backend="eager")


@pytest.mark.slow
@pytest.mark.parametrize("cls", [Lazy, Remembers, CompilesItself, slow(CompilesInPlace)])
def test_a_strategy_resumes_and_loads(cls, tmp_path):
    resumed, whole = resumed_and_whole(cls, cls, tmp_path)
    loaded = lf.load(tmp_path, strategy=cls).strategy
    assert loaded.layer.weight.equal(whole.strategy.layer.weight)
    if cls in (CompilesItself, CompilesInPlace):
        plain = lf.run(STREAM, Linear, **SETTINGS).predictions["score"]
        assert resumed.predictions["score"].tolist() == pytest.approx(plain.tolist(), abs=1e-5)


def test_a_compiled_strategy_object_is_refused_by_name():
    with pytest.raises(lf.ConfigError, match=r"torch\.compile has wrapped"):
        lf.run(STREAM, torch.compile(Linear()))
