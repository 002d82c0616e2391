"""Several sheets as one table, whose columns can be read as categories, numbers or dates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from lifelong_fair.errors import DataError, unknown
from lifelong_fair.ingest.categories import BLANKS, categorise, spelling
from lifelong_fair.ingest.readings import ORDERS, Floats, Mask, Readings, read_dates, read_numbers
from lifelong_fair.ingest.roles import Roles
from lifelong_fair.ingest.sheet import Sheet, fold

# Its square would overflow. Some programs write infinity as the largest float.
_AS_GOOD_AS_INFINITE = 1e150
_EVIDENCE_ROWS = 2000


class Cells:
    """The rows in `kept`, across sheets. `notices` gathers what the user should be told.

    `conventions` gathers each column's decimal mark or date order; `saved` has an earlier run's.
    """

    def __init__(self, sheets: Sequence[Sheet], roles: Roles, saved: Mapping[str, str]) -> None:
        self.sheets, self.roles, self._saved = sheets, roles, saved
        self.conventions: dict[str, str] = {}
        self._marks: dict[Sheet, set[str]] = {}
        self.blanks = {*BLANKS, *(fold(spelling(value)) for value in roles.missing)}
        self.notices = [notice for sheet in sheets for notice in sheet.notices]
        self._positions = [
            {fold(name or f"column {at + 1}"): at for at, name in enumerate(sheet.header)}
            for sheet in sheets
        ]
        self._names: dict[str, str] = {}
        for sheet, positions in zip(sheets, self._positions, strict=True):
            for key, at in positions.items():
                self._names.setdefault(key, sheet.header[at] or key)
        self._starts = np.cumsum([0, *(len(sheet.rows) for sheet in sheets)])
        self.kept = np.arange(self._starts[-1])
        self._last: tuple[str, list[pd.Series]] = ("", [])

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

    def find(self, name: str, role: str = "") -> str:
        """A column's name as the data spells it."""
        if name not in self:
            raise DataError(unknown(f"{role} column".strip(), name, self.columns))
        return self._names[fold(name)]

    def require_everywhere(self, name: str, way_out: str) -> None:
        for sheet, positions in zip(self.sheets, self._positions, strict=True):
            if fold(name) not in positions:
                raise DataError(f"{sheet.name} has no column {name!r}. {way_out}")

    def is_unnamed(self, name: str) -> bool:
        return not any(fold(name) in map(fold, sheet.header) for sheet in self.sheets)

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
            at, length = self._positions[number].get(fold(name)), len(sheet.rows)
            cells = pd.Series(np.nan, index=range(length)) if at is None else sheet.read(at)
            yield cells if len(rows) == length else cells.iloc[rows].reset_index(drop=True)

    def raw(self, name: str) -> pd.Series:
        """A column as it is stored, or as text if the sheets' types differ."""
        parts = self.parts(name)
        if len({str(part.dtype) for part in parts}) > 1 or parts[0].dtype == object:
            parts = [part.astype("str") for part in parts]
        return pd.concat(parts, ignore_index=True)

    def categories(self, name: str, na_may_be_a_name: bool = False) -> pd.Categorical:
        may_be = na_may_be_a_name and "na" not in map(fold, self.roles.missing)
        column = categorise(self.raw(name), self.blanks, may_be)
        notice = f"Took NA in {name!r} for a name. If it marks a blank, add --missing NA."
        if "na" in map(fold, column.categories) and notice not in self.notices:
            self.notices.append(notice)
        return column

    def number_readings(self, cells: pd.Series) -> Readings:
        """The numbers that --missing names are blank, however they are written."""
        if is_numeric_dtype(cells) and not is_bool_dtype(cells):
            values = cells.to_numpy(np.float64, na_value=np.nan)
            readings = Readings({".": values, ",": values}, np.isnan(values))
        else:
            readings = read_numbers(cells, self.blanks)
        if not self.roles.missing:
            return readings
        sentinels = pd.to_numeric(pd.Series(self.roles.missing, dtype=object), errors="coerce")
        blank = readings.blank | np.isin(readings.values(), sentinels.to_numpy(float))
        blanked = {mark: np.where(blank, np.nan, v) for mark, v in readings.by_convention.items()}
        return Readings(blanked, blank)

    def numbers(self, name: str, way_out: str) -> Floats:
        """A column's finite numbers, NaN where blank."""
        readings = self._readings(name, self.number_readings, "a number", way_out)
        marks = [self._decimal_mark(name, at, one) for at, one in enumerate(readings)]
        values = np.concatenate([r.values(mark) for r, mark in zip(readings, marks, strict=True)])
        if (infinite := np.abs(values) > _AS_GOOD_AS_INFINITE).any():
            row = int(infinite.argmax())
            raise DataError(
                f"Column {name!r} holds an infinite value on {self.where(row)}. "
                f"Mend the cell, or read such cells as blank with --missing={values[row]}."
            )
        return values

    def days(self, name: str, way_out: str, bare_numbers: bool = False) -> Floats:
        """A column's dates as days since 1970, NaN where blank."""
        read = partial(read_dates, blanks=self.blanks, bare_numbers=bare_numbers)
        readings = self._readings(name, read, "a date", way_out)
        orders = [self._date_order(name, at, readings) for at in range(len(readings))]
        return np.concatenate([r.values(order) for r, order in zip(readings, orders, strict=True)])

    def _readings(
        self, name: str, read: Callable[[pd.Series], Readings], kind: str, way_out: str
    ) -> list[Readings]:
        readings = [read(part) for part in self.parts(name)]
        for at, one in enumerate(readings):
            if one.failed.any():
                cell = self._first_cell(name, at, one.failed)
                raise DataError(f"{cell}, which is not {kind}. {way_out}")
        return readings

    def _first_cell(self, name: str, sheet: int, marked: Mask) -> str:
        """Names the first marked cell of a column in one sheet."""
        parts, row = self.parts(name), int(marked.argmax())
        place = self.where(sum(map(len, parts[:sheet])) + row)
        return f"Column {name!r} holds {str(parts[sheet].iloc[row])!r} on {place}"

    def _decimal_mark(self, name: str, at: int, column: Readings) -> str | None:
        """From the option, the column, the saved run, the sheet or the delimiter, in that order."""
        sheet, doubtful = self.sheets[at], column.ambiguous(".,")
        marks: set[str] = {self.roles.decimal} if self.roles.decimal else column.possible
        if not doubtful.any():
            if len(marks) == 1:
                self.conventions.setdefault(fold(name), *marks)
            return None
        if len(marks) > 1:
            has_point = "." in str(self.parts(name)[at].iloc[int(doubtful.argmax())])
            saved, shown = self._saved.get(fold(name)), self._marks_of_sheet(sheet)
            if saved:
                # A file that contradicts the run's mark elsewhere may be from another locale.
                marks = {saved} & shown
            elif has_point and sheet.delimiter == ",":
                # In a file of commas, "1,2" may as well be a list as a number.
                marks = {"."} & shown
            else:
                marks = {"."} if has_point and len(shown) > 1 and sheet.delimiter != ";" else shown
        if len(marks) != 1:
            raise DataError(
                f"{self._first_cell(name, at, doubtful)}, where the mark may be decimal or "
                "may separate thousands. Say which mark is decimal, with --decimal . or --decimal ,"
            )
        self.conventions.setdefault(fold(name), *marks)
        return marks.pop()

    def _marks_of_sheet(self, sheet: Sheet) -> set[str]:
        """The decimal marks that every numeric column of a sheet allows."""
        if sheet not in self._marks:
            samples = (sheet.read(at).head(_EVIDENCE_ROWS) for at in range(len(sheet.header)))
            numeric = (one for one in map(self.number_readings, samples) if not one.failed.any())
            self._marks[sheet] = {".", ","}.intersection(*(one.possible for one in numeric))
        return set(self._marks[sheet])

    def _date_order(self, name: str, at: int, column: list[Readings]) -> str:
        """From the option, or else the sheet, the other sheets and the saved run in turn."""
        own = column[at]
        given: str | None = self.roles.date_order
        orders = own.possible & {given} if given else own.possible
        if not orders:
            order = given or min(ORDERS, key=lambda one: np.isnan(own.by_convention[one]).sum())
            misfit = self._first_cell(name, at, np.isnan(own.by_convention[order]) & ~own.blank)
            raise DataError(
                f"{misfit}, which is no date in the order {order}. Mend the cell, or --date-order."
            )
        for evidence in (*(one.possible for one in column), {self._saved.get(fold(name), "")}):
            orders = orders & evidence or orders
        if "ymd" in orders and len(orders) > 1 and _days_read_as_years(own, orders):
            orders.remove("ymd")
        if own.ambiguous(orders).any():
            flags = " or ".join(f"--date-order {order}" for order in sorted(orders))
            cell = self._first_cell(name, at, own.ambiguous(orders))
            raise DataError(
                f"{cell}, where the order of day, month and year is open. Give {flags}."
            )
        if len(orders) == 1:
            self.conventions.setdefault(fold(name), *orders)
        return min(orders)


def _days_read_as_years(dates: Readings, orders: set[str]) -> bool:
    """31/01/24 always fits year first too, but then a few months spread over decades."""
    if dates.blank.all():
        return False
    days = {order: dates.by_convention[order][~dates.blank] for order in orders}
    # Monthly data, stamped on the first, middle or last day, looks the same and is real.
    stamps = set(pd.to_datetime(days["ymd"], unit="D").day)
    shortest = max(365, min(map(np.ptp, days.values())))
    return bool(np.ptp(days["ymd"]) > 5 * shortest) and not stamps <= {1, 15, 28, 29, 30, 31}
