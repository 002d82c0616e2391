"""The smallest thing that ``fit`` can train."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed

from lifelong_fair.errors import StrategyError

_ALONE = ContextVar("alone", default=False)


class Learner(LightningModule):
    """A LightningModule that is a loss, minimised by Adam at ``learning_rate``.

    Override ``training_step`` and ``configure_optimizers`` for anything else Lightning can do.
    """

    learning_rate: float = 1e-3

    def loss(self, batch: Any) -> Tensor:
        """The scalar to minimise on one batch."""
        raise StrategyError(f"{type(self).__name__} is being fitted but defines no loss(batch).")

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        return self.loss(batch)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.Adam(self.parameters(), lr=self.learning_rate, fused=True)


class SizedBatches(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...


class Fit(Protocol):
    """Trains a module on batches, with a new Lightning Trainer and optimizer each time."""

    def __call__(self, module: LightningModule, batches: SizedBatches) -> None: ...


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
        total = value.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return sum_over_devices(gradient)
