"""Cells that can be read by either of two conventions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Readings:
    """A column's values under each convention; NaN where a cell does not fit it."""

    by_convention: dict[str, Floats]
    blank: Mask

    @property
    def failed(self) -> Mask:
        """Cells that fit neither."""
        one, other = self.by_convention.values()
        return np.isnan(one) & np.isnan(other) & ~self.blank

    @property
    def ambiguous(self) -> Mask:
        """Cells such as 1,234 and 01/02/2024."""
        one, other = self.by_convention.values()
        return (one < other) | (one > other)

    @property
    def proven(self) -> set[str]:
        """The conventions that some cell fits alone."""
        fits = {name: ~np.isnan(values) for name, values in self.by_convention.items()}
        both = np.logical_and(*fits.values())
        return {name for name, fit in fits.items() if (fit & ~both).any()}

    def values(self, convention: str | None = None) -> Floats:
        """Each cell by `convention`, or by the other where only that fits."""
        one, other = self.by_convention.values()
        preferred = self.by_convention[convention] if convention else one
        return np.where(np.isnan(preferred), np.fmax(one, other), preferred)
