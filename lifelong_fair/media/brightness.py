"""Brings images of more than 8 bits to 256 levels, by one scale for all of a column's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scale = Sequence[float]
"""The values that become 0 and 255, or those that become 0, 64, 191 and 255."""
_LEVELS = {2: (0, 255), 4: (0, 64, 191, 255)}
_ENOUGH = 1 / 4
_SLACK = 0.05


class Spread(NamedTuple):
    """One image's percentiles, from 0 to 100. Of 16-bit colour, Pillow gives the top 8 bits."""

    percentiles: NDArray[np.float64]
    is_16_bit: bool
    has_lost_bits: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        found = np.percentile(values, np.arange(101), method="nearest")
        return cls(found.astype(float), values.dtype == np.uint16)


def scale_for(spreads: Sequence[Spread]) -> Scale | None:
    """None if the top 8 of 16 bits serve, as they do for a photograph."""
    stacked = np.stack([one.percentiles for one in spreads])
    least, most = float(stacked.min()), float(stacked.max())
    low, high = np.percentile(stacked[:, 1:-1], [1, 99], method="nearest").tolist()
    # Without a few stray pixels, unless they are all that there is to see.
    width = high - low or most - least
    if all(one.is_16_bit for one in spreads) and width >= _ENOUGH * 2**16:
        return None
    return [least, most] if width >= _ENOUGH * (most - least) else [least, low, high, most]


def is_beyond(spread: Spread, scale: Scale) -> bool:
    """Whether most of the image would be plain black or plain white."""
    slack = _SLACK * (scale[-1] - scale[0])
    return not scale[0] - slack <= spread.percentiles[50] <= scale[-1] + slack


def as_levels(values: np.ndarray, scale: Scale | None) -> NDArray[np.uint8]:
    if scale is None:
        return np.asarray(np.clip(values // 256, 0, 255), np.uint8)
    return np.asarray(np.interp(values, scale, _LEVELS[len(scale)]).round(), np.uint8)
