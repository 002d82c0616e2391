"""All the settings of one strategy, pooled over seeds: its frontier, and the one to deploy."""

from collections.abc import Sequence
from functools import cached_property

from lifelong_fair.objectives.base import Objective
from lifelong_fair.objectives.frontier_area import (
    CONSTANT,
    Measurements,
    Point,
    frontier,
    frontier_area,
)
from lifelong_fair.ranking.selection import BySetting, select_over_seeds, working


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

    @cached_property
    def _measured(self) -> Measurements:
        counts = [[seed[at] for at in self.counted] for seed in self._test]
        return Measurements.of(counts, self._objective.criterion)

    def points_on(self, seeds: Sequence[int] | None) -> list[Point]:
        """Of the counted settings, on the test rows of the seeds at these positions."""
        return self._measured.points(self._budget, seeds) if self.counted else []

    def area(self, seeds: Sequence[int] | None = None) -> float:
        return frontier_area(self._or_constant(self.points_on(seeds)), self._budget)

    def _or_constant(self, points: list[Point]) -> list[Point]:
        """If every setting has collapsed, the constant is all that the frontier has."""
        return [CONSTANT] if self.complete and not points else points

    @cached_property
    def points(self) -> dict[int, Point]:
        return dict(zip(self.counted, self.points_on(None), strict=True))

    @property
    def corners(self) -> list[Point]:
        return frontier(self._or_constant(list(self.points.values())))

    @cached_property
    def to_deploy(self) -> int | None:
        """The best on the validation rows of all seeds together."""
        return select_over_seeds(self._validation, self._objective) if self.complete else None
