"""The processes and threads of one run."""

import logging
import os
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy as FabricDDP
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy
from threadpoolctl import threadpool_limits

from lifelong_fair.config import Settings
from lifelong_fair.contract.learner import alone
from lifelong_fair.contract.placement import CPU
from lifelong_fair.engine.stopping import PARENT_VARIABLE, Signals, ending_with_parent, stop_for
from lifelong_fair.errors import ConfigError, LifelongFairError, first_line, listed, log
from lifelong_fair.platforms import require_posix
from lifelong_fair.tracking.logger_log import speaking

T = TypeVar("T")
DDP_TIMEOUT = timedelta(minutes=30)
_BY_HAND = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")
_UNUSED_TRAINERS: dict[str, bytes] = {}
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_LIGHTNING_NOISE = (
    ".*LeafSpec.*",
    ".*`broadcast_buffers` is deprecated.*",
    ".*does not have many workers.*",
    ".*GPU available but not used.*",
    ".*find_unused_parameters=True was specified.*",
    ".*The `srun` command is available.*",
    ".*module\\(s\\) in eval mode.*",
    ".*is smaller than the logging interval.*",
    ".*You defined a `validation_step` but have no.*",
)


def accelerator_for(settings: Settings) -> str:
    """cpu or cuda, if this machine has what `settings` asks for."""
    gpus = torch.cuda.device_count() if settings.accelerator != "cpu" else 0
    accelerator = "cuda" if gpus or settings.accelerator == "gpu" else "cpu"
    if accelerator == "cuda" and gpus < settings.devices:
        raise ConfigError(
            f"The run asks for {settings.devices} GPU(s) and this machine has {gpus}. "
            "Lower --devices, or use --accelerator cpu."
        )
    if accelerator == "cuda" and (why := _unserved(settings.devices)):
        if settings.accelerator == "gpu":
            raise ConfigError(f"{why} Install a build that does, or use --accelerator cpu.")
        log.warning("Warning: %s The run uses the CPU.", why)
        accelerator = "cpu"
    if accelerator == "cpu" and settings.precision == "16-mixed":
        raise ConfigError("--precision 16-mixed needs a GPU. On a CPU, use bf16-mixed.")
    return accelerator


def _unserved(count: int) -> str | None:
    """Why this torch cannot run on one of the first `count` GPUs."""
    # An AMD build names its architectures otherwise.
    found = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    oldest = min(map(int, found), default=0)
    for index in range(count if oldest else 0):
        major, minor = torch.cuda.get_device_capability(index)
        if 10 * major + minor < oldest:
            return (
                f"This torch is built for sm_{oldest} and newer, and does not serve the "
                f"{torch.cuda.get_device_name(index)} (sm_{major}{minor})."
            )
    return None


