"""A DataFrame's columns as the numbers that the linear methods work on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.preprocessing import StandardScaler

from lifelong_fair import DataError

from .moments import Codes, Floats


def require_columns(frame: object, names: Sequence[str | int]) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"X must be a DataFrame with the columns {list(names)}.")
    if missing := [name for name in names if name not in frame]:
        raise DataError(f"X has no column {missing[0]!r}. It has: {list(frame.columns)[:20]}.")


def row_codes(frame: pd.DataFrame, names: Sequence[str | int]) -> Codes:
    """A number for each combination of the columns' values."""
    require_columns(frame, names)
    for name in names:
        if frame[name].isna().any():
            raise DataError(f"Column {name!r} has blanks. Fill them, or leave out those rows.")
    codes: Codes = frame.groupby(list(names), observed=True, sort=False).ngroup().to_numpy()
    return codes


@dataclass(frozen=True)
class Design:
    """Numbers are imputed with their median and the rest one-hot encoded; then all are scaled."""

    medians: dict[str, float]
    categories: dict[str, pd.Index]
    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, frame: pd.DataFrame, categorical: Sequence[str], standardise: bool) -> "Design":
        medians, categories = {}, {}
        for name, column in frame.items():
            if is_numeric_dtype(column) and name not in categorical:
                medians[name] = float(column.median()) if column.notna().any() else 0.0
            else:
                categories[name] = pd.Index(sorted(column.dropna().unique(), key=str))
        plain = cls(medians, categories, np.zeros(1), np.ones(1))
        if not plain.names:
            raise DataError("X has no feature column beside the task and the group.")
        if not standardise:
            return plain
        scaler = StandardScaler().fit(plain.transform(frame))
        return cls(medians, categories, scaler.mean_, scaler.scale_)

    @property
    def names(self) -> list[str]:
        pairs = ((name, value) for name, values in self.categories.items() for value in values)
        return [*map(str, self.medians), *(f"{name}={value}" for name, value in pairs)]

    def transform(self, frame: pd.DataFrame) -> Floats:
        """A category that was not seen counts as none."""
        require_columns(frame, [*self.medians, *self.categories])
        parts = []
        for name, median in self.medians.items():
            if not is_numeric_dtype(frame[name]):
                raise DataError(f"Column {name!r} held numbers at the fit, and now holds text.")
            values = frame[name].to_numpy(float, na_value=median)
            if np.isinf(values).any():
                raise DataError(f"Column {name!r} holds an infinite value.")
            parts.append(values)
        for name, known in self.categories.items():
            parts.append(known.get_indexer(frame[name])[:, None] == np.arange(len(known)))
        encoded: Floats = (np.column_stack(parts) - self.mean) / self.scale
        return encoded
