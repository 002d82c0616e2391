"""``frontier_area``: the accuracy that a strategy's settings deliver over a band of budgets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lifelong_fair.metrics import figures
from lifelong_fair.metrics.criteria import PARITY, Criterion
from lifelong_fair.metrics.figures import COIN_TOSS, Counts, Floats, Kept, PairGaps, mean_over_seeds

AREA = "frontier_area"
BAND = np.linspace(0.5, 2, 16)
"""The gaps that the area is averaged over, in budgets."""
Point = tuple[float, float]
"""A corrected gap and a balanced accuracy."""


@dataclass(frozen=True)
class Measurements:
    """What pooling needs of each run. The axes are seed, setting and then any pair of groups."""

    accuracy: Floats
    gaps: PairGaps

    @classmethod
    def of(
        cls, counts: Counts | Sequence[Sequence[Counts]], criterion: Criterion = PARITY
    ) -> "Measurements":
        """`counts` are by seed, and then by setting."""
        runs = np.asarray(counts)
        weights = figures.weights_of(runs, "accuracy", criterion)
        accuracy = figures.means_over_tasks(figures.balanced_accuracies(runs), weights)
        return cls(accuracy, PairGaps.from_counts(runs, criterion))

    def pooled(self, budget: float, seeds: Kept | None = None) -> tuple[Floats, Floats]:
        """Each setting's gap and accuracy, over the seeds at these positions, or over all."""
        kept = slice(None) if seeds is None else np.array(seeds)
        return self.gaps.pooled(kept).corrected_gaps(budget), mean_over_seeds(self.accuracy[kept])

    def points(self, budget: float, seeds: Sequence[int] | None = None) -> list[Point]:
        gaps, accuracies = self.pooled(budget, seeds)
        return list(zip(gaps.tolist(), accuracies.tolist(), strict=True))


def frontier(points: Sequence[Point], chance: float = COIN_TOSS) -> list[Point]:
    """The corners of the upper concave hull of `points` and the constant's, while it rises.

    Answering each row with one of two models, at random, delivers the line between their points.
    So the hull is the most accuracy that can be had at each gap. Without a defined point, there
    is none.
    """
    defined = [(gap, accuracy) for gap, accuracy in points if not np.isnan(gap + accuracy)]
    corners: list[Point] = []
    for point in sorted([(0.0, chance), *defined], key=lambda point: (point[0], -point[1])):
        if corners and point[1] <= corners[-1][1]:
            continue
        while len(corners) > 1 and not _is_above(corners[-1], corners[-2], point):
            corners.pop()
        corners.append(point)
    return corners if defined else []


def _is_above(point: Point, start: Point, end: Point) -> bool:
    """Of the line from `start` to `end`."""
    rise, run = end[1] - start[1], end[0] - start[0]
    return (point[1] - start[1]) * run > rise * (point[0] - start[0])


def heights(corners: Sequence[Point], gaps: Floats) -> Floats:
    """Along the line through `corners`, which stays level after the last."""
    if not corners:
        return np.full(len(gaps), np.nan)
    across, up = np.transpose(corners)
    return np.asarray(np.interp(gaps, across, up))


def frontier_area(points: Sequence[Point], budget: float, chance: float = COIN_TOSS) -> float:
    return float(heights(frontier(points, chance), budget * BAND).mean())
