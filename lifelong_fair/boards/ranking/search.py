"""A strategy's settings: which is chosen, on validation counts alone, and their frontier."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from lifelong_fair.metrics import frontier_area
from lifelong_fair.metrics.figures import (
    Counts,
    chance,
    fair_accuracy,
    labelled_rows,
    near_constant,
    task_rows,
)
from lifelong_fair.metrics.frontier_area import Measurements, Point
from lifelong_fair.metrics.objective import Objective

BySetting = Mapping[int, Counts]
"""One seed's counts, by the setting's position among the candidates."""


def select(validation: Sequence[BySetting], objective: Objective) -> tuple[int, bool]:
    """The key of the best pooled ``fair_accuracy``, or else the first; and whether any had one."""
    keys = working(validation) or list(validation[0])
    counts, budget = [[seed[key] for key in keys] for seed in validation], objective.budget
    gaps, accuracies = np.transpose(Measurements.of(counts, objective.criterion).points(budget))
    by_chance = _chances(validation, objective).mean()
    scores = np.nan_to_num(fair_accuracy(accuracies, gaps, budget, by_chance), nan=-1)
    return keys[int(scores.argmax())], bool(len(keys) == 1 or scores.max() >= 0)


def _chances(counts: Sequence[BySetting], objective: Objective) -> np.ndarray:
    """By seed. They depend on the labels alone, so any setting's counts will do."""
    return chance(np.array([next(iter(seed.values())) for seed in counts]), objective.criterion)


def working(counts: Sequence[BySetting]) -> list[int]:
    """The settings that have not collapsed on most seeds."""
    return [k for k in counts[0] if 2 * sum(has_collapsed(s[k]) for s in counts) <= len(counts)]


def has_collapsed(counts: Counts) -> bool:
    """Near-constant on most unlabelled tasks, where no accuracy could show what that costs."""
    unlabelled = (labelled_rows(counts) == 0) & (task_rows(counts) > 0)
    return bool(unlabelled.any() and 2 * near_constant(counts)[unlabelled].sum() > unlabelled.sum())


class Search:
    """From each seed's finished runs. A setting is known by its position among the candidates.

    Attributes
    ----------
    complete
        The settings that finished on every seed. The seeds that survived could flatter another.
    counted
        Those of them that make the frontier. One that collapses where test rows have no labels
        would get a small gap for nothing.
    """

    def __init__(
        self, validation: Sequence[BySetting], test: Sequence[BySetting], objective: Objective
    ) -> None:
        self.complete = [at for first in test[:1] for at in first if all(at in s for s in test)]
        self._validation, self._test = (
            [{at: seed[at] for at in self.complete} for seed in part] for part in (validation, test)
        )
        self.counted = working(self._test) if self.complete else []
        self._objective, self._budget = objective, objective.budget
        self._chances = _chances(test, objective) if test else np.full(1, np.nan)

    @cached_property
    def _measured(self) -> Measurements:
        counts = [[seed[at] for at in self.counted] for seed in self._test]
        return Measurements.of(counts, self._objective.criterion)

    def points_on(self, seeds: Sequence[int] | None) -> list[Point]:
        """Of the counted settings, on the test rows of the seeds at these positions."""
        return self._measured.points(self._budget, seeds) if self.counted else []

    def chance(self, seeds: Sequence[int] | None = None) -> float:
        """What a constant gets on those rows."""
        return float(self._chances[slice(None) if seeds is None else list(seeds)].mean())

    def area(self, seeds: Sequence[int] | None = None) -> float:
        points = self._or_constant(self.points_on(seeds))
        return frontier_area.frontier_area(points, self._budget, self.chance(seeds))

    def _or_constant(self, points: list[Point]) -> list[Point]:
        """If every setting has collapsed, the constant, which any frontier has, is all there is."""
        return [(0.0, 0.0)] if self.complete and not points else points

    @cached_property
    def points(self) -> dict[int, Point]:
        return dict(zip(self.counted, self.points_on(None), strict=True))

    @cached_property
    def corners(self) -> list[Point]:
        return frontier_area.frontier(self._or_constant(list(self.points.values())), self.chance())

    @cached_property
    def to_deploy(self) -> int | None:
        """The best on the validation rows of all seeds together."""
        best, is_known = select(self._validation, self._objective) if self.complete else (0, False)
        return best if is_known else None
