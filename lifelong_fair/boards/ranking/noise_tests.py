"""Which differences between strategies are more than noise."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lifelong_fair.boards.ranking.row import UNDEFINED, BoardRow, Seeds
from lifelong_fair.metrics.intervals import (
    LEVEL,
    SCORE,
    Estimate,
    Jackknifed,
    holm,
    score_difference,
)

BETTER, WORSE, NOISE, UNTESTED = "better", "worse", "noise", "untested"


def shared_seeds(one: BoardRow, other: BoardRow) -> Seeds:
    """Differences are paired over these, since a seed fixes the split."""
    return tuple(sorted(one.records.keys() & other.records.keys()))


def difference(one: BoardRow, other: BoardRow, name: str = SCORE) -> Estimate:
    """Of one of the figures that bend, with an interval for a new sample of the population."""
    if not (seeds := shared_seeds(one, other)):
        return UNDEFINED
    return score_difference(one.score_on(seeds, name), other.score_on(seeds, name))


def verdict(estimate: Estimate) -> str:
    """By the 95% interval of a difference. One shared seed gives none."""
    low, high = estimate.low, estimate.high
    if low is None or high is None:
        return UNTESTED
    return BETTER if low > 0 else WORSE if high < 0 else NOISE


def jackknifed_difference(
    ones: Sequence[BoardRow], others: Sequence[BoardRow], metric: str
) -> Jackknifed:
    """The mean over boards, each with a row in `ones` and in `others`."""
    parts = []
    for one, other in zip(ones, others, strict=True):
        if not (seeds := shared_seeds(one, other)):
            return Jackknifed()
        paired = one.replicates_on(seeds, metric) - other.replicates_on(seeds, metric)
        parts.append(Jackknifed.of(paired))
    return Jackknifed.mean_of(parts)


@dataclass(frozen=True)
class Tested:
    """A difference, and its p-value after allowing for the `family` of pairs that it is one of."""

    difference: Jackknifed = field(default_factory=Jackknifed)
    p_holm: float = math.nan
    family: int = 0

    def __neg__(self) -> "Tested":
        return Tested(-self.difference, self.p_holm, self.family)

    @property
    def verdict(self) -> str:
        """For a figure of which more is better."""
        if math.isnan(self.p_holm):
            return UNTESTED
        return NOISE if self.p_holm >= LEVEL else BETTER if self.difference.value > 0 else WORSE

    @property
    def evidence(self) -> str:
        return f"p {p_text(self.difference.p)}, after Holm {p_text(self.p_holm)}"


def p_text(p: float) -> str:
    """Never rounded up to the level from under it, where it would contradict its verdict."""
    if math.isnan(p):
        return ""
    return "<0.001" if p < 0.001 else f"{min(p, LEVEL - 0.001) if p < LEVEL else p:.3f}"


def tested_together(pairs: Iterable[Sequence[Sequence[BoardRow]]], metric: str) -> list[Tested]:
    """Each pair's `jackknifed_difference`, allowing for all of them."""
    differences = [jackknifed_difference(ones, others, metric) for ones, others in pairs]
    adjusted = holm([one.p for one in differences])
    family = sum(not math.isnan(p) for p in adjusted)
    return [Tested(one, p, family) for one, p in zip(differences, adjusted, strict=True)]
