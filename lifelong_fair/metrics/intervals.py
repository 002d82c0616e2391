"""Standard errors, 95% intervals and tests: of a figure over seeds, of a rate, and of a ratio."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from lifelong_fair.metrics.criteria import CRITERIA
from lifelong_fair.metrics.figures import (
    CHANCE,
    COIN_TOSS,
    Counts,
    Floats,
    Kept,
    mean_over_seeds,
    share,
)

SCORE = "fair_accuracy"
KINKED = (SCORE, *(criterion.corrected for criterion in CRITERIA.values()))
"""The figures that bend, so that a plain jackknife gives them too narrow an interval."""
SQUARED_GAP = ": squared gap"
"""After the name of one of those, it names the signed squared gap that the figure comes from."""
# Test rows over all other rows: Nadeau and Bengio's term for re-splitting one dataset.
_TEST_TO_TRAIN = 3 / 7
Ends = tuple[float, float, float]
"""An estimate, and the low and high ends of its interval."""
_Z = 1.959963984540054
Figures = Mapping[str, float]
Pooled = Callable[[Kept], dict[str, Any]]
"""Gives the figures of the seeds at some positions. For several sets of them, each is a list."""
LEVEL = 0.05
_BELOW_AN_AREA = 0.01
_ROUNDING = 1e-12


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

    def __neg__(self) -> "Estimate":
        value, low, high = (None if x is None else 0 - x for x in (self.value, self.high, self.low))
        return Estimate(value, self.standard_error, low, high)

    @property
    def ends(self) -> Ends:
        """The value, low and high, with NaN for undefined."""
        value, low, high = (math.nan if x is None else x for x in (self.value, self.low, self.high))
        return value, low, high


def pooled_means(by_seed: Sequence[Figures]) -> Pooled:
    names = list(by_seed[0])
    values = np.array([[seed[name] for name in names] for seed in by_seed], dtype=float)

    def pooled(kept: Kept) -> dict[str, Any]:
        return dict(zip(names, mean_over_seeds(values[np.array(kept)]).T.tolist(), strict=True))

    return pooled


def jackknife(
    pooled: Callable[[Sequence[int]], Figures], seeds: int, budget: float = math.nan
) -> dict[str, Estimate]:
    """Each figure over all seeds, with a standard error from leaving out one at a time."""
    cases = [pooled(kept) for kept in (range(seeds), *leaving_one_out(seeds))]
    return estimates_of({name: [one[name] for one in cases] for name in cases[0]}, budget)


def estimates_of(replicated: Mapping[str, Sequence[float]], budget: float) -> dict[str, Estimate]:
    """From each figure's `replicates`."""
    estimates = {}
    for name, (value, *left_out) in replicated.items():
        error = _error(left_out)
        half = _reach(len(left_out)) * error
        estimates[name] = Estimate.of(value, error, value - half, value + half)
    # A gap is clipped at 0 and the score bends at the budget, so their intervals are carried
    # over from those of the squared gap and the accuracy.
    for name in [key.removesuffix(SQUARED_GAP) for key in estimates if key.endswith(SQUARED_GAP)]:
        gap, low, high = np.sqrt(np.maximum(estimates.pop(name + SQUARED_GAP).ends, 0))
        if name == SCORE:
            accuracy = estimates["balanced_accuracy"].ends
            chance = estimates[CHANCE].ends[0] if CHANCE in estimates else COIN_TOSS
            low, high = score_interval(accuracy, (gap, low, high), budget, chance)
        ends = Estimate.of(0, 0, low, high)
        estimates[name] = replace(estimates[name], low=ends.low, high=ends.high)
    return estimates


@dataclass(frozen=True)
class Score:
    """One of `KINKED`: its value and interval, and its value with each seed left out."""

    ends: Ends
    left_out: np.ndarray

    @classmethod
    def of(cls, pooled: Pooled, seeds: int, budget: float, name: str = SCORE) -> "Score":
        left_out = np.array([pooled(kept)[name] for kept in leaving_one_out(seeds)])
        return cls(jackknife(pooled, seeds, budget)[name].ends, left_out)


