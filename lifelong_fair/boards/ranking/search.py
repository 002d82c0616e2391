"""A strategy's settings: which is chosen, on validation counts alone, and their frontier."""

from collections.abc import Iterable, Mapping, Sequence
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
        self.measured = Measurements.of(runs, objective.criterion)

    def working(self, seeds: Counts, settings: Sequence[int]) -> list[int]:
        """The settings that have not collapsed on most seeds."""
        collapsed = self._collapsed[seeds].sum(axis=0)
        return [at for at in settings if 2 * collapsed[at] <= len(seeds)]

    def select(self, seeds: Counts, offered: Iterable[Sequence[int]]) -> list[tuple[int, bool]]:
        """For each column of `seeds`, the best of the settings `offered` by ``fair_accuracy``.

        If none has one it is the first, and comes with False.
        """
        gaps, accuracies = self.measured.pooled(self._budget, seeds)
        chances = self.chances[seeds].mean(axis=0)[:, None]
        scores = np.nan_to_num(fair_accuracy(accuracies, gaps, self._budget, chances), nan=-1)
        choices = []
        for own, kept, settings in zip(scores.tolist(), seeds.T, offered, strict=True):
            keys = self.working(kept, settings) or settings
            best = max(keys, key=own.__getitem__)
            choices.append((best, len(keys) == 1 or own[best] >= 0))
        return choices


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
        self._seeds, self._budget = np.arange(len(test)), objective.budget
        self._chances = np.full(1, np.nan)
        if test:
            self._validation, self._test = Runs(validation, objective), Runs(test, objective)
            self.choices = self._validation.select(self._seeds[None], map(list, validation))
            self.counted = self._test.working(self._seeds, self.complete)
            self._chances = self._test.chances

    def points_on(self, seeds: Sequence[int] | None) -> list[Point]:
        """Of the counted settings, on the test rows of the seeds at these positions."""
        points = self._test.measured.points(self._budget, seeds) if self.counted else []
        return [points[at] for at in self.counted]

    def chance(self, seeds: Sequence[int] | None = None) -> float:
        """What a constant gets on those rows."""
        return float(self._chances[slice(None) if seeds is None else list(seeds)].mean())

    def area(self, seeds: Sequence[int] | None = None) -> float:
        if not self.complete:
            return np.nan
        return self.areas(np.array(self._seeds if seeds is None else seeds)[:, None])[0]

    def areas(self, seeds: Counts) -> list[float]:
        """For each column of `seeds`."""
        gaps, accuracies = self._test.measured.pooled(self._budget, seeds)
        by_set = np.stack([gaps, accuracies], axis=-1)[:, self.counted].tolist()
        return [
            frontier_area.frontier_area(self._or_constant(points), self._budget, by_chance)
            for points, by_chance in zip(by_set, self._chances[seeds].mean(0).tolist(), strict=True)
        ]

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
        ((best, is_known),) = self._validation.select(self._seeds[:, None], [self.complete])
        return best if is_known else None
