"""The processes and threads of one run."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy as FabricDDP
from lightning.pytorch.strategies import DDPStrategy
from threadpoolctl import threadpool_limits

from lifelong_fair.config import Settings
from lifelong_fair.errors import ConfigError, LifelongFairError

T = TypeVar("T")
DDP_TIMEOUT = timedelta(minutes=30)
_LIGHTNING_NOISE = (
    ".*LeafSpec.*",
    ".*`broadcast_buffers` is deprecated.*",
    ".*does not have many workers.*",
    ".*GPU available but not used.*",
    ".*find_unused_parameters=True was specified.*",
    ".*The `srun` command is available.*",
    ".*module\\(s\\) in eval mode.*",
)


class Devices:
    """Where a run trains. Under DDP every process walks the whole stream; rank 0 alone writes."""

    def __init__(self, settings: Settings) -> None:
        gpus = torch.cuda.device_count() if settings.accelerator != "cpu" else 0
        self.accelerator = "cuda" if gpus or settings.accelerator == "gpu" else "cpu"
        self.count = settings.devices
        if self.accelerator == "cuda" and gpus < self.count:
            raise ConfigError(
                f"The run asks for {self.count} GPU(s) and this machine has {gpus}. "
                "Lower --devices, or use --accelerator cpu."
            )
        self._fabric: Fabric | None = None

    def launch(self) -> None:
        """Start the other processes. Each runs the command again from the top, up to here."""
        if self.count > 1:
            strategy = FabricDDP(timeout=DDP_TIMEOUT)
            self._fabric = Fabric(
                accelerator=self.accelerator, devices=self.count, strategy=strategy
            )
            self._fabric.launch()

    @property
    def rank(self) -> int:
        return self._fabric.global_rank if self._fabric else 0

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Do `work` once. Every process gets its result or its error, so none is left waiting."""
        if self._fabric is None:
            return work()
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = work()
            except LifelongFairError as error:
                outcome = error
        shared: T = self._fabric.broadcast(outcome)
        if isinstance(shared, LifelongFairError):
            raise shared
        return shared

    def trainer_arguments(self) -> dict[str, Any]:
        """Arguments for a new Trainer; a DDP strategy serves only one."""
        arguments = {"accelerator": self.accelerator, "devices": self.count}
        if self._fabric is None:
            # Or Lightning takes a Slurm job's other tasks for ranks of this run.
            return arguments | {"plugins": [LightningEnvironment()]}
        strategy = DDPStrategy(
            timeout=DDP_TIMEOUT, find_unused_parameters=True, broadcast_buffers=False
        )
        return arguments | {"strategy": strategy}


@contextmanager
def run_environment(threads: int) -> Iterator[None]:
    """Fix the thread count, on which a float sum's last digits depend, and quieten Lightning."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels, torch_threads = [logger.level for logger in loggers], torch.get_num_threads()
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
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
