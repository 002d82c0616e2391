"""The gaps that a run is scored by, in torch, on rows whose labels may be only probable."""

import torch
from torch import Tensor

from lifelong_fair import Rows

from .goal import MIN_GROUP_ROWS


class GapMeter:
    """Measures decisions on fixed rows. Gaps have an axis for pairs of groups, sets and classes.

    Parameters
    ----------
    sets : (rows, sets)
        The probability that a row is in each set of rows that the criterion compares among.
    sizes : (tasks, groups)
        How many rows each group of each task has had. `rows` may be fewer.
    effective : (tasks, groups)
        The sizes of random samples that are as noisy as `rows`.
    """

    def __init__(self, rows: Rows, sets: Tensor, sizes: Tensor, effective: Tensor) -> None:
        self._cell, self._shape = rows.task * sizes.shape[1] + rows.group, sizes.shape
        counts, mass, squares = map(self._sums, (torch.ones_like(sets), sets, sets.square()))
        shares = mass / counts.clamp(min=1)
        self.sizes = sizes.unsqueeze(2) * shares
        self.counted = (counts >= MIN_GROUP_ROWS) & (self.sizes >= MIN_GROUP_ROWS)
        self._weights = (sets / mass.flatten(0, 1)[self._cell].clamp(min=1e-9)).unsqueeze(2)
        self._noise = squares * counts / (mass.square() * effective.unsqueeze(2)).clamp(min=1e-9)
        present = self.counted.any(2).any(0).nonzero().squeeze(1)
        self._a, self._b = present[torch.triu_indices(len(present), len(present), 1)]
        both = self.counted[:, self._a] & self.counted[:, self._b]
        tasks = both * self.sizes.sum(1, keepdim=True)
        self._tasks = (tasks / tasks.sum(0).clamp(min=1e-9)).unsqueeze(3)

    def _sums(self, values: Tensor) -> Tensor:
        empty = values.new_zeros(self._shape.numel(), *values.shape[1:])
        return empty.index_add(0, self._cell, values).view(*self._shape, *values.shape[1:])

    def _rates(self, decisions: Tensor) -> Tensor:
        return self._sums(self._weights * decisions.view(len(decisions), 1, -1))

    def squared(self, decisions: Tensor) -> Tensor:
        """`decisions` run from 0 to 1, with a column for each class unless the label is binary."""
        rates = self._rates(decisions)
        return (self._tasks * (rates[:, self._a] - rates[:, self._b]).square()).sum(0)

    def variance(self, decisions: Tensor) -> Tensor:
        """What sampling adds to `squared`."""
        shares = (self.sizes / self.sizes.sum(1, keepdim=True).clamp(min=1e-9)).unsqueeze(3)
        overall = (shares * self._rates(decisions)).sum(1, keepdim=True)
        noise = (overall * (1 - overall)).clamp(min=0) * self._noise.unsqueeze(3)
        return (self._tasks * (noise[:, self._a] + noise[:, self._b])).sum(0)
