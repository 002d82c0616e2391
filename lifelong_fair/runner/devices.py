"""The processes and threads of one run."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy as FabricDDP
from lightning.pytorch.strategies import DDPStrategy
from lightning_utilities.core.rank_zero import rank_zero_only
from threadpoolctl import threadpool_limits

from lifelong_fair.config import Settings
from lifelong_fair.contract.learner import alone
from lifelong_fair.errors import ConfigError, LifelongFairError
from lifelong_fair.parallel.stopping import PARENT_VARIABLE, Signals, ending_with_parent, stop_for
from lifelong_fair.runner.launchers import cluster_environment

T = TypeVar("T")
DDP_TIMEOUT = timedelta(minutes=30)
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_LIGHTNING_NOISE = (
    ".*LeafSpec.*",
    ".*`broadcast_buffers` is deprecated.*",
    ".*does not have many workers.*",
    ".*GPU available but not used.*",
    ".*find_unused_parameters=True was specified.*",
    ".*The `srun` command is available.*",
    ".*module\\(s\\) in eval mode.*",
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
    if accelerator == "cpu" and settings.precision == "16-mixed":
        raise ConfigError("--precision 16-mixed needs a GPU. On a CPU, use bf16-mixed.")
    return accelerator


class Devices:
    """Where a run trains. Under DDP every process walks the whole stream; rank 0 alone writes."""

    def __init__(self, settings: Settings) -> None:
        self.count = settings.devices * settings.num_nodes
        self._hardware: dict[str, Any] = {
            "accelerator": accelerator_for(settings),
            "devices": settings.devices,
            "num_nodes": settings.num_nodes,
            "plugins": [cluster_environment(settings.devices, settings.num_nodes)],
        }
        self._precision, self._signals = settings.precision, Signals()
        self._fabric: Fabric | None = None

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
        if self.rank == 0:
            try:
                outcome = work()
            except LifelongFairError as error:
                outcome = error
        shared: T = self._fabric.broadcast(outcome) if self._fabric else outcome
        if isinstance(shared, LifelongFairError):
            raise shared
        self.stop_if_signalled()
        return shared

    def trainer_arguments(self) -> dict[str, Any]:
        """Arguments for a new Trainer; a DDP strategy serves only one."""
        arguments = self._hardware | {"precision": self._precision}
        if self._fabric is None:
            # Or Lightning takes a Slurm job's other tasks for ranks of this run.
            return arguments | {"plugins": [LightningEnvironment()]}
        strategy = DDPStrategy(
            timeout=DDP_TIMEOUT, find_unused_parameters=True, broadcast_buffers=False
        )
        return arguments | {"strategy": strategy}


@contextmanager
def speaking() -> Iterator[None]:
    """Lightning takes a Slurm task's number for a rank, and would mute its loggers."""
    attributes = vars(rank_zero_only)
    before, attributes["rank"] = attributes["rank"], 0
    try:
        yield
    finally:
        attributes["rank"] = before


@contextmanager
def run_environment(threads: int) -> Iterator[None]:
    """Fix the thread count, on which a float sum's last digits depend, and quieten Lightning."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels, torch_threads = [logger.level for logger in loggers], torch.get_num_threads()
    # Lightning sets it, and torch then loads NVIDIA's library at every optimizer step.
    nvml_check = os.environ.pop(_NVML_CHECK, None)
    try:
        with warnings.catch_warnings(), threadpool_limits(threads):
            for message in _LIGHTNING_NOISE:
                warnings.filterwarnings("ignore", message)
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(torch_threads)
        if nvml_check is not None:
            os.environ[_NVML_CHECK] = nvml_check
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
