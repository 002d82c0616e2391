"""Several sheets as one table, read a column at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from lifelong_fair.errors import DataError, listed, unknown
from lifelong_fair.readers.notations import Mask, Readings
from lifelong_fair.readers.roles import Roles
from lifelong_fair.readers.sheet import Sheet, fold
from lifelong_fair.readers.spellings import BLANKS, DOUBTFUL, spelling
from lifelong_fair.readers.summary_rows import Summaries

Unit = Literal["days", "yes or no"]
KnownYears = tuple[int, int, bool]
"""The first, the last, and whether their century was inferred from two digits alone."""


@dataclass(frozen=True)
class Conventions:
    """Each mapping is by a column's folded name.

    Attributes
    ----------
    marks
        The decimal mark, or the order of day, month and year.
    last_years
        The latest year that two digits stand for.
    units
        For numbers that were durations, or that were all 0 or 1.
    values
        The categories of a column that is not read as a number or a date.
    known_years
        Which years of new rows have a century that the column's own settle.
    rare_labels
        The label's values that only a few rows have.
    """

    marks: dict[str, str] = field(default_factory=dict)
    last_years: dict[str, int] = field(default_factory=dict)
    units: dict[str, Unit] = field(default_factory=dict)
    values: dict[str, list[str]] = field(default_factory=dict)
    known_years: dict[str, KnownYears] = field(default_factory=dict)
    rare_labels: list[str] = field(default_factory=list)


class Cells:
    """The rows in `kept`, across sheets. `notices` gathers what the user should be told.

    `settled` gathers how each column was read. For new rows, `saved` has how their run's were.
    """

    def __init__(
        self, sheets: Sequence[Sheet], roles: Roles, saved: Conventions | None = None
    ) -> None:
        self.sheets, self.roles, self.saved, self.settled = sheets, roles, saved, Conventions()
        self.marks_of_sheets: dict[Sheet, set[str]] = {}
        self.missing = {fold(spelling(value)) for value in roles.missing}
        self.not_missing = {fold(spelling(value)) for value in roles.not_missing}
        self.blanks = (set(BLANKS) - self.not_missing) | self.missing
        self.notices = list(dict.fromkeys(notice for one in sheets for notice in one.notices))
        self._positions: list[dict[str, list[int]]] = [{} for _ in sheets]
        self._names: dict[str, str] = {}
        for sheet, positions in zip(sheets, self._positions, strict=True):
            for at, name in enumerate(sheet.header):
                key = fold(name or f"column {at + 1}")
                positions.setdefault(key, []).append(at)
                self._names.setdefault(key, name or key)
        self._named = {fold(name) for sheet in sheets for name in sheet.header}
        self._starts = np.cumsum([0, *(len(sheet.rows) for sheet in sheets)])
        self.kept = np.arange(self._starts[-1])
        self._last: tuple[str, list[pd.Series]] = ("", [])
        self.with_role = {fold(name) for name in roles.named_columns}
        self._leave_out_summaries()

    def _leave_out_summaries(self) -> None:
        is_person, learned = np.ones(len(self), dtype=bool), self.saved.values if self.saved else {}
        columns = self.with_role, set(map(fold, self.roles.media_columns))
        for start, sheet in zip(self._starts, self.sheets, strict=False):
            if not sheet.excerpt:
                continue
            for rows, notice in Summaries(sheet, self.blanks, learned, *columns).found():
                is_person[start + np.array(rows)] = False
                self.note(notice)
        self.keep(is_person)

    def __len__(self) -> int:
        return len(self.kept)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._names

    @property
    def columns(self) -> list[str]:
        return list(self._names.values())

    @property
    def sheet_of_row(self) -> np.ndarray:
        return np.searchsorted(self._starts, self.kept, side="right") - 1

    def keep(self, rows: Mask) -> None:
        self.kept = self.kept[rows]
        self._last = ("", [])

    def note(self, notice: str) -> None:
        """A column may be read more than once."""
        if notice not in self.notices:
            self.notices.append(notice)

    def find(self, name: str, role: str = "") -> str:
        """A column's name as the data spells it."""
        if name not in self:
            is_headless = not self.with_role & self._names.keys()
            hint = " If those are values, add a first line of column names." * is_headless
            raise DataError(unknown(f"{role} column".strip(), name, self.columns) + hint)
        return self._names[fold(name)]

    def require_everywhere(self, name: str, way_out: str) -> None:
        for sheet, positions in zip(self.sheets, self._positions, strict=True):
            if fold(name) not in positions:
                raise DataError(f"{sheet.name} has no column {name!r}. {way_out}")

    def is_unnamed(self, name: str) -> bool:
        return fold(name) not in self._named

    def where(self, row: int) -> str:
        sheet = int(self.sheet_of_row[row])
        return self.sheets[sheet].where(self.kept[row] - self._starts[sheet])

    def parts(self, name: str) -> list[pd.Series]:
        """A column's kept cells, sheet by sheet; blank where a sheet lacks it."""
        if self._last[0] != name:
            self._last = (name, list(self._read(name)))
        return self._last[1]

    def _read(self, name: str) -> Iterator[pd.Series]:
        ends = np.searchsorted(self.kept, self._starts)
        for number, sheet in enumerate(self.sheets):
            rows = self.kept[ends[number] : ends[number + 1]] - self._starts[number]
            places, length = self._positions[number].get(fold(name)), len(sheet.rows)
            cells = self._once(sheet, places) if places else pd.Series(np.nan, index=range(length))
            yield cells if len(rows) == length else cells.iloc[rows].reset_index(drop=True)

    def _once(self, sheet: Sheet, places: list[int]) -> pd.Series:
        """The column at `places`, which must all hold the same."""
        name, cells = sheet.header[places[0]], sheet.read(places[0])
        for other in map(sheet.read, places[1:]):
            differs = cells.astype("str").fillna("") != other.astype("str").fillna("")
            if differs.any():
                raise DataError(
                    f"{sheet.name} has {len(places)} columns called {name!r}, which differ on "
                    f"{sheet.where(differs.argmax())}. Rename one, or use --drop {name!r}."
                )
            self.note(f"{name!r} appears more than once, with the same values, and was read once.")
        return cells

    def raw(self, name: str) -> pd.Series:
        """A column as it is stored, or as text if the sheets' types differ."""
        parts = self.parts(name)
        if len({str(part.dtype) for part in parts}) > 1 or parts[0].dtype == object:
            parts = [part.astype("str") for part in parts]
        return pd.concat(parts, ignore_index=True)

    def note_blanks(self, name: str, spellings: Collection[str]) -> None:
        """Those that were taken for blanks, and may be values."""
        if taken := sorted(text for text in spellings if fold(text) not in self.missing):
            way_out = "" if self.saved else f" If it is a value, add --not-missing={taken[0]}."
            self.note(f"Took {listed(map(repr, taken))} in {name!r} for a blank.{way_out}")

    def readings(
        self, name: str, read: Callable[[pd.Series], Readings], kind: str, way_out: str
    ) -> list[Readings]:
        """Sheet by sheet. Every cell must be blank or be `kind`."""
        readings = [read(part) for part in self.parts(name)]
        for at, (one, part) in enumerate(zip(readings, self.parts(name), strict=True)):
            if one.failed.any():
                cell = self.first_cell(name, at, one.failed)
                raise DataError(f"{cell}, which is not {kind}. {way_out}")
            if one.blank.any():
                blanks = {str(cell).strip() for cell in part[one.blank].dropna().unique()}
                self.note_blanks(name, blanks & DOUBTFUL)
        return readings

    def first_cell(self, name: str, sheet: int, marked: Mask) -> str:
        """Names the first marked cell of a column in one sheet."""
        parts, row = self.parts(name), int(marked.argmax())
        place = self.where(sum(map(len, parts[:sheet])) + row)
        return f"Column {name!r} holds {str(parts[sheet].iloc[row])[:80]!r} on {place}"
