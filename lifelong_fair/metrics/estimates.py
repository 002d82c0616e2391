"""A figure over seeds, with its standard error and 95% interval."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from lifelong_fair.metrics.intervals import Ends, score_interval

SCORE, SQUARED_GAP = "fair_accuracy", "squared_gap"
# Test rows over all other rows: Nadeau and Bengio's term for re-splitting one dataset.
_TEST_TO_TRAIN = 3 / 7
Pooled = Callable[[Sequence[int]], dict[str, float]]
"""Gives the figures of the seeds at some positions."""


@dataclass(frozen=True)
class Estimate:
    """A pooled figure. A part is None where it is undefined; one seed gives only a value."""

    value: float | None
    standard_error: float | None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, *parts: float) -> "Estimate":
        return cls(*(None if math.isnan(part) else float(part) for part in parts))

    @property
    def ends(self) -> Ends:
        """The value, low and high, with NaN for undefined."""
        value, low, high = np.array([self.value, self.low, self.high], dtype=float)
        return value, low, high


def jackknife(pooled: Pooled, seeds: int, budget: float = math.nan) -> dict[str, Estimate]:
    """Each figure over all seeds, with a standard error from leaving out one at a time."""
    left_out, estimates = _left_out(pooled, seeds), {}
    for name, value in pooled(range(seeds)).items():
        error = _error([one[name] for one in left_out])
        half = stdtrit(seeds - 1, 0.975) * error
        estimates[name] = Estimate.of(value, error, value - half, value + half)
    if squared := estimates.pop(SQUARED_GAP, None):
        estimates |= _through_the_kinks(estimates, squared, budget)
    return estimates


def _through_the_kinks(
    estimates: Mapping[str, Estimate], squared: Estimate, budget: float
) -> dict[str, Estimate]:
    """The gap is clipped at 0 and the score bends at the budget, which misleads a jackknife.

    So their intervals are carried over from those of the squared gap and the accuracy.
    """
    value, low, high = np.sqrt(np.maximum(squared.ends, 0))
    ends = {"dp_gap_corrected": (low, high)}
    ends[SCORE] = score_interval(estimates["balanced_accuracy"].ends, (value, low, high), budget)
    bounds = {name: Estimate.of(0, 0, *pair) for name, pair in ends.items()}
    return {name: replace(estimates[name], low=b.low, high=b.high) for name, b in bounds.items()}


def paired_difference(one: Pooled, other: Pooled, seeds: int, budget: float) -> Estimate:
    """Of two scores on the same seeds, from their own intervals and their correlation (MOVER).

    Far inside the budget this is the paired t interval. Near it the correlation cancels too much,
    so it may narrow the interval only as far as the paired t does.
    """
    (a, a_low, a_high), (b, b_low, b_high) = (
        jackknife(pooled, seeds, budget)[SCORE].ends for pooled in (one, other)
    )
    x, y = (np.array([f[SCORE] for f in _left_out(pooled, seeds)]) for pooled in (one, other))
    spread = _error(x) * _error(y)
    correlation = (_error(x) ** 2 + _error(y) ** 2 - _error(x - y) ** 2) / (2 * spread or math.inf)

    first, second = np.array([a - a_low, a_high - a]), np.array([b_high - b, b - b_low])
    squares, paired_t = first**2 + second**2, stdtrit(seeds - 1, 0.975) * _error(x - y)
    correlated = squares - 2 * correlation * first * second
    below, above = np.sqrt(np.maximum(correlated, np.minimum(squares, paired_t**2)))
    return Estimate.of(a - b, _error(x - y), a - b - below, a - b + above)


def mean_of_independent(estimates: Sequence[Estimate]) -> Estimate:
    """As over benchmarks. Distances add in squares, which errs on the wide side."""
    values, lows, highs = np.array([one.ends for one in estimates]).T
    errors = np.array([one.standard_error for one in estimates], dtype=float)
    error, below, above = np.linalg.norm([errors, values - lows, highs - values], axis=1) / len(
        values
    )
    return Estimate.of(values.mean(), error, values.mean() - below, values.mean() + above)


def _left_out(pooled: Pooled, seeds: int) -> list[dict[str, float]]:
    return [pooled([k for k in range(seeds) if k != out]) for out in range(seeds) if seeds > 1]


def _error(left_out: Sequence[float] | np.ndarray) -> float:
    if not (seeds := len(left_out)):
        return math.nan
    return float(np.std(left_out)) * math.sqrt((seeds - 1) * (1 + seeds * _TEST_TO_TRAIN))
