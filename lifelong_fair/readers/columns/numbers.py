"""Reads a column as numbers, settling its decimal mark and whether it holds durations."""

from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from lifelong_fair.errors import DataError
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.notations import (
    DURATION,
    Floats,
    Mask,
    Readings,
    read_durations,
    read_numbers,
)
from lifelong_fair.readers.sheet import Sheet, fold
from lifelong_fair.readers.spellings import BLANK_NUMBERS, matches, spelling

# Its square would overflow. Some programs write infinity as the largest float.
_AS_GOOD_AS_INFINITE = 1e150
_EVIDENCE_ROWS = 2000
_MOST_TRUTHS = 100
_GLANCE = 100
# A column with this few distinct numbers beside its text, such as 0, 1, 2 and 3+, is categorical.
FEW_NUMBERS = 20


def sample_of(column: pd.Series) -> pd.Series:
    """Some of its cells that are not empty, from first to last."""
    filled = column[column.notna() & (column != "")]
    return filled.iloc[:: max(1, len(filled) // _EVIDENCE_ROWS)]


def number_readings(cells: Cells, column: pd.Series) -> Readings:
    """The numbers that --missing names are blank, however they are written."""
    if is_numeric_dtype(column) and not is_bool_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        readings = Readings({".": values, ",": values}, np.isnan(values))
    else:
        readings = read_numbers(column, _blanks(cells))
    if not cells.roles.missing:
        return readings
    sentinels = pd.to_numeric(pd.Series(cells.roles.missing, dtype=object), errors="coerce")
    blank = readings.blank | np.isin(readings.values(), sentinels.to_numpy(float))
    blanked = {mark: np.where(blank, np.nan, v) for mark, v in readings.by_convention.items()}
    return Readings(blanked, blank)


def _blanks(cells: Cells) -> set[str]:
    return cells.blanks | (BLANK_NUMBERS - cells.not_missing)


def are_durations(cells: Cells, column: pd.Series) -> bool:
    """Whether all its cells are or, if they are too varied for categories, nearly all."""
    if column.dtype.kind == "m":
        return True
    # Asked of every column, so most must be turned away cheaply.
    some = column.iloc[:: max(1, len(column) // _GLANCE)].tolist()
    if not any(DURATION.fullmatch(str(cell).strip().lower()) for cell in some):
        return False
    durations = read_durations(column, _blanks(cells))
    allowed = (~durations.blank).sum() / 10 if column.nunique() > FEW_NUMBERS else 0
    return bool(durations.failed.sum() <= allowed)


def _require_one_clock(cells: Cells, name: str) -> None:
    """Alone, 48:31 is taken for hours and minutes. Beside 1:02:10 it may be minutes and seconds."""
    for at, part in enumerate(cells.parts(name)):
        colons = part.astype("str").str.count(":")
        if (colons == 1).any() and (colons == 2).any():
            raise DataError(
                f"{cells.first_cell(name, at, (colons == 1).to_numpy())}, which may be in hours or "
                f"in minutes. Write every cell as H:MM:SS, or use --drop {name!r}."
            )


def numbers_of(cells: Cells, name: str, way_out: str) -> Floats:
    """A column's finite numbers, NaN where blank. Durations are in days."""
    key = fold(name)
    unit = cells.saved.units.get(key) if cells.saved else None
    if unit == "days" or (not cells.saved and are_durations(cells, sample_of(cells.raw(name)))):
        read = partial(read_durations, blanks=_blanks(cells))
        durations = cells.readings(name, read, "a duration such as '2 days' or '1:30:00'", way_out)
        _require_one_clock(cells, name)
        cells.settled.units[key] = "days"
        if not cells.saved:
            cells.note(f"Read the durations in {name!r} as a number of days.")
        return np.concatenate([one.values() for one in durations])
    reader = _truths_or_numbers if unit == "yes or no" else number_readings
    readings = cells.readings(name, partial(reader, cells), "a number", way_out)
    marks = [_decimal_mark(cells, name, at, one) for at, one in enumerate(readings)]
    values = np.concatenate([r.values(mark) for r, mark in zip(readings, marks, strict=True)])
    if (infinite := np.abs(values) > _AS_GOOD_AS_INFINITE).any():
        row = int(infinite.argmax())
        raise DataError(
            f"Column {name!r} holds an infinite value on {cells.where(row)}. "
            f"Mend the cell, or read such cells as blank with --missing={values[row]}."
        )
    if ((values == 0) | (values == 1) | np.isnan(values)).all():
        cells.settled.units[key] = "yes or no"
    return values


def _truths_or_numbers(cells: Cells, column: pd.Series) -> Readings:
    """A model that learned from 0 and 1 takes no and yes for them."""
    readings = number_readings(cells, column)
    if not readings.failed.any() or column.nunique() > _MOST_TRUTHS:
        return readings
    text = column.astype("str")
    distinct = text.dropna().unique()
    digits = matches(["0", "1"], [spelling(cell) for cell in distinct])
    return number_readings(cells, text.map(dict(zip(distinct, digits, strict=True))).fillna(text))


def _decimal_mark(cells: Cells, name: str, at: int, column: Readings) -> str | None:
    """From the option, the column, the saved run, the sheet or the delimiter, in that order."""
    sheet, doubtful = cells.sheets[at], column.ambiguous(".,")
    marks: set[str] = {cells.roles.decimal} if cells.roles.decimal else column.possible
    if not doubtful.any():
        if len(marks) == 1:
            cells.settled.marks.setdefault(fold(name), *marks)
        return None
    if len(marks) > 1:
        has_point = "." in str(cells.parts(name)[at].iloc[int(doubtful.argmax())])
        saved, shown = cells.saved and cells.saved.marks.get(fold(name)), _marks_of(cells, sheet)
        if saved:
            # A file that contradicts the run's mark elsewhere may be from another locale.
            marks = {saved} & shown
        elif has_point and len(shown) > 1 and _has_hundreds(column, doubtful):
            marks = shown
        elif has_point and sheet.delimiter == ",":
            # In a file of commas, "1,2" may as well be a list as a number.
            marks = {"."} & shown
        else:
            marks = {"."} if has_point and len(shown) > 1 and sheet.delimiter != ";" else shown
    if len(marks) != 1:
        raise DataError(
            f"{cells.first_cell(name, at, doubtful)}, where the mark may be decimal or "
            "may separate thousands. Say which mark is decimal, with --decimal . or --decimal ,"
        )
    cells.settled.marks.setdefault(fold(name), *marks)
    return marks.pop()


def _has_hundreds(column: Readings, doubtful: Mask) -> bool:
    """Beside 850, a decimal 1.250 would be the smaller of the two, and may well be the larger."""
    sizes = np.abs(column.values("."))
    return bool((sizes[~doubtful] >= 100).any() and np.median(sizes[doubtful]) < 100)


def _marks_of(cells: Cells, sheet: Sheet) -> set[str]:
    """The decimal marks that every numeric column of a sheet allows."""
    if sheet not in cells.marks_of_sheets:
        samples = (sheet.read(at).head(_EVIDENCE_ROWS) for at in range(len(sheet.header)))
        readings = (number_readings(cells, sample) for sample in samples)
        possible = (one.possible for one in readings if not one.failed.any())
        cells.marks_of_sheets[sheet] = {".", ","}.intersection(*possible)
    return set(cells.marks_of_sheets[sheet])