class Devices:
    """Where a run trains. Under DDP every process walks the whole stream; rank 0 alone writes."""

    def __init__(self, settings: Settings) -> None:
        self.count = settings.devices * settings.num_nodes
        if self.count > 1:
            require_posix("Training on several devices")
        self._hardware: dict[str, Any] = {
            "accelerator": accelerator_for(settings),
            "devices": settings.devices,
            "num_nodes": settings.num_nodes,
            "plugins": [cluster_environment(settings.devices, settings.num_nodes)],
        }
        self._precision, self._signals = settings.precision, Signals()
        self._fabric: Fabric | None = None
        # On a GPU, making a Trainer also sets torch's flags, so each run makes one.
        self._unused = _UNUSED_TRAINERS if self._hardware["accelerator"] == "cpu" else {}

    @contextmanager
    def launched(self) -> Iterator[None]:
        """Start the other processes. Each runs the command again from the top, up to here."""
        with ExitStack() as cleanup:
            cleanup.enter_context(self._signals.handled())
            if self.count > 1:
                self._launch(cleanup)
            else:
                cleanup.enter_context(alone())
                cleanup.enter_context(speaking())
            yield

    def _launch(self, cleanup: ExitStack) -> None:
        (environment,) = self._hardware["plugins"]
        is_direct = isinstance(environment, LightningEnvironment)
        if is_direct and environment.local_rank() == 0:
            os.environ[PARENT_VARIABLE] = str(os.getpid())
            cleanup.callback(os.environ.pop, PARENT_VARIABLE)
        elif is_direct or isinstance(environment, TorchElasticEnvironment):
            cleanup.enter_context(ending_with_parent())
        self._fabric = Fabric(**self._hardware, strategy=FabricDDP(timeout=DDP_TIMEOUT))
        self._fabric.launch()
        self._signals.deferred = True

    @property
    def rank(self) -> int:
        return self._fabric.global_rank if self._fabric else 0

    @property
    def device(self) -> torch.device:
        """This process's."""
        if self._fabric:
            return self._fabric.device
        return torch.device("cuda", 0) if self._hardware["accelerator"] == "cuda" else CPU

    def stop_if_signalled(self) -> None:
        """Stop every process together, if any of them has had SIGTERM or Ctrl-C."""
        number: Any = self._signals.received
        if self._fabric:
            number = torch.tensor(number, device=self._fabric.device)
            torch.distributed.all_reduce(number, torch.distributed.ReduceOp.MAX)
        stop_for(int(number))

    def from_all(self, value: T) -> list[T]:
        """Every process's `value`, by rank."""
        values = [value] * self.count
        if self._fabric:
            torch.distributed.all_gather_object(values, value)
        return values

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Do `work` once. Every process gets its result or its error, so none is left waiting."""
        outcome: Any = None
        try:
            outcome = work() if self.rank == 0 else None
        except Exception as error:
            if self._fabric:
                # A plug-in's own error may not survive pickling.
                told = LifelongFairError(f"Rank 0 failed: {first_line(error)}")
                self._fabric.broadcast(error if isinstance(error, LifelongFairError) else told)
            raise
        shared: T = self._fabric.broadcast(outcome) if self._fabric else outcome
        if isinstance(shared, LifelongFairError):
            raise shared
        self.stop_if_signalled()
        return shared

    def new_trainer(self, options: Mapping[str, Any]) -> Trainer:
        """Making one reads every installed package for callbacks, at the cost of 20 steps.

        So an unused one is copied, unless that would copy a process group or those callbacks.
        """
        if self._fabric or options:
            return self._trainer(options)
        if self._precision not in self._unused:
            trainer = self._trainer({})
            if trainer.callbacks:  # type: ignore[attr-defined]
                return trainer
            self._unused[self._precision] = pickle.dumps(trainer)
        return cast(Trainer, pickle.loads(self._unused[self._precision]))

    def _trainer(self, options: Mapping[str, Any]) -> Trainer:
        arguments: dict[str, Any] = self._hardware | {"precision": self._precision}
        arguments |= {"max_epochs": 1, **options}
        if arguments["accelerator"] == "cuda":
            # Or a resumed run could not equal an uninterrupted one.
            arguments["deterministic"] = "warn"
        if self._fabric:
            arguments["strategy"] = DDPStrategy(
                timeout=DDP_TIMEOUT, find_unused_parameters=True, broadcast_buffers=False
            )
        else:
            # Or Lightning takes a Slurm job's other tasks for ranks of this run.
            arguments["plugins"] = [LightningEnvironment()]
        return Trainer(
            **arguments,
            # No folder, because Lightning resumes from any Slurm checkpoint it finds in its own.
            default_root_dir=os.devnull,
            logger=False,
            enable_autolog_hparams=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            use_distributed_sampler=False,
        )


@contextmanager
def run_environment(threads: int) -> Iterator[None]:
    """Fix the thread count, on which a float sum's last digits depend, and quieten Lightning."""
    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        for message in _LIGHTNING_NOISE:
            warnings.filterwarnings("ignore", message)
        # Once imported, the two older packages speak for the newer.
        for name in (
            "lightning.pytorch",
            "lightning.fabric",
            "pytorch_lightning",
            "lightning_fabric",
        ):
            logger = logging.getLogger(name)
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        # Lightning sets it, and torch then loads NVIDIA's library at every optimizer step.
        if _NVML_CHECK in os.environ:
            undo.callback(os.environ.update, {_NVML_CHECK: os.environ.pop(_NVML_CHECK)})
        _restore_torch_on(undo)
        undo.enter_context(threadpool_limits(threads))
        torch.set_num_threads(threads)
        yield


def _restore_torch_on(undo: ExitStack) -> None:
    """What one strategy sets must not reach the next run in the same worker."""
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    undo.callback(torch.set_default_dtype, torch.get_default_dtype())
    undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
    undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
    # torch will not say, once its newer interface has been used.
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())


def cluster_environment(devices: int, nodes: int) -> ClusterEnvironment:
    """Chosen here, since in a one-task Slurm job Lightning would run one of two ranks alone."""
    variables = os.environ
    if TorchElasticEnvironment.detect():
        per_node, total = int(variables["LOCAL_WORLD_SIZE"]), int(variables["WORLD_SIZE"])
        _require_match("torchrun", total, total // per_node, devices, nodes)
        return TorchElasticEnvironment()
    # With one device each, srun's tasks are runs of their own.
    if devices * nodes > 1 and (total := int(variables.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        _require_match("srun", total, int(variables["SLURM_STEP_NUM_NODES"]), devices, nodes)
        # Lightning insists on it, and a plain `srun -n` does not set it.
        variables["SLURM_NTASKS_PER_NODE"] = str(devices)
        return SLURMEnvironment(auto_requeue=False)
    if nodes > 1 and (unset := [name for name in _BY_HAND if name not in variables]):
        raise ConfigError(
            f"--num-nodes {nodes} needs the command started on every node: by torchrun, by srun "
            f"with a task per device, or by hand with {listed(unset)} set."
        )
    return LightningEnvironment()


def _require_match(launcher: str, total: int, on: int, devices: int, nodes: int) -> None:
    if (total, on) != (devices * nodes, nodes):
        raise ConfigError(
            f"{launcher} started {total} process(es) on {on} node(s), and the run asks for "
            f"{devices} on each of {nodes}. Give --devices {total // on} --num-nodes {on}."
        )
