"""Hands a fit's batches to Lightning: an epoch at a time, and to each process its share."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from torch import Tensor

from lifelong_fair.runner.devices import Devices
from lifelong_fair.strategy.batches import cut_with, epochs_of
from lifelong_fair.strategy.learner import SizedBatches
from lifelong_fair.strategy.placement import Mover
from lifelong_fair.strategy.rows import Rows

VALIDATION_BATCH = 1024


class Feed:
    """Each iteration is the next epoch. After the last, `batches` are iterated afresh."""

    def __init__(self, batches: SizedBatches, mover: Mover, devices: Devices) -> None:
        self.epochs = epochs_of(batches)
        self._batches, self._mover, self._share = batches, mover, (devices.rank, devices.count)
        self._begun = 0
        self._source: Iterator[Any] = iter(())
        self._epoch: Iterator[Any] = iter(())

    def __len__(self) -> int:
        return len(self._batches) // self.epochs

    def __iter__(self) -> Iterator[Any]:
        # A generator, because Lightning also asks for iterators that it never starts.
        if self._begun % self.epochs:
            deque(self._epoch, maxlen=0)  # What an epoch that ended early has left.
        else:
            self._source = cut_with(self._mover, self._batches)
        self._begun += 1
        self._epoch = islice(self._source, len(self))
        for batch in self._epoch:
            yield shard(batch, *self._share)


class InOrder:
    """Rows as validation batches."""

    def __init__(self, rows: Rows, mover: Mover) -> None:
        self._rows, self._mover = rows, mover
        self._starts = range(0, len(rows), VALIDATION_BATCH)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Rows]:
        rows = self._mover(self._rows)
        return (rows[start : start + VALIDATION_BATCH].clone() for start in self._starts)


def shard(batch: Any, rank: int, count: int) -> Any:
    """One process's part of every batch, so all processes take the same number of steps."""
    if count == 1:
        return batch
    if isinstance(batch, Rows) or (isinstance(batch, Tensor) and batch.ndim):
        return batch[rank::count] if len(batch) >= count else batch
    if isinstance(batch, Mapping):
        return {key: shard(part, rank, count) for key, part in batch.items()}
    if isinstance(batch, list | tuple):
        parts = [shard(part, rank, count) for part in batch]
        return batch._make(parts) if hasattr(batch, "_make") else type(batch)(parts)
    return batch
