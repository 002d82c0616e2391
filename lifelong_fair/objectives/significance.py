"""What other seeds would give on the same data: the plain jackknife, Student's t, and Holm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from lifelong_fair.objectives.estimates import Estimate, leaving_one_out
from lifelong_fair.objectives.figures import Floats

LEVEL = 0.05
_BELOW_AN_AREA = 0.01
_ROUNDING = 1e-12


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
