"""The smallest thing that ``fit`` can train."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed

from lifelong_fair.errors import StrategyError
from lifelong_fair.strategy.context import fit_context, log_curves
from lifelong_fair.strategy.placement import run_device
from lifelong_fair.strategy.rows import Rows

_ALONE = ContextVar("alone", default=False)
_LOG_FLAGS = list(inspect.signature(LightningModule.log).parameters)[3:]


class Learner(LightningModule):
    """A LightningModule that is a loss, minimised by Adam at ``learning_rate``.

    Override ``training_step`` and ``configure_optimizers`` for anything else Lightning can do.
    """

    learning_rate: float = 1e-3

    def loss(self, batch: Any) -> Tensor:
        """The scalar to minimise on one batch."""
        raise StrategyError(f"{type(self).__name__} is being fitted but defines no loss(batch).")

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        loss = self.loss(batch)
        if isinstance(loss, Tensor) and not (loss.requires_grad and loss.numel() == 1):
            self._refuse_to_minimise(loss)
        log_curves({self._loss_name(): loss})
        return loss

    def _loss_name(self) -> str:
        return f"train/{type(self).__name__}/loss"

    def _refuse_to_minimise(self, loss: Tensor) -> None:
        # A training_step of its own may go on to reduce it, or add to it.
        if type(self).training_step is not Learner.training_step or not torch.is_grad_enabled():
            return
        if loss.numel() != 1:
            raise StrategyError(
                f"{type(self).__name__}.loss must give one number, and gave {tuple(loss.shape)}: "
                "take the mean over the rows."
            )
        if self.automatic_optimization:
            raise StrategyError(
                f"{type(self).__name__}.loss has lost its gradient. Take no detach(), item() or "
                "NumPy on the way to it, and no comparison such as scores > 0."
            )

    def log(self, name: str, value: Any, *flags: Any, **options: Any) -> None:
        """Lightning's, which also works in ``learn`` itself and in a submodule."""
        if context := fit_context():
            context.curves.log(name, value, dict(zip(_LOG_FLAGS, flags, strict=False), **options))
        elif self._trainer:
            super().log(name, value, *flags, **options)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if not (parameters := list(self.parameters())):
            raise StrategyError(
                f"{type(self).__name__} is being fitted but has no parameters. Create layers in "
                "build(), or override learn and do not call fit."
            )
        return torch.optim.Adam(parameters, lr=self.learning_rate, fused=True)


class SizedBatches(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...


class Fit(Protocol):
    """Trains a module on batches, with a new Lightning Trainer and optimizer each time.

    Parameters
    ----------
    validation : Rows or batches, optional
        For the module's ``validation_step``. `Rows.hold_out` sets some rows aside for it.
    callbacks : Callback or sequence of them
    **options
        Arguments of the Trainer, such as ``gradient_clip_val`` or ``max_epochs``.
    """

    def __call__(
        self,
        module: LightningModule,
        batches: SizedBatches,
        *,
        validation: Rows | SizedBatches | None = None,
        callbacks: Callback | Sequence[Callback] = (),
        **options: Any,
    ) -> None: ...


def sum_over_devices(value: Tensor) -> Tensor:
    """Sum a tensor over the processes of a DDP run, differentiably. Alone, return it as it is.

    Use it for statistics of a whole batch, such as group means, and for any state that is
    updated from a batch.
    """
    if _ALONE.get() or not (distributed.is_available() and distributed.is_initialized()):
        return value
    total: Tensor = _AllReduce.apply(value)
    return total


@contextmanager
def alone() -> Iterator[None]:
    """For a run on one device: a process group left by an earlier run is none of its business."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor) -> Tensor:
        # NCCL takes no CPU tensor, and in `learn` all tensors are there.
        device = run_device() if value.is_cpu else value.device
        total = value.to(device, copy=True, memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total.to(value.device)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return sum_over_devices(gradient)
