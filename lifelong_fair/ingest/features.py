"""Decides what kind each feature column is, and reads it as that kind."""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.readings import Floats, read_dates

Kind = Literal["number", "category", "date"]
Column: TypeAlias = Floats | pd.Categorical
MAX_CATEGORIES = 1000
# A column with this few distinct numbers beside its text, such as 0, 1, 2 and 3+, is categorical.
FEW_NUMBERS = 20
_FEW_IDS = 50
_LONG_NUMBER = 1e7
_SAMPLE_ROWS = 2000
_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|nbr)$|^(index|key|unnamed: \d+)$)|[a-z]I[Dd]$")


def read_feature(cells: Cells, name: str, kind: Kind, way_out: str = "Mend the cell.") -> Column:
    if kind == "category":
        return cells.categories(name)
    return cells.numbers(name, way_out) if kind == "number" else cells.days(name, way_out)


def infer_features(cells: Cells, names: list[str]) -> tuple[pd.DataFrame, dict[str, Kind]]:
    """The usable ones of the columns `names`, and their kinds."""
    forced: dict[str, Kind] = {}
    forced |= {cells.find(name, "--categorical"): "category" for name in cells.roles.categorical}
    forced |= {cells.find(name, "--numeric"): "number" for name in cells.roles.numeric}
    columns: dict[str, Column] = {}
    kinds: dict[str, Kind] = {}
    widths: dict[str, int] = {}
    for name in names:
        if cells.is_unnamed(name):
            if cells.categories(name).notna().any():
                cells.notices.append(f"Left out {name}, which has no name.")
            continue
        cells.require_everywhere(name, f"Add it there, or leave it out with --drop {name!r}.")
        declared = name in forced or cells.parts(name)[0].dtype == "category"
        kind = forced.get(name) or ("category" if declared else _guess_kind(cells, name))
        way_out = (
            "Mend the cell, read such cells as blank with --missing VALUE, or use "
            f"--categorical {name!r} or --drop {name!r}."
        )
        if kind == "category" and not declared and _is_text_id(cells, name):
            continue
        column = read_feature(cells, name, kind, way_out)
        if pd.isna(column).all():
            cells.notices.append(f"Left out {name!r}, which is blank.")
        elif kind == "number" and not declared and _is_numeric_id(name, np.asarray(column)):
            cells.notices.append(f"Left out {name!r}, which looks like an ID; --numeric keeps it.")
        else:
            columns[name], kinds[name] = column, kind
            widths[name] = len(column.categories) if isinstance(column, pd.Categorical) else 1
            _require_room(widths, len(cells))
            if kind == "date":
                cells.notices.append(f"Read the dates in {name!r} as a number of days.")
    if not columns:
        raise DataError("No feature column is left beside the label, the group and the task.")
    return pd.DataFrame(columns, copy=False), kinds


def _guess_kind(cells: Cells, name: str) -> Kind:
    column = cells.raw(name)
    if is_bool_dtype(column):
        return "category"
    column = column[column.notna() & (column != "")]
    sample = column.iloc[:: max(1, len(column) // _SAMPLE_ROWS)]
    numbers = cells.number_readings(sample)
    filled = max(1, int((~numbers.blank).sum()))
    if numbers.blank.all():
        return "category" if cells.number_readings(column).failed.any() else "number"
    if numbers.failed.sum() < filled / 2:
        values = numbers.values()
        if len(np.unique(values[~np.isnan(values)])) > FEW_NUMBERS:
            return "number"
        whole = cells.number_readings(column)
        if not whole.failed.any():
            return "number"
        example = column.iloc[int(whole.failed.argmax())]
        cells.notices.append(
            f"Read {name!r} as categories, as it holds {example!r} beside numbers."
        )
        return "category"
    dates = read_dates(sample, cells.blanks, bare_numbers=False)
    return "date" if dates.failed.sum() < filled / 10 else "category"


def _is_text_id(cells: Cells, name: str) -> bool:
    column = cells.raw(name)
    distinct = column.nunique()
    if distinct > 20 * MAX_CATEGORIES:
        filled = len(column)
    else:
        values = cells.categories(name)
        distinct, filled = len(values.categories), int(values.notna().sum())
    most = min(MAX_CATEGORIES, max(_FEW_IDS, filled / 2))
    if distinct > most or distinct == len(cells) > 10:
        cells.notices.append(
            f"Left out {name!r}: with {distinct:,} distinct values it looks like an ID or free "
            "text; --categorical keeps it."
        )
        return True
    return False


def _is_numeric_id(name: str, values: Floats) -> bool:
    """Whole numbers that are named as an ID, or that never repeat and count rows or are long."""
    if np.isnan(values).any() or (values != values.round()).any():
        return False
    distinct = len(pd.unique(values))
    if _ID_NAME.search(name):
        return distinct > min(_FEW_IDS, len(values) / 2)
    serial = np.ptp(values) < 2 * len(values) or values.min() >= _LONG_NUMBER
    return bool(distinct == len(values) > _FEW_IDS and serial)


def _require_room(widths: Mapping[str, int], n_rows: int) -> None:
    total = sum(widths.values())
    if total > limits.ENCODED_COLUMNS or total * n_rows > limits.ENCODED_CELLS:
        widest = sorted(widths, key=lambda name: -widths[name])[:3]
        way_out = f"Use --drop; the widest are {listed(f'{n!r} ({widths[n]})' for n in widest)}."
        limits.require_at_most(total, limits.ENCODED_COLUMNS, "Encoded columns", way_out)
        limits.require_at_most(
            total * n_rows, limits.ENCODED_CELLS, "Rows x encoded columns", way_out
        )