def score_difference(one: Score, other: Score) -> Estimate:
    """Of two scores on the same seeds, from their own intervals and their correlation (MOVER).

    Far inside the budget this is the paired t interval. Near it the correlation cancels too much,
    so it may narrow the interval only as far as the paired t does.
    """
    (a, a_low, a_high), (b, b_low, b_high) = one.ends, other.ends
    x, y, paired = (
        _error(v.tolist()) for v in (one.left_out, other.left_out, one.left_out - other.left_out)
    )
    correlation = (x**2 + y**2 - paired**2) / (2 * x * y or math.inf)

    first, second = np.array([a - a_low, a_high - a]), np.array([b_high - b, b - b_low])
    squares, paired_t = first**2 + second**2, _reach(len(one.left_out)) * paired
    correlated = squares - 2 * correlation * first * second
    below, above = np.sqrt(np.maximum(correlated, np.minimum(squares, paired_t**2)))
    return Estimate.of(a - b, paired, a - b - below, a - b + above)


def mean_of_independent(estimates: Sequence[Estimate]) -> Estimate:
    """As over benchmarks. Distances add in squares, which errs on the wide side."""
    values, lows, highs = zip(*(one.ends for one in estimates), strict=True)
    errors = (math.nan if one.standard_error is None else one.standard_error for one in estimates)
    count = len(estimates)
    mean, error = sum(values) / count, math.hypot(*errors) / count
    below, above = (math.dist(values, ends) / count for ends in (lows, highs))
    return Estimate.of(mean, error, mean - below, mean + above)


def leaving_one_out(seeds: int) -> list[list[int]]:
    """The positions that are left when each is taken out. One seed gives none."""
    return [[k for k in range(seeds) if k != out] for out in range(seeds) if seeds > 1]


@cache
def _reach(seeds: int) -> float:
    """Of a 95% interval, in standard errors."""
    return float(stdtrit(seeds - 1, 0.975))


def _error(left_out: Sequence[float]) -> float:
    if not (seeds := len(left_out)):
        return math.nan
    # In plain Python, which is the quicker for a few numbers.
    spread = math.dist(left_out, [math.fsum(left_out) / seeds] * seeds) / math.sqrt(seeds)
    return spread * math.sqrt((seeds - 1) * (1 + seeds * _TEST_TO_TRAIN))


def wilson_interval(hits: Counts, rows: Counts) -> tuple[Floats, Floats]:
    """Wilson's score interval, which stays sensible at rates of 0 and 1."""
    rate = share(hits, rows)
    centre = (hits + _Z**2 / 2) / (rows + _Z**2)
    half = _Z * np.sqrt(rows * rate * (1 - rate) + _Z**2 / 4) / (rows + _Z**2)
    return np.where(rate == 0, 0, centre - half), np.where(rate == 1, 1, centre + half)


def least_difference(hits: Counts, rows: Counts) -> Floats:
    """Along the last axis, the largest gap between two rates that is beyond chance.

    It is the low end of Newcombe's interval, which is recovered from the two Wilson intervals.
    """
    rate, (low, high) = share(hits, rows), wilson_interval(hits, rows)
    slack = np.hypot((rate - low)[..., :, None], (high - rate)[..., None, :])
    ends = rate[..., :, None] - rate[..., None, :] - slack
    return np.asarray(np.fmax.reduce(ends, axis=(-2, -1)))


def ratio_interval(
    hits: Counts, rows: Counts, base_hits: Counts, base_rows: Counts
) -> tuple[Floats, Floats]:
    """The interval of rate / base rate, recovered from the two Wilson intervals (MOVER)."""
    rate = share(hits, rows), *wilson_interval(hits, rows)
    return _ratio_ends(rate, (share(base_hits, base_rows), *wilson_interval(base_hits, base_rows)))


