"""Turns feature columns into the float matrix that strategies see."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair.data.split import Positions
from lifelong_fair.errors import listed
from lifelong_fair.readers.spellings import positions_in
from lifelong_fair.readers.task_table import Medium

Matrix = NDArray[np.float32]
Media = Mapping[str, Medium]
# Beyond this many standard deviations a value grows as its logarithm.
LINEAR_RANGE = 5.0


@dataclass(frozen=True)
class NumericColumn:
    """Imputed with the median and standardised. A `scale` of 0 marks a constant column."""

    name: str
    median: float
    mean: float
    scale: float
    flags_missing: bool

    @classmethod
    def fit(cls, column: pd.Series, rows: Positions) -> "NumericColumn":
        seen = column.iloc[rows]
        median = float(seen.median()) if seen.notna().any() else 0.0
        seen = seen.fillna(median)
        mean, scale = float(seen.mean()), float(seen.std(ddof=0))
        if seen.max() - seen.min() <= 1e-12 * abs(mean):
            mean, scale = median, 0.0
        return cls(str(column.name), median, mean, scale, bool(column.isna().any()))

    @property
    def outputs(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.flags_missing else [self.name]

    def write(self, column: pd.Series, out: Matrix) -> None:
        values = column.to_numpy(np.float64)
        missing = np.isnan(values)
        centred = np.where(missing, self.median, values) - self.mean
        if self.scale:
            size = np.abs(centred) / self.scale
            excess = np.maximum(size - LINEAR_RANGE, 0)
            out[:, 0] = np.sign(centred) * (np.minimum(size, LINEAR_RANGE) + np.log1p(excess))
        else:
            # Its weights were never trained and its unit is unknown, so keep it within (-1, 1).
            out[:, 0] = centred / (1 + np.abs(centred))
        if self.flags_missing:
            out[:, 1] = missing


@dataclass(frozen=True)
class CategoryColumn:
    """One-hot encoded. A value outside `categories` is all zeros."""

    name: str
    categories: list[str]
    flags_missing: bool

    @classmethod
    def fit(cls, column: pd.Series) -> "CategoryColumn":
        categories = [str(category) for category in column.cat.categories]
        return cls(str(column.name), categories, bool(column.isna().any()))

    @property
    def outputs(self) -> list[str]:
        named = [f"{self.name}={category}" for category in self.categories]
        return [*named, f"{self.name} is missing"] if self.flags_missing else named

    def write(self, column: pd.Series, out: Matrix) -> None:
        slot = positions_in(self.categories, column.array)
        if self.flags_missing:
            slot[column.isna().to_numpy()] = len(self.categories)
        rows = np.flatnonzero(slot >= 0)
        out[rows, slot[rows]] = 1


@dataclass(frozen=True)
class EmbeddedColumn:
    """Centred, with a variance of 1 in all. At 1 each, its hundreds of units drown any column."""

    name: str
    mean: list[float]
    scale: float
    flags_missing: bool

    @classmethod
    def fit(cls, name: str, medium: Medium, rows: Positions) -> "EmbeddedColumn":
        codes = medium.codes[rows]
        seen = medium.values[codes[codes >= 0] if (codes >= 0).any() else [0]].astype(np.float64)
        scale = float(np.sqrt(seen.var(axis=0).sum()))
        # Where they are all the same, the variance is rounding error.
        scale = scale if scale > 1e-6 * np.abs(seen).max() else 1.0
        return cls(name, seen.mean(axis=0).tolist(), scale, bool((medium.codes < 0).any()))

    @property
    def outputs(self) -> list[str]:
        named = [f"{self.name}[{at}]" for at in range(len(self.mean))]
        return [*named, f"{self.name} is missing"] if self.flags_missing else named

    def write(self, medium: Medium, out: Matrix) -> None:
        rows = np.flatnonzero(medium.codes >= 0)
        centred = medium.values[medium.codes[rows]] - np.array(self.mean, dtype=np.float32)
        out[rows, : len(self.mean)] = centred / self.scale
        if self.flags_missing:
            out[:, -1] = medium.codes < 0


class Usual(NamedTuple):
    """The least share of a task's rows that is filled, and the sizes that are not far, or 0.

    A column `is_fixed` if each of several tasks had the same categories.
    """

    filled: float
    low: float
    high: float
    is_fixed: bool = False


@dataclass(frozen=True)
class Encoding:
    """The fitted encoding of a table. With `groups`, the group is appended as one-hot inputs.

    Attributes
    ----------
    image, image_shape
        The column whose pixels come before all other inputs, if there is one.
    rare, rare_rows, usual
        By column: the positions of the categories that few people have, how many rows have those
        and how many rows there are, and what its values are like. None changes an input. Each is
        None if it was not noted.
    """

    columns: list[NumericColumn | CategoryColumn]
    groups: list[str]
    embedded: list[EmbeddedColumn] = field(default_factory=list)
    image: str | None = None
    image_shape: tuple[int, ...] = ()
    rare: dict[str, list[int]] | None = None
    usual: dict[str, Usual] | None = None
    rare_rows: dict[str, list[int]] | None = None

    @classmethod
    def fit(
        cls, features: pd.DataFrame, rows: Positions, groups: list[str], media: Media | None = None
    ) -> "Encoding":
        """Scaling and imputation come from `rows` alone; category lists are the table's."""
        columns = [
            CategoryColumn.fit(column)
            if column.dtype == "category"
            else NumericColumn.fit(column, rows)
            for _, column in features.items()
        ]
        named = (media or {}).items()
        embedded = [EmbeddedColumn.fit(name, one, rows) for name, one in named if not one.is_pixels]
        images = ((name, one.values.shape[1:]) for name, one in named if one.is_pixels)
        return cls(columns, groups, embedded, *next(images, (None, ())))

    @property
    def outputs(self) -> tuple[str, ...]:
        pixels = np.ndindex(self.image_shape) if self.image else ()
        return (*(f"{self.image}{list(at)}" for at in pixels), *self._after_pixels)

    @property
    def _after_pixels(self) -> list[str]:
        named = [output for column in (*self.columns, *self.embedded) for output in column.outputs]
        return [*named, *(f"group={group}" for group in self.groups)]

    def transform(
        self, features: pd.DataFrame, group: Positions, media: Media | None = None
    ) -> Matrix:
        """Every input but the pixels."""
        matrix = np.zeros((len(features), len(self._after_pixels)), dtype=np.float32)
        start = 0
        for column in (*self.columns, *self.embedded):
            end = start + len(column.outputs)
            source: Any = media if isinstance(column, EmbeddedColumn) else features
            column.write(source[column.name], matrix[:, start:end])
            start = end
        if self.groups:
            matrix[np.arange(len(matrix)), start + group] = 1
        return matrix

    def inputs(self, features: pd.DataFrame, group: Positions, media: Media) -> Any:
        """What ``Rows.x`` is made from: a tensor, or `Pixels`."""
        import torch  # Here, since a ranking imports this module.

        from lifelong_fair.strategy.pixels import Pixels

        others = torch.from_numpy(self.transform(features, group, media))
        if self.image is None:
            return others
        medium = media[self.image]
        return Pixels(torch.from_numpy(medium.values[medium.codes]).flatten(1), others)

    @property
    def categories(self) -> dict[str, list[str]]:
        return {c.name: c.categories for c in self.columns if isinstance(c, CategoryColumn)}

    @property
    def width(self) -> int:
        """Of the inputs that come from `columns`, which are the first after any pixels."""
        return sum(len(column.outputs) for column in self.columns)

    def codes_in(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Reads each row's position among a column's categories, or -1, back off those inputs.

        A number that may be blank has 0 where it is not.
        """
        codes, start = {}, 0
        for column in self.columns:
            if isinstance(column, CategoryColumn):
                is_set = x[:, start : start + len(column.categories)] == 1
                codes[column.name] = np.where(is_set.any(axis=1), is_set.argmax(axis=1), -1)
            elif column.flags_missing:
                codes[column.name] = -x[:, start + 1].astype(np.int64)
            start += len(column.outputs)
        return codes

    def unexpected_blanks(self, features: pd.DataFrame) -> Iterator[str]:
        """A notice for each column of new rows that is blank as the run's was not."""
        for column in self.columns:
            name, blank = column.name, int(features[column.name].isna().sum())
            taken = "none of its values" if isinstance(column, CategoryColumn) else "its median"
            if blank and not column.flags_missing:
                yield (
                    f"Warning: {name!r} is blank in {blank:,} of {len(features):,} row(s), and "
                    f"never was in training. They count as having {taken}."
                )
            elif blank == len(features) > 1:
                yield f"Warning: {name!r} is blank in all {blank:,} rows."

    def unseen_categories(self, features: pd.DataFrame) -> list[str]:
        """A notice for each column of new rows that holds values the encoding has no place for."""
        notices = []
        for name, categories in self.categories.items():
            values = features[name].array
            unseen = values[(positions_in(categories, values) < 0) & values.notna()]
            if len(unseen):
                notices.append(
                    f"{len(unseen):,} row(s) have a value of {name!r} that the model "
                    f"has not seen, and count as having none: {listed(unseen.unique(), 5)}."
                )
        return notices

    def surprises(self, features: pd.DataFrame) -> list[str]:
        return [*self.unexpected_blanks(features), *self.unseen_categories(features)]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoding":
        columns = [
            CategoryColumn(**column) if "categories" in column else NumericColumn(**column)
            for column in stored["columns"]
        ]
        embedded = [EmbeddedColumn(**column) for column in stored["embedded"]]
        image = stored["image"], tuple(stored["image_shape"])
        if (usual := stored["usual"]) is not None:
            usual = {name: Usual(*one) for name, one in usual.items()}
        noted = stored["rare"], usual, stored["rare_rows"]
        return cls(columns, stored["groups"], embedded, *image, *noted)
