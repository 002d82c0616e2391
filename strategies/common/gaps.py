"""The gaps that a run is scored by, measured in torch, and how much of them a strategy leaves."""

import math

import torch
from torch import Tensor

from lifelong_fair import Rows

# Fewer rows than this say too little about a group's rate to correct it.
MIN_GROUP_ROWS = 5
BUDGET_SHARE = 0.6
BUDGET_SHARES = (0.4, 0.9, 1.4, 2.0)
"""Settings whose gaps span the band that a frontier area is measured over."""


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
    recalls
        As `Criterion.compares_recalls`: each set is a class, and only that class's rate counts.
    """

    def __init__(
        self, rows: Rows, sets: Tensor, sizes: Tensor, effective: Tensor, recalls: bool = False
    ) -> None:
        self.recalls = recalls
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
        by_set = decisions.unsqueeze(2) if self.recalls else decisions.view(len(decisions), 1, -1)
        return self._sums(self._weights * by_set)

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

    def judged(self, squares: Tensor) -> Tensor:
        """The squares that a budget applies to. Of recalls, that is each pair's mean gap."""
        if not self.recalls:
            return squares
        classes = self._tasks.any(0).sum(1, keepdim=True).clamp(min=1)
        return (squares.sqrt().sum(1, keepdim=True) / classes).square()

    def aims(self, squared: Tensor, variance: Tensor, aim: float) -> Tensor | float:
        """For each gap. Those of recalls shrink in proportion, until their mean is `aim`."""
        if not self.recalls:
            return aim
        real = (squared - variance).clamp(min=1e-9)
        return aim * (real / self.judged(real)).sqrt()


def allowed_gaps(
    squared: Tensor, variance: Tensor, aim: Tensor | float, weight: float = 1.0
) -> Tensor:
    """The gaps to leave on the rows at hand, for a gap of `aim` on new ones.

    `squared` are their squares before any correction, and `variance` their sampling variance.
    A correction that leaves the share r of a measured gap also corrects its noise, so the square
    on new rows is r^2 squared + (1 - 2 r) variance. This takes the largest r that meets the aim
    or, if none does, the one that comes nearest. `weight` is the share of that step to take.
    """
    slack = (variance.square() + squared * (aim**2 - variance)).clamp(min=0).sqrt()
    before = squared.sqrt()
    allowed = (variance + slack) / before.clamp(min=1e-9)
    # One that needs no closing may grow, as far as its noise and the aim allow.
    free = torch.maximum(before, (variance + aim**2).sqrt())
    return torch.where(allowed < before, torch.lerp(before, allowed, weight), free)


def remaining_share(rates: Tensor, sizes: Tensor, tolerance: float, weight: float) -> float:
    """The share of a task's gap to leave, given its groups' uncorrected rates and sizes."""
    gap, overall = float(rates.max() - rates.min()), float(rates @ sizes / sizes.sum())
    variance = overall * (1 - overall) * float((1 / sizes).topk(2).values.sum())
    allowed = math.sqrt(max(0, tolerance**2 - variance))
    return 1.0 if gap <= allowed else 1 - weight * (1 - allowed / gap)


def correctable_groups(rows: Rows) -> list[int]:
    """The groups with enough rows in a task; none, unless there are two."""
    groups: list[int] = (rows.group.bincount() >= MIN_GROUP_ROWS).nonzero().squeeze(1).tolist()
    return groups if len(groups) > 1 else []
