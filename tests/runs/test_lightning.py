"""Each part of Lightning works in `fit`, or is refused by name."""

import re
from functools import partial

import pytest
import pytorch_lightning
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import LightningModule, Trainer, callbacks
from torch import nn
from torch.utils.data import DataLoader

import lifelong_fair as lf
from lifelong_fair.runner.fitting import fit_checks
from support import ROOT, SMALL, Linear

pytestmark = pytest.mark.filterwarnings("ignore:.*(LeafSpec|`srun` command)")
STREAM = SMALL | {"tasks": 2}
ROWS = lf.load_stream(STREAM).train_rows(0)


def trained(cls, learn):
    """`cls` after a run in which `learn` takes the first step."""

    class Once(cls):
        needs = lf.Needs(resumable=False)

        def learn(self, step, fit):
            if not step.index:
                learn(self, step.rows, fit)

    return lf.run(STREAM, Once, probes=False).strategy


class Watched(Linear):
    def build(self, schema):
        super().build(schema)
        self.seen = []

    def training_step(self, batch, batch_idx):
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.seen.append((self.current_epoch, batch_idx, rate, batch.x))
        return self.loss(batch)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 1.0)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


class Validated(Linear):
    def validation_step(self, batch, batch_idx):
        self.log("val", self.loss(batch))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 3.0)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, "monitor": "val"}}

    def on_train_end(self):
        self.ended = self.global_step, self.trainer.optimizers[0].param_groups[0]["lr"]


def test_epochs_are_lightnings_however_they_are_given():
    def batches(epochs, **options):
        return lambda m, rows, fit: fit(m, lf.Batches.shuffled(rows, 40, epochs), **options)

    seen, by_option = (trained(Watched, x).seen for x in (batches(3), batches(1, max_epochs=3)))
    assert [one[:3] for one in seen] == [(e, b, 0.5**e) for e in range(3) for b in range(3)]
    assert all(a[3].equal(b[3]) for a, b in zip(seen, by_option, strict=True))
    assert not seen[0][3].equal(seen[3][3])


def test_an_epoch_that_is_cut_short_leaves_nothing_to_the_next():
    batches = lf.Batches(6, lambda: (ROWS[at : at + 2] for at in range(6)), epochs=2)
    seen = trained(Watched, lambda m, _, fit: fit(m, batches, limit_train_batches=1)).seen
    assert [one[3][0].tolist() for one in seen] == ROWS.x[[0, 3]].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"max_epochs": 4},
        {"max_steps": 10},
        {"max_epochs": 3, "gradient_clip_val": 0.01, "gradient_clip_algorithm": "value"},
        {"max_epochs": 3, "accumulate_grad_batches": 3, "limit_val_batches": 1},
        {"max_epochs": 6, "check_val_every_n_epoch": 1, "val_check_interval": 2},
        {"max_epochs": 50, "min_epochs": 9, "stop": True},
        {"max_epochs": 50, "min_steps": 21, "num_sanity_val_steps": 0, "stop": True},
    ],
    ids=str,
)
def test_a_fit_equals_that_of_a_plain_trainer(options, tmp_path):
    training, validation = [ROWS[at : at + 20] for at in range(0, 80, 20)], [ROWS[80:96], ROWS[96:]]
    options, reference = dict(options), Validated()
    stop = options.pop("stop", False)

    def stopping():
        return [callbacks.EarlyStopping("val", min_delta=1, patience=1)] * stop

    def learn(module, _, fit):
        reference.layer = nn.Linear(ROWS.x.shape[1], 1)
        reference.load_state_dict(module.state_dict())
        fit(module, training, validation=validation, callbacks=stopping(), **options)

    ours = trained(Validated, learn)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator="cpu", callbacks=stopping(), **quiet, **options)
    trainer.fit(reference, *(DataLoader(part, batch_size=None) for part in (training, validation)))
    assert ours.ended == reference.ended
    assert ours.layer.weight.equal(reference.layer.weight)
    assert not stop or ours.ended[0] < 50


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["32", "bf16"])
def test_options_reach_a_built_in_through_its_fit(precision):
    class Clipped(lf.registry.find_class("strategy", "source_only")):
        def learn(self, step, fit):
            super().learn(step, partial(fit, gradient_clip_val=1e-12))

    options = {"probes": False, "precision": precision}
    clipped, free = (lf.run(STREAM, one, **options).metrics for one in (Clipped, "source_only"))
    assert clipped["auc"] < 0.7 < free["auc"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: callbacks.StochasticWeightAveraging(0.1, swa_epoch_start=2, device=None),
        lambda: callbacks.WeightAveraging(),
        lambda: callbacks.GradientAccumulationScheduler({1: 3}),
    ],
)
def test_lightnings_callbacks_act(make):
    def weights(*given):
        def learn(module, rows, fit):
            fit(module, lf.Batches.shuffled(rows, 40, 4), callbacks=given)

        return trained(Linear, learn).layer.weight

    assert not weights(make()).allclose(weights())


def test_a_plain_lightning_module_trains_with_two_optimizers():
    class Duel(LightningModule):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
            self.both = nn.ParameterList([torch.zeros(()), torch.zeros(())])

        def training_step(self, batch, batch_idx):
            for parameter, optimizer in zip(self.both, self.optimizers(), strict=True):
                optimizer.zero_grad()
                self.manual_backward(parameter * 1)
                optimizer.step()

        def configure_optimizers(self):
            return [torch.optim.SGD([p], rate) for p, rate in zip(self.both, (1, 2), strict=True)]

    duel = Duel()
    trained(Linear, lambda _, rows, fit: fit(duel, lf.Batches.shuffled(rows, 40, 2)))
    assert [parameter.item() for parameter in duel.both] == [-6, -12]


