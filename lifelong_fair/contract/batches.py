"""Batches cut from whole tensors, 40 to 130 times cheaper than loading row by row."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from lifelong_fair.contract.rows import Rows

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
    """

    def __init__(self, count: int, generate: Callable[[], Iterator[Any]]) -> None:
        self._count = count
        self._generate = generate

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return self._generate()

    @classmethod
    def shuffled(cls, rows: Rows, batch_size: int, epochs: int = 1) -> "Batches":
        """Every row once per epoch, in batches of near-equal size up to `batch_size`."""
        per_epoch = math.ceil(len(rows) / batch_size)
        random = _own_generator()

        def generate() -> Iterator[Rows]:
            for _ in range(epochs if per_epoch else 0):
                for index in torch.randperm(len(rows), generator=random).tensor_split(per_epoch):
                    yield rows.take(index)

        return cls(per_epoch * epochs, generate)

    @classmethod
    def balanced(cls, rows: Rows, by: Tensor, batch_size: int, count: int) -> "Batches":
        """`count` batches with equal rows for each value of `by`, drawn with replacement."""
        order = by.argsort(stable=True)
        sizes = by.unique(return_counts=True)[1]
        starts = sizes.cumsum(0) - sizes
        # In order of first appearance, so that renaming the groups changes no batch.
        appearance = order[starts].argsort().unsqueeze(1)
        sizes, starts = sizes[appearance], starts[appearance]
        per_value = max(2, batch_size // max(1, len(sizes)))
        random = _own_generator()

        def generate() -> Iterator[Rows]:
            for done in range(0, count if len(rows) else 0, _DRAWN_AT_ONCE):
                shape = min(_DRAWN_AT_ONCE, count - done), len(sizes), per_value
                draws = torch.randint(2**62, shape, generator=random)
                yield from map(rows.take, order.take(starts + draws % sizes).flatten(1))

        return cls(count if len(rows) else 0, generate)

    @classmethod
    def zip(cls, *sources: "Batches") -> "Batches":
        """Tuples of one batch from each source, until the shortest ends."""
        return cls(min(map(len, sources)), lambda: zip(*sources, strict=False))


def _own_generator() -> torch.Generator:
    # Dropout on unequal shards moves the global generator differently in each process.
    return torch.Generator().manual_seed(int(torch.randint(2**62, ())))
