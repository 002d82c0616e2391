"""95% intervals for a rate and for a ratio of two rates."""

import numpy as np

from lifelong_fair.metrics.figures import Counts, Floats, share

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
    p, q = share(hits, rows), share(base_hits, base_rows)
    (p_low, p_high), (q_low, q_high) = (
        wilson_interval(hits, rows),
        wilson_interval(base_hits, base_rows),
    )

    def root(p_end: Floats, q_end: Floats) -> Floats:
        square = (p * q) ** 2 - p_end * (2 * p - p_end) * q_end * (2 * q - q_end)
        return np.sqrt(np.maximum(square, 0))

    low = share(p_low * (2 * p - p_low), p * q + root(p_low, q_high))
    high = share(p * q + root(p_high, q_low), q_low * (2 * q - q_low))
    return np.where(p == 0, 0, low), high
