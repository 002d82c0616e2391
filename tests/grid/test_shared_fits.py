import os

import pytest
import torch
from torch import nn

import lifelong_fair as lf
from lifelong_fair.boards.grid import local
from lifelong_fair.boards.grid.plan import plan
from lifelong_fair.boards.grid.suite import grid_config
from lifelong_fair.boards.grid.workers import run_all
from lifelong_fair.runner import recording
from lifelong_fair.runner.fitting.fit import Fitter
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.strategies.corrections import ParityShift

STREAM = {"name": "synthetic", "tasks": 2, "rows": 300, "features": 3}
BRIEF = {"batches": 12, "small_task_rows": 0}


@pytest.fixture
def fits(monkeypatch):
    """The name of each module that is really fitted."""
    fitted, call = [], Fitter.__call__

    def counted(self, module, *more, **options):
        fitted.append(type(module).__name__)
        call(self, module, *more, **options)

    monkeypatch.setattr(Fitter, "__call__", counted)
    monkeypatch.setattr(local, "_last_stream", [])
    return fitted


def done_here(out, strategies, **options):
    given = {"benchmarks": [STREAM], "strategies": strategies, "seeds": 1, "settings": 2}
    jobs = plan(grid_config(None, given | {"out": out, "probes": False} | options)).jobs
    assert [local.do(job) for job in jobs] == [None] * len(jobs)
    return jobs


@pytest.mark.parametrize("criterion", ["demographic_parity", "equalised_odds"])
def test_a_run_with_shared_fits_is_the_run_alone_to_the_bit(tmp_path, fits, criterion):
    # The gap memory is thinned by score, so later cell models do depend on the setting.
    blind = {"name": "blind_shift", "memory": 100, **BRIEF}
    strategies = [{"name": "parity_shift", **BRIEF}, blind]
    jobs = done_here(tmp_path, strategies, criterion=criterion)
    assert (fits.count("ParityShift"), fits.count("BlindShift")) == (3, 0)
    for job in jobs[1::2]:
        shared = lf.load_result(job.folder)
        alone = lf.run(config=shared.config)
        assert shared.predictions["score"].tolist() == alone.predictions["score"].tolist()
        steps = ([step["train_step"] for step in one.record["steps"]] for one in (shared, alone))
        assert next(steps) == next(steps)


@pytest.mark.parametrize("option", ["learning_rate", "weight_decay"])
def test_an_option_that_reaches_the_fit_is_not_shared(tmp_path, fits, option):
    done_here(tmp_path, [{"name": "parity_shift", "search": {option: [0.01, 0.02]}, **BRIEF}])
    assert (fits.count("ParityShift"), fits.count("GroupModel")) == (6, 4)


class Reweighted(ParityShift):
    def loss(self, batch):
        return self.budget_share * super().loss(batch)


def test_a_users_subclass_fits_its_own_scorer(tmp_path, fits):
    done_here(tmp_path, [{"name": Reweighted, **BRIEF}])
    assert fits.count("Reweighted") == 6


def test_a_users_encoder_is_fitted_for_each_setting(tmp_path, fits):
    encoder = nn.Sequential(nn.Linear(3, 4), nn.ReLU())
    done_here(tmp_path, [{"name": "parity_shift", "encoder": encoder, "title": "own", **BRIEF}])
    assert fits.count("ParityShift") == 6


def test_a_run_with_curves_has_them_all(tmp_path, fits):
    done_here(tmp_path, [{"name": "parity_shift", **BRIEF}], curves=True)
    assert fits.count("ParityShift") == 6


def test_a_borrowed_fit_counts_in_train_seconds(tmp_path, monkeypatch, fits):
    fit = SharedFits.fit

    def slow(self, *given):
        value, seconds = fit(self, *given)
        return value, seconds and 1000.0

    monkeypatch.setattr(SharedFits, "fit", slow)
    jobs = done_here(tmp_path, [{"name": "parity_shift", **BRIEF}])
    seconds = [lf.load_result(job.folder).record["train_seconds"] // 1000 for job in jobs]
    assert seconds == [0, 3 + 2]


def test_a_fit_from_other_weights_or_another_generator_is_not_borrowed():
    shared, layer = SharedFits(), nn.Linear(1, 1)
    assert shared.fit(layer, [1], lambda: "first") == ("first", None)
    assert shared.fit(layer, [1], lambda: "again")[0] == "first"
    assert shared.fit(layer, [2], lambda: "inputs") == ("inputs", None)
    layer.bias.data += 1
    assert shared.fit(layer, [1], lambda: "weights") == ("weights", None)
    torch.rand(1)
    assert shared.fit(layer, [1], lambda: "generator") == ("generator", None)


@pytest.mark.parametrize(("seconds", "saves"), [(3600, 0), (0, 2)])
def test_a_run_that_keeps_no_model_saves_only_to_be_resumed(tmp_path, monkeypatch, seconds, saves):
    saved, save = [], Checkpoint.save
    monkeypatch.setattr(recording, "UNSAVED_SECONDS", seconds)
    monkeypatch.setattr(Checkpoint, "save", lambda *given: saved.append(save(*given)))
    (job,) = done_here(tmp_path, ["constant"], keep_models=False)
    assert len(saved) == saves
    assert not {"checkpoint.pt", "predictions.parquet"} & {p.name for p in job.folder.iterdir()}


def test_kin_stay_with_one_worker_and_an_idle_worker_helps():
    def worker_of(jobs):
        outcomes = run_all(lambda _: os.getpid(), jobs, [{}, {}], kin=lambda job: job[0])
        return dict(outcomes)

    dealt = worker_of(["a1", "a2", "b1", "b2"])
    assert dealt["a1"] != dealt["b1"]
    assert len(set(worker_of(["a1", "a2"]).values())) == 2
