"""The processes and threads of one run."""

import logging
import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy as FabricDDP
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from lifelong_fair.config import Settings
from lifelong_fair.data.avalanche_import import import_avalanche
from lifelong_fair.errors import LifelongFairError, first_line
from lifelong_fair.machine import require_posix
from lifelong_fair.runner.hardware import accelerator_for, cluster_environment
from lifelong_fair.runner.seeding import PROCESS_STATE
from lifelong_fair.runner.stopping import PARENT_VARIABLE, Signals, ending_with_parent, stop_for
from lifelong_fair.strategy.learner import alone
from lifelong_fair.strategy.placement import CPU
from lifelong_fair.tracking.logger_log import speaking

T = TypeVar("T")
DDP_TIMEOUT = timedelta(minutes=30)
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
        self.precision, self._signals = settings.precision, Signals()
        self._fabric: Fabric | None = None
        # On a GPU, making a Trainer also sets torch's flags, so each run makes one.
        self._unused = _UNUSED_TRAINERS if self._hardware["accelerator"] == "cpu" else {}

    @contextmanager
    def launched(self) -> Iterator[None]:
        """Start the other processes. Each runs the command again from the top, up to here."""
        with ExitStack() as cleanup:
            cleanup.enter_context(self._signals.handled())
            if self._hardware["accelerator"] == "cuda":
                # The fused kernels are deterministic only if every other kernel must be too.
                cleanup.enter_context(sdpa_kernel(SDPBackend.MATH))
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
        import_avalanche()  # It makes a logger as it loads, which it forbids in a process group.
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
        if self.precision not in self._unused:
            trainer = self._trainer({})
            if trainer.callbacks:  # type: ignore[attr-defined]
                return trainer
            self._unused[self.precision] = pickle.dumps(trainer)
        return cast(Trainer, pickle.loads(self._unused[self.precision]))

    def _trainer(self, options: Mapping[str, Any]) -> Trainer:
        arguments: dict[str, Any] = self._hardware | {"precision": self.precision}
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
    with PROCESS_STATE, ExitStack() as undo:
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
        # Lightning sets it. Torch then loads NVIDIA's library at every optimizer step, and starts
        # CUDA even under a driver that is too old for it.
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
