"""A strategy's settings: which is chosen, on validation counts alone, and their frontier."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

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


class Runs:
    """One part's counts, of all seeds and settings, measured at once. Seeds go by position."""

    def __init__(self, counts: Sequence[BySetting], objective: Objective) -> None:
        self._budget = objective.budget
        first = np.array([next(iter(seed.values())) for seed in counts])
        # They depend on the labels alone, so any setting's counts will do.
        self.chances = chance(first, objective.criterion)
        # A run that did not finish has no rows.
        settings, blank = range(1 + max(map(max, counts))), 0 * first[0]
        runs = np.array([[seed.get(at, blank) for at in settings] for seed in counts])
        self._collapsed = have_collapsed(runs)
        self._measured = Measurements.of(runs, objective.criterion)

    def working(self, seeds: Sequence[int], settings: Sequence[int]) -> list[int]:
        """The settings that have not collapsed on most seeds."""
        collapsed = self._collapsed[list(seeds)].sum(axis=0)
        return [at for at in settings if 2 * collapsed[at] <= len(seeds)]

    def points(self, seeds: Sequence[int] | None, settings: Sequence[int]) -> list[Point]:
        every = self._measured.points(self._budget, seeds)
        return [every[at] for at in settings]

    def select(self, seeds: Sequence[int], settings: Sequence[int]) -> tuple[int, bool]:
        """The best by pooled ``fair_accuracy``, or else the first; and whether any had one."""
        keys = self.working(seeds, settings) or settings
        gaps, accuracies = np.transpose(self.points(seeds, keys))
        scores = fair_accuracy(accuracies, gaps, self._budget, self.chances[list(seeds)].mean())
        scores[np.isnan(scores)] = -1
        return keys[int(scores.argmax())], bool(len(keys) == 1 or scores.max() >= 0)


def have_collapsed(counts: Counts) -> NDArray[np.bool_]:
    """Near-constant on most unlabelled tasks, where no accuracy could show what that costs."""
    unlabelled = (labelled_rows(counts) == 0) & (task_rows(counts) > 0)
    constant = near_constant(counts) & unlabelled
    return np.asarray(2 * constant.sum(axis=-1) > unlabelled.sum(axis=-1))


class Search:
    """From each seed's finished runs. A setting is known by its position among the candidates.

    Attributes
    ----------
    choices
        For each seed, the setting that its validation rows choose, and whether they could.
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
        self.choices: list[tuple[int, bool]] = []
        self.counted: list[int] = []
        self._seeds, self._budget = range(len(test)), objective.budget
        self._chances = np.full(1, np.nan)
        if test:
            self._validation, self._test = Runs(validation, objective), Runs(test, objective)
            self.choices = [self._validation.select([at], [*validation[at]]) for at in self._seeds]
            self.counted = self._test.working(self._seeds, self.complete)
            self._chances = self._test.chances

    def points_on(self, seeds: Sequence[int] | None) -> list[Point]:
        """Of the counted settings, on the test rows of the seeds at these positions."""
        return self._test.points(seeds, self.counted) if self.counted else []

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
        if not self.complete:
            return None
        best, is_known = self._validation.select(self._seeds, self.complete)
        return best if is_known else None
