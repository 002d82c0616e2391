"""Decides what kind each feature column is, and reads it as that kind."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.categories import categories_of
from lifelong_fair.readers.columns.dates import days_of
from lifelong_fair.readers.columns.identifiers import is_numeric_id, is_text_id
from lifelong_fair.readers.columns.numbers import (
    FEW_NUMBERS,
    are_durations,
    number_readings,
    numbers_of,
    sample_of,
)
from lifelong_fair.readers.notations import Floats, read_dates
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.spellings import TRUTHS, spelling

Kind = Literal["number", "category", "date"]
Column: TypeAlias = Floats | pd.Categorical


def read_feature(cells: Cells, name: str, kind: Kind, way_out: str = "Mend the cell.") -> Column:
    if kind == "category":
        return categories_of(cells, name)
    return (numbers_of if kind == "number" else days_of)(cells, name, way_out)


def infer_features(cells: Cells, names: list[str]) -> tuple[pd.DataFrame, dict[str, Kind]]:
    """The usable ones of the columns `names`, and their kinds."""
    limits.require_at_most(len(names), limits.ENCODED_COLUMNS, "Feature columns", "Keep fewer.")
    forced: dict[str, Kind] = {}
    forced |= {cells.find(name, "--categorical"): "category" for name in cells.roles.categorical}
    forced |= {cells.find(name, "--numeric"): "number" for name in cells.roles.numeric}
    columns: dict[str, Column | pd.Series] = {}
    kinds: dict[str, Kind] = {}
    widths: dict[str, int] = {}
    for name in names:
        if cells.is_unnamed(name):
            if not number_readings(cells, sample_of(cells.raw(name))).blank.all():
                cells.note(f"Left out {name}, which has no name.")
            continue
        cells.require_everywhere(name, f"Add it there, or leave it out with --drop {name!r}.")
        declared = name in forced or cells.parts(name)[0].dtype == "category"
        kind = forced.get(name) or ("category" if declared else _guess_kind(cells, name))
        way_out = (
            "Mend the cell, read such cells as blank with --missing VALUE, or use "
            f"--categorical {name!r} or --drop {name!r}."
        )
        if kind == "category" and not declared and is_text_id(cells, name):
            continue
        column = read_feature(cells, name, kind, way_out)
        if pd.isna(column).all():
            cells.note(f"Left out {name!r}, which is blank.")
        elif kind != "number" or declared or not _is_id(cells, name, np.asarray(column)):
            columns[name], kinds[name] = _shared(column, cells.parts(name)), kind
            widths[name] = len(column.categories) if isinstance(column, pd.Categorical) else 1
            _require_room(widths, len(cells))
    if dates := [repr(name) for name, kind in kinds.items() if kind == "date"]:
        cells.note(f"Read the dates in {listed(dates)} as a number of days.")
    if not (columns or cells.roles.media_columns):
        raise DataError(
            "No feature column is left beside the label, the group and the task. Name a column of "
            "images or free text with --image or --text."
        )
    return pd.DataFrame(columns, range(len(cells)), copy=False), kinds


def _shared(column: Column, parts: list[pd.Series]) -> Column | pd.Series:
    """The source's own cells if reading changed none, so that a large table is not held twice.

    pandas copies them if either side is written to.
    """
    if isinstance(column, np.ndarray) and len(parts) == 1 and parts[0].dtype == column.dtype:
        own = parts[0].to_numpy()
        if own.flags.c_contiguous and np.array_equal(own, column, equal_nan=True):
            return parts[0].reset_index(drop=True)
    return column


def _is_id(cells: Cells, name: str, values: Floats) -> bool:
    return cells.settled.units.get(fold(name)) != "days" and is_numeric_id(cells, name, values)


def _guess_kind(cells: Cells, name: str) -> Kind:
    column = cells.raw(name)
    if is_bool_dtype(column):
        return "category"
    sample = sample_of(column)
    if are_durations(cells, sample):
        return "number"
    numbers = number_readings(cells, sample)
    filled = max(1, int((~numbers.blank).sum()))
    if numbers.blank.all():
        return "category" if number_readings(cells, column).failed.any() else "number"
    if numbers.failed.sum() < filled / 2:
        values = numbers.values()
        if len(np.unique(values[~np.isnan(values)])) > FEW_NUMBERS:
            return "number"
        whole = number_readings(cells, column)
        if not whole.failed.any():
            return "number"
        if not {fold(spelling(cell)) for cell in column[~whole.blank].unique()} <= TRUTHS.keys():
            example = column.iloc[int(whole.failed.argmax())]
            cells.note(f"Read {name!r} as categories, as it holds {example!r} beside numbers.")
        return "category"
    dates = read_dates(sample, cells.blanks, bare_numbers=False)
    return "date" if dates.failed.sum() < filled / 10 else "category"


def _require_room(widths: Mapping[str, int], n_rows: int) -> None:
    total = sum(widths.values())
    if total > limits.ENCODED_COLUMNS or total * n_rows > limits.ENCODED_CELLS:
        widest = sorted(widths, key=lambda name: -widths[name])[:3]
        way_out = f"Use --drop; the widest are {listed(f'{n!r} ({widths[n]})' for n in widest)}."
        limits.require_at_most(total, limits.ENCODED_COLUMNS, "Encoded columns", way_out)
        limits.require_at_most(
            total * n_rows, limits.ENCODED_CELLS, "Rows x encoded columns", way_out
        )