class Old(pytorch_lightning.LightningModule):
    pass


class Checkpointing(Linear):
    def configure_callbacks(self):
        return callbacks.ModelCheckpoint()


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (Old(), {}, "Old is built on pytorch_lightning"),
        (nn.Linear(1, 1), {}, "Linear is not one"),
        (Checkpointing(), {}, "the callback ModelCheckpoint"),
        (None, {"callbacks": callbacks.ModelCheckpoint()}, "the callback ModelCheckpoint"),
        (None, {"callbacks": [pytorch_lightning.callbacks.EarlyStopping("x")]}, "EarlyStopping is"),
        (None, {"precision": 16}, "precision: the run sets it, by --precision"),
        (None, {"overfit_batches": 1}, "the Trainer's overfit_batches"),
        (None, {"max_epoch": 1}, "Did you mean 'max_epochs'"),
        (None, {"max_epochs": 3}, "max_epochs, and batches of 2 epochs"),
        (None, {"min_epochs": 3}, "min_epochs=3, and its batches end after 2"),
        (None, {"min_steps": 99}, "min_steps=99, and its batches end after 26"),
        (None, {"validation": ROWS}, "defines no validation_step"),
        (Validated(), {"validation": ROWS[:0]}, "validation with no rows"),
        (None, {"gradient_clip_algorithm": "up"}, "Lightning refused the fit: .*up"),
    ],
)
def test_what_cannot_work_is_refused_by_name(module, options, message):
    with pytest.raises(lf.StrategyError, match=message):
        trained(Linear, lambda m, r, fit: fit(module or m, lf.Batches.shuffled(r, 9, 2), **options))


def test_each_hook_that_is_never_called_is_named_once(caplog):
    hooks = ["validation_step", "on_validation_end", *fit_checks.UNCALLED_HOOKS]
    idle = type("Idle", (Linear,), dict.fromkeys(hooks, lambda *_: None))
    lf.run(STREAM, idle, labelled="all", probes=False)
    assert sorted(re.findall(r"Idle\.(\w+) is not called", caplog.text)) == sorted(hooks)


def test_a_callbacks_hook_that_is_never_called_is_named(caplog):
    class KeepsBest(callbacks.Callback):
        def on_validation_end(self, trainer, module):
            pass

    given = [KeepsBest(), callbacks.WeightAveraging()]
    trained(Linear, lambda m, rows, fit: fit(m, [rows], callbacks=given))
    assert re.findall(r"(\S+) is not called", caplog.text) == ["KeepsBest.on_validation_end"]


def normalising(n_features=ROWS.x.shape[1]):
    return nn.Sequential(nn.BatchNorm1d(n_features), nn.Linear(n_features, n_features))


def holding(freeze, overrides=False):
    class Holder(Linear):
        def build(self, schema):
            super().build(schema)
            self.body = normalising()
            freeze(self.body)

        def forward(self, x):
            return super().forward(self.body(x))

        def train(self, mode=True):
            super().train(mode)
            self.body[0].train(mode and not overrides)
            return self

    return Holder


@pytest.mark.slow
@pytest.mark.parametrize(
    "freeze", [lambda body: body[0].eval(), lambda body: body.requires_grad_(False).eval()]
)
def test_a_frozen_layer_stays_so(freeze):
    kept = lf.run(STREAM, holding(freeze, overrides=True), probes=False)
    assert kept.strategy.body[0].num_batches_tracked == 0
    freeze(encoder := normalising())

    class FreezesLater(holding(lambda body: None)):
        def learn(self, step, fit):
            super().learn(step, fit)
            freeze(self.body)
            self.seen = getattr(self, "seen", int(self.body[0].num_batches_tracked))

    assert lf.run(STREAM, holding(freeze), probes=False).strategy.body[0].num_batches_tracked == 0
    later = lf.run(STREAM, FreezesLater, labelled="all", probes=False).strategy
    assert later.body[0].num_batches_tracked == later.seen > 0
    encoding = lf.run(STREAM, {"name": "source_only", "encoder": encoder}, probes=False).strategy
    counts = [one for name, one in encoding.named_buffers() if name.endswith("batches_tracked")]
    assert counts == [0]


def test_a_network_that_was_loaded_in_eval_mode_is_trained_and_named(caplog):
    result = lf.run(STREAM, holding(nn.Module.eval), probes=False)
    assert result.strategy.body[0].num_batches_tracked > 0
    assert "Holder.body was in eval mode" in caplog.text


def test_the_manual_names_every_option_callback_and_hook():
    names = set(re.findall(r"`(\w+)`", (ROOT / "docs/plugins.md").read_text()))
    refused = (kind.__name__ for kind in fit_checks.REFUSED_CALLBACKS)
    hooks = (hook for hook in fit_checks.UNCALLED_HOOKS if not re.match("on_(test|predict)", hook))
    assert {*fit_checks.TRAINER_OPTIONS, *hooks, *refused} <= names


@given(st.lists(st.integers(0, 1), max_size=80), st.floats(0.05, 0.95))
def test_held_out_rows_are_a_share_of_each_label_and_none_is_lost(labels, share):
    y, none = torch.tensor(labels, dtype=torch.float), torch.zeros(len(labels), dtype=torch.long)
    kept, held = lf.Rows(torch.arange(len(y)).unsqueeze(1), y, none, none).hold_out(share)
    assert sorted(torch.cat([kept.x, held.x]).flatten().tolist()) == list(range(len(y)))
    assert len(held) == pytest.approx(share * len(y), abs=1)
    assert len(y) < 2 or (len(kept) and len(held))
    assert held.y.sum() == pytest.approx(y.sum() * len(held) / max(1, len(y)), abs=1)