def score_interval(
    accuracy: Ends, gap: Ends, budget: float, chance: float = COIN_TOSS
) -> tuple[float, float]:
    """The score, and each end, is the lesser of the accuracy and chance + lead * budget / gap."""
    lead = np.maximum(np.array(accuracy) - chance, 0)
    ratios = np.nan_to_num(_ratio_ends(lead, np.array(gap)), nan=np.inf, posinf=np.inf)
    low, high = np.minimum(accuracy[1:], chance + budget * ratios)
    return (np.nan, np.nan) if np.isnan(gap).any() else (low, high)


def _ratio_ends(numerator: Any, denominator: Any) -> tuple[Floats, Floats]:
    """Each is an estimate with its two ends. An end that is unbounded is NaN."""
    (p, p_low, p_high), (q, q_low, q_high) = numerator, denominator

    def root(p_end: Floats, q_end: Floats) -> Floats:
        square = (p * q) ** 2 - p_end * (2 * p - p_end) * q_end * (2 * q - q_end)
        return np.asarray(np.sqrt(np.maximum(square, 0)), float)

    low = share(p_low * (2 * p - p_low), p * q + root(p_low, q_high))
    high = share(p * q + root(p_high, q_low), q_low * (2 * q - q_low))
    return np.where(p_low == 0, 0, low), high


def replicates(figure: Callable[[Sequence[int]], float], seeds: int) -> Floats:
    """`figure` of all the seeds' positions, and then of those left when each is taken out."""
    return np.array([figure(kept) for kept in (range(seeds), *leaving_one_out(seeds))])


@dataclass(frozen=True)
class Jackknifed:
    """A figure, its standard error and that error's degrees of freedom. NaN is undefined."""

    value: float = math.nan
    error: float = math.nan
    freedom: float = math.nan

    @classmethod
    def of(cls, replicates: Floats) -> "Jackknifed":
        """For a paired difference, give the difference of two figures' `replicates`."""
        value, freedom = float(replicates[0]), len(replicates) - 2
        if freedom < 1:
            return cls(value)
        return cls(value, float(replicates[1:].std()) * math.sqrt(freedom), freedom)

    @classmethod
    def mean_of(cls, parts: Sequence["Jackknifed"]) -> "Jackknifed":
        """Of independent figures. Variances add, with Welch and Satterthwaite's freedom."""
        variance = sum(one.error**2 for one in parts)
        spread = sum(one.error**4 / one.freedom for one in parts)
        freedom = variance**2 / spread if spread else sum(one.freedom for one in parts)
        value = sum(one.value for one in parts)
        return cls(value / len(parts), math.sqrt(variance) / len(parts), freedom)

    def __neg__(self) -> "Jackknifed":
        return Jackknifed(0 - self.value, self.error, self.freedom)

    @property
    def estimate(self) -> Estimate:
        return self._leaving_out(LEVEL / 2)

    @property
    def area_estimate(self) -> Estimate:
        """The hull, and bad seeds too rare to be drawn, make an area too high more often than low.

        So its 95% interval reaches further down than up. docs/metrics.md has the measurements.
        """
        return self._leaving_out(_BELOW_AN_AREA)

    def _leaving_out(self, below: float) -> Estimate:
        """This share of Student's t is under the interval, and the rest of `LEVEL` is over it."""
        low, high = self.value + self.error * stdtrit(self.freedom, [below, 1 - LEVEL + below])
        return Estimate.of(self.value, self.error, low, high)

    @property
    def p(self) -> float:
        """Two-sided, against 0."""
        if math.isnan(self.value + self.error):
            return math.nan
        # Or rounding alone, divided by no noise at all, would be a finding.
        if abs(self.value) < _ROUNDING:
            return 1.0
        ratio = abs(self.value) / self.error if self.error else math.inf
        return float(2 * stdtr(self.freedom, -ratio))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that any false finding at all has a chance of `LEVEL`. NaN is no test."""
    p = np.array(p_values, dtype=float)
    order = np.argsort(p)[: int((~np.isnan(p)).sum())]
    p[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return list(p.tolist())
