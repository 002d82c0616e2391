"""Settles a column's decimal mark or date order from evidence, or asks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lifelong_fair.errors import DataError
from lifelong_fair.ingest.readings import ORDERS, Readings
from lifelong_fair.ingest.sheet import Sheet, fold

if TYPE_CHECKING:
    from lifelong_fair.ingest.raw_cells import Cells

_EVIDENCE_ROWS = 2000


class Conventions:
    """`settled` gathers each column's convention; `saved` holds those of an earlier run."""

    def __init__(self, cells: "Cells", saved: Mapping[str, str]) -> None:
        self._cells, self._saved = cells, saved
        self.settled: dict[str, str] = {}
        self._marks: dict[Sheet, set[str]] = {}

    def decimal_mark(self, name: str, at: int, column: Readings) -> str | None:
        """From the option, the column, the saved run, the sheet or the delimiter, in that order."""
        sheet, doubtful = self._cells.sheets[at], column.ambiguous(".,")
        marks: set[str] = (
            {self._cells.roles.decimal} if self._cells.roles.decimal else column.possible
        )
        if not doubtful.any():
            if len(marks) == 1:
                self.settled.setdefault(fold(name), *marks)
            return None
        if len(marks) > 1:
            has_point = "." in str(self._cells.parts(name)[at].iloc[int(doubtful.argmax())])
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
                f"{self._cells.first_cell(name, at, doubtful)}, where the mark may be decimal or "
                "may separate thousands. Say which mark is decimal, with --decimal . or --decimal ,"
            )
        self.settled.setdefault(fold(name), *marks)
        return marks.pop()

    def _marks_of_sheet(self, sheet: Sheet) -> set[str]:
        """The decimal marks that every numeric column of a sheet allows."""
        if sheet not in self._marks:
            samples = (sheet.read(at).head(_EVIDENCE_ROWS) for at in range(len(sheet.header)))
            numeric = (
                one for one in map(self._cells.number_readings, samples) if not one.failed.any()
            )
            self._marks[sheet] = {".", ","}.intersection(*(one.possible for one in numeric))
        return set(self._marks[sheet])

    def date_order(self, name: str, at: int, column: list[Readings]) -> str:
        """From the option, or else the sheet, the other sheets and the saved run in turn."""
        own = column[at]
        given: str | None = self._cells.roles.date_order
        orders = own.possible & {given} if given else own.possible
        if not orders:
            order = given or min(ORDERS, key=lambda one: np.isnan(own.by_convention[one]).sum())
            misfit = self._cells.first_cell(
                name, at, np.isnan(own.by_convention[order]) & ~own.blank
            )
            raise DataError(
                f"{misfit}, which is no date in the order {order}. Mend the cell, or --date-order."
            )
        for evidence in (*(one.possible for one in column), {self._saved.get(fold(name), "")}):
            orders = orders & evidence or orders
        if "ymd" in orders and len(orders) > 1 and _days_read_as_years(own, orders):
            orders.remove("ymd")
        if own.ambiguous(orders).any():
            flags = " or ".join(f"--date-order {order}" for order in sorted(orders))
            cell = self._cells.first_cell(name, at, own.ambiguous(orders))
            raise DataError(
                f"{cell}, where the order of day, month and year is open. Give {flags}."
            )
        if len(orders) == 1:
            self.settled.setdefault(fold(name), *orders)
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
