"""Launchers, precision and the training loop, in one process."""

import os
from importlib import import_module

import pytest
import torch
from simulated_gpu import on_simulated_gpu

import lifelong_fair as lf
from lifelong_fair.boards.grid.hardware import worker_environments
from lifelong_fair.config import Settings
from lifelong_fair.runner.fitting import fit as fitting
from lifelong_fair.runner.hardware import cluster_environment
from support import SMALL, Linear, flags, quick, slow_but

RUN = ["run", *flags("benchmark", SMALL)]
SLURM = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "3", "SLURM_NODEID": "1"}
SRUN = SLURM | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "2"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}


def scores(strategy, **settings):
    return lf.run(SMALL | {"tasks": 3}, strategy, probes=False, **settings).predictions["score"]


@pytest.fixture
def variables(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return os.environ


class Annealed(Linear):
    """Reads what only Lightning's loop keeps, and skips some batches."""

    epochs, batch_size = 3, 20

    def training_step(self, batch, batch_index):
        loss = self.loss(batch) * (1 + self.global_step + batch_index)
        self.log("loss", loss, on_epoch=True, batch_size=len(batch))
        return {"loss": loss} if batch_index % 5 else None


class SecondOrder(Linear):
    epochs = 3

    def configure_optimizers(self):
        return torch.optim.LBFGS(self.parameters(), max_iter=3)


class ChangesItsTrainer(Linear):
    def __init__(self, setting: str, value: float):
        super().__init__()
        self.setting, self.value = setting, value

    def setup(self, stage):
        owner = self.trainer.fit_loop.epoch_loop if self.setting == "max_steps" else self.trainer
        setattr(owner, self.setting, self.value)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


CHANGES = {"gradient_clip_val": 0.01, "accumulate_grad_batches": 4, "max_steps": 3}


@pytest.mark.parametrize(
    "strategy",
    [
        *(quick("faruli"), quick("alfr"), Annealed, SecondOrder),
        *(ChangesItsTrainer(*change) for change in CHANGES.items()),
    ],
)
def test_the_quick_loop_equals_lightnings_own(monkeypatch, strategy):
    taken, is_plain = [], fitting.is_plain
    monkeypatch.setattr(fitting, "is_plain", lambda *a: taken.append(is_plain(*a)) or taken[-1])
    ours = scores(strategy)
    assert set(taken) == {True}
    monkeypatch.setattr(fitting, "is_plain", lambda *_: False)
    assert scores(strategy).equals(ours)


def test_a_run_gives_back_torchs_global_settings():
    class Meddles(Linear):
        def build(self, schema):
            super().build(schema)
            torch.set_float32_matmul_precision("medium")
            torch.use_deterministic_algorithms(True)

    scores(Meddles)
    assert torch.get_float32_matmul_precision() == "highest"
    assert not torch.are_deterministic_algorithms_enabled()


@on_simulated_gpu
def test_a_gpu_scores_without_tf32_and_trains_with_deterministic_attention():
    # Not as an attribute of torch, which would have cloudpickle try to send it.
    backends, seen = import_module("torch.backends"), set()

    class Watches(Linear):
        def build(self, schema):
            super().build(schema)
            torch.set_float32_matmul_precision("high")

        def forward(self, x):
            tf32 = backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32
            fused = ("flash", "mem_efficient", "cudnn")
            is_fused = any(getattr(backends.cuda, f"{kind}_sdp_enabled")() for kind in fused)
            seen.add((x.is_cuda, self.training, *tf32, is_fused))
            return super().forward(x)

    scores(Watches, accelerator="gpu", labelled="all")
    seen = {one for one in seen if one[0]}  # Whether rows are scored alone is tried on the CPU.
    assert seen == {(True, True, True, True, False), (True, False, False, False, False)}, seen
    assert backends.cuda.flash_sdp_enabled()


@pytest.fixture
def old_driver(monkeypatch, variables):
    """NVIDIA's management library counts a GPU, and CUDA cannot start."""
    if torch.version.cuda is None or torch._C._cuda_getDeviceCount():
        pytest.skip("It needs a CUDA build of torch, and no GPU that works.")
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: 1)
    variables["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    assert torch.cuda.is_available()


@pytest.mark.parametrize("accelerator", ["cpu", "auto"])
def test_a_driver_that_is_too_old_does_not_stop_work_on_the_cpu(old_driver, accelerator, tmp_path):
    result = lf.run(SMALL, Linear, accelerator=accelerator, out=tmp_path)
    assert result.record["trained_on"]["accelerator"] == "cpu"
    assert worker_environments(Settings(accelerator=accelerator), 1) == [{"OMP_NUM_THREADS": "1"}]


def test_a_gpu_whose_driver_is_too_old_is_refused_in_one_message(old_driver, refusal):
    words = "--strategy", "constant", "--accelerator", "gpu"
    assert "cannot start CUDA" in refusal(*RUN, *words)


def test_a_module_with_a_batch_hook_gets_every_call():
    class Hooked(Linear):
        epochs, calls = 7, 0

        def on_before_optimizer_step(self, optimizer):
            self.calls += 1

    assert lf.run(SMALL, Hooked).strategy.calls == 7


@pytest.mark.parametrize(
    "name", slow_but(["faruli", "fairl", "gap_replay", "fair_mtl_deep"], "faruli")
)
def test_mixed_precision_trains_nearly_the_same_model(name):
    full, mixed = (scores(quick(name), precision=p, lookahead=1) for p in ("32", "bf16"))
    assert not full.equals(mixed)
    assert full.corr(mixed) > 0.95


def test_a_slurm_task_is_a_run_of_its_own_and_loads_no_stray_checkpoint(
    variables, tmp_path, monkeypatch
):
    expected = scores(Linear)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("someone else's")
    monkeypatch.chdir(tmp_path)
    variables |= SRUN
    assert scores(Linear).equals(expected)


def test_the_launcher_is_told_from_the_environment(variables):
    variables |= SLURM
    assert not cluster_environment(2, 1).creates_processes_externally
    variables |= SRUN
    assert cluster_environment(2, 2).global_rank() == 3


@pytest.mark.parametrize(
    ("given", "words", "message"),
    [
        ({}, ["--num-nodes", 2], "by torchrun, by srun"),
        ({}, ["--precision", 16], "needs a GPU"),
        ({}, ["--precision", 8], "--precision"),
        ({}, ["--accelerator", "gpu", "--devices", 99], "asks for 99 GPU(s)"),
        ({}, ["--devices", 2, "--strategy", "fair_mtl"], "fair_mtl runs on one device"),
        (SRUN, ["--devices", 4], "Give --devices 2 --num-nodes 2"),
        (TORCHRUN | {"LOCAL_RANK": "0"}, [], "Give --devices 2 --num-nodes 1"),
    ],
)
def test_a_launch_that_would_hang_or_mislead_is_refused(refusal, variables, given, words, message):
    variables |= given
    assert message in refusal(*RUN, "--strategy", "constant", *words)
