"""Batches cut from whole tensors, 40 to 130 times cheaper than loading row by row."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from lifelong_fair.errors import StrategyError
from lifelong_fair.strategy.placement import CPU, Mover
from lifelong_fair.strategy.rows import Rows, own_generator

_DRAWN_AT_ONCE = 50


class Batches:
    """A known number of batches, for one call of ``fit``.

    A batch is `Rows`, a tensor with rows along its first axis, or a tuple or dict of those.
    Under DDP every process draws the same batch, and the runner deals its rows out.

    Parameters
    ----------
    count : int
        The number of batches.
    generate : callable
        Returns an iterator over them.
    epochs : int
        How many epochs of equal length they make up.
    """

    epochs = 1
    _cut: Callable[[Mover], Iterator[Any]] | None = None

    def __init__(self, count: int, generate: Callable[[], Iterator[Any]], epochs: int = 1) -> None:
        if epochs < 1 or count % epochs:
            raise StrategyError(f"{count} batches cannot be split into {epochs} equal epochs.")
        self._count, self._generate, self.epochs = count, generate, epochs

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return self._generate()

    @classmethod
    def _of(cls, count: int, cut: Callable[[Mover], Iterator[Any]], epochs: int = 1) -> "Batches":
        batches = cls(count, lambda: cut(Mover(CPU)))
        batches.epochs = max(1, epochs)
        # A subclass may change what iterating gives.
        if cls.__iter__ is Batches.__iter__:
            batches._cut = cut
        return batches

    @classmethod
    def shuffled(cls, rows: Rows, batch_size: int, epochs: int = 1) -> "Batches":
        """Every row once per epoch, in batches of near-equal size up to `batch_size`."""
        per_epoch = math.ceil(len(rows) / batch_size)
        random = own_generator()

        def cut(move: Mover) -> Iterator[Rows]:
            for _ in range(epochs if per_epoch else 0):
                order = move.passing(torch.randperm(len(rows), generator=random))
                yield from map(move(rows).take, order.tensor_split(per_epoch))

        return cls._of(per_epoch * epochs, cut, epochs)

    @classmethod
    def balanced(cls, rows: Rows, by: Tensor, batch_size: int, count: int) -> "Batches":
        """`count` batches with equal rows for each value of `by`, drawn with replacement."""
        by = by.cpu()
        order = by.argsort(stable=True)
        sizes = by.unique(return_counts=True)[1]
        starts = sizes.cumsum(0) - sizes
        # In order of first appearance, so that renaming the groups changes no batch.
        appearance = order[starts].argsort().unsqueeze(1)
        sizes, starts = sizes[appearance], starts[appearance]
        per_value = max(2, batch_size // max(1, len(sizes)))
        random = own_generator()

        def cut(move: Mover) -> Iterator[Rows]:
            for done in range(0, count if len(rows) else 0, _DRAWN_AT_ONCE):
                shape = min(_DRAWN_AT_ONCE, count - done), len(sizes), per_value
                draws = torch.randint(2**62, shape, generator=random)
                positions = move.passing(order.take(starts + draws % sizes).flatten(1))
                yield from map(move(rows).take, positions)

        return cls._of(count if len(rows) else 0, cut)

    @classmethod
    def zip(cls, *sources: "Batches") -> "Batches":
        """Tuples of one batch from each source, until the shortest ends. It sets the epochs too."""
        count = min(map(len, sources))
        epochs = max(epochs_of(source) for source in sources if len(source) == count)

        def cut(move: Mover) -> Iterator[tuple[Any, ...]]:
            return zip(*(cut_with(move, source) for source in sources), strict=False)

        return cls._of(count, cut, epochs)

    def map(self, function: Callable[[Any], Any]) -> "Batches":
        """`function` of each batch. It gets those that are drawn from `Rows` on the device."""
        return Batches._of(len(self), lambda move: map(function, cut_with(move, self)), self.epochs)


def epochs_of(batches: Iterable[Any]) -> int:
    """A list or a DataLoader is one epoch."""
    return batches.epochs if isinstance(batches, Batches) else 1


def cut_with(mover: Mover, batches: Iterable[Any]) -> Iterator[Any]:
    """The same batches. Those drawn from `Rows` are cut on the device, where the rows go once."""
    return batches._cut(mover) if isinstance(batches, Batches) and batches._cut else iter(batches)
