"""One figure, with its standard error, from the seeds of one setting."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from lifelong_fair.metrics import regression
from lifelong_fair.metrics.figures import Counts, Floats, PairGaps, fair_accuracy, share, summarise

# Test rows over all other rows: Nadeau and Bengio's term for re-splitting one dataset.
_TEST_TO_TRAIN = 3 / 7


@dataclass(frozen=True)
class Estimate:
    """A pooled figure. Either part is None where it is undefined."""

    value: float | None
    standard_error: float | None
    degrees_of_freedom: float = 0

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """At 95%, by Student's t. One seed gives none."""
        if self.value is None or self.standard_error is None:
            return None, None
        half = float(stdtrit(self.degrees_of_freedom, 0.975)) * self.standard_error
        return self.value - half, self.value + half


Figures = Mapping[str, float]
Pooled = Callable[[Sequence[int]], dict[str, float]]
"""Gives the figures of the seeds at some positions."""


def pool_counts(
    counts: Sequence[Counts], budget: float, others: Sequence[Figures] = ()
) -> dict[str, Estimate]:
    """Pool seeds' counts, and average any `others`: per-seed figures that counts cannot give."""
    return jackknife(pooled_counts(counts, budget, others), len(counts))


def pooled_counts(
    counts: Sequence[Counts], budget: float, others: Sequence[Figures] = ()
) -> Pooled:
    """The signed squared gap and the balanced accuracy are averaged, then clipped and scored.

    A mean of per-seed scores is biased by up to 0.03.
    """
    figures = [summarise(one, budget) for one in counts]
    gaps = [PairGaps.from_counts(one) for one in counts]

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        means = _means(others, kept) | _means(figures, kept)
        squared = _mean([gaps[k].squared for k in kept])
        noise = _mean([gaps[k].noise for k in kept])
        gap = PairGaps(gaps[0].pairs, squared, noise).corrected_gap(budget)
        score = fair_accuracy(means["balanced_accuracy"], gap, budget)
        return means | {"dp_gap_corrected": gap, "fair_accuracy": score}

    return pooled


def pooled_sums(sums: Sequence[Floats], others: Sequence[Figures] = ()) -> Pooled:
    """`pooled_counts` for a numeric label."""
    figures = [regression.summarise(one) for one in sums]
    gaps = [regression.squared_gaps(one) for one in sums]

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        gap = regression.corrected_gap(_mean([gaps[k] for k in kept]))
        return _means(others, kept) | _means(figures, kept) | {"mean_gap_corrected": gap}

    return pooled


def jackknife(pooled: Pooled, seeds: int) -> dict[str, Estimate]:
    """Each figure over all seeds, with a standard error from leaving out one at a time."""
    everyone = list(range(seeds))
    left_out = [pooled([k for k in everyone if k != out]) for out in everyone] if seeds > 1 else []
    inflation = math.sqrt((seeds - 1) * (1 + seeds * _TEST_TO_TRAIN))
    estimates = {}
    for name, value in pooled(everyone).items():
        error = float(np.std([one[name] for one in left_out])) * inflation if left_out else np.nan
        defined, spread = (None if math.isnan(v) else v for v in (value, error))
        estimates[name] = Estimate(defined, spread, seeds - 1)
    return estimates


def mean_of_independent(estimates: Sequence[Estimate]) -> Estimate:
    """As over benchmarks. The degrees of freedom are Welch and Satterthwaite's."""
    parts = [(one.value, one.standard_error, one.degrees_of_freedom) for one in estimates]
    values, errors, freedom = np.array(parts, dtype=float).T
    if np.isnan(values).any() or np.isnan(errors).any():
        return Estimate(None if np.isnan(values).any() else float(values.mean()), None)
    variance = float((errors**2).sum())
    degrees = variance**2 / (errors**4 / freedom).sum() if variance > 1e-30 else freedom.sum()
    return Estimate(float(values.mean()), math.sqrt(variance) / len(values), float(degrees))


def _means(figures: Sequence[Figures], kept: Sequence[int]) -> dict[str, float]:
    names = figures[0] if figures else ()
    return {name: float(_mean([figures[k][name] for k in kept])) for name in names}


def _mean(values: Sequence[float] | Sequence[Floats]) -> Floats:
    """The mean over the seeds where a figure is defined."""
    stacked = np.asarray(values, dtype=float)
    return share(np.nansum(stacked, axis=0), (~np.isnan(stacked)).sum(axis=0))
