"""Cells that can be read by more than one convention."""

from collections.abc import Collection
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
    def _stacked(self) -> Floats:
        return np.stack(list(self.by_convention.values()))

    @property
    def failed(self) -> Mask:
        """Cells that fit none."""
        return np.asarray(np.isnan(self._stacked).all(axis=0) & ~self.blank)

    @property
    def possible(self) -> set[str]:
        """The conventions that fit every cell that any does."""
        readable = ~np.isnan(self._stacked).all(axis=0)
        return {name for name, v in self.by_convention.items() if not np.isnan(v[readable]).any()}

    def ambiguous(self, among: Collection[str]) -> Mask:
        """Cells such as 1,234 and 01/02/2024, which two of the conventions read differently."""
        stacked = np.stack([self.by_convention[name] for name in among])
        return np.asarray(np.fmin.reduce(stacked) < np.fmax.reduce(stacked))

    def values(self, convention: str | None = None) -> Floats:
        """Each cell by `convention`, or by the first other that fits it."""
        values = self.by_convention[convention or next(iter(self.by_convention))]
        for other in self.by_convention.values():
            values = np.where(np.isnan(values), other, values)
        return values
