"""95% intervals for a rate, a ratio of two rates, and the score."""

from typing import Any

import numpy as np

from lifelong_fair.objectives.figures import Counts, Floats, share

Ends = tuple[float, float, float]
"""An estimate, and the low and high ends of its interval."""
_Z = 1.959963984540054


def wilson_interval(hits: Counts, rows: Counts) -> tuple[Floats, Floats]:
    """Wilson's score interval, which stays sensible at rates of 0 and 1."""
    rate = share(hits, rows)
    centre = (hits + _Z**2 / 2) / (rows + _Z**2)
    half = _Z * np.sqrt(rows * rate * (1 - rate) + _Z**2 / 4) / (rows + _Z**2)
    return np.where(rate == 0, 0, centre - half), np.where(rate == 1, 1, centre + half)


def ratio_interval(
    hits: Counts, rows: Counts, base_hits: Counts, base_rows: Counts
) -> tuple[Floats, Floats]:
    """The interval of rate / base rate, recovered from the two Wilson intervals (MOVER)."""
    rate = share(hits, rows), *wilson_interval(hits, rows)
    return _ratio_ends(rate, (share(base_hits, base_rows), *wilson_interval(base_hits, base_rows)))


def score_interval(accuracy: Ends, gap: Ends, budget: float) -> tuple[float, float]:
    """The score, and each end, is the lesser of the accuracy and 0.5 + lead * budget / gap."""
    lead = np.maximum(np.array(accuracy) - 0.5, 0)
    ratios = np.nan_to_num(_ratio_ends(lead, np.array(gap)), nan=np.inf, posinf=np.inf)
    low, high = np.minimum(accuracy[1:], 0.5 + budget * ratios)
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
