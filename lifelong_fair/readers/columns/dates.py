"""Reads a column as dates, settling the order of their parts and the century of short years.

Without ``--last-year``, two-digit years share the hundred years of any written in full. Otherwise
they are 1969 to 2068 in a column named for a due date, never in the future in one named for a
birth, and else in the past, unless they run on from the present in steps of at most five years.
"""

import re
from datetime import date
from functools import partial

import numpy as np
import pandas as pd

from lifelong_fair.errors import DataError
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.notations import (
    LAST_SHORT_YEAR,
    ORDERS,
    Floats,
    Mask,
    Readings,
    has_short_year,
    read_dates,
)
from lifelong_fair.readers.sheet import fold

_LONGEST_GAP, _SHORTEST_CUT = 5, 3
_SETTLE = "Give the latest year that two digits can stand for, with --last-year."
_BIRTH = re.compile(r"birth|born|\bd ?o ?b\b")
_FUTURE = re.compile(r"\bdue|matur|expir|renew")


def days_of(cells: Cells, name: str, way_out: str, bare_numbers: bool = False) -> Floats:
    """A column's dates as days since 1970, NaN where blank."""
    read = partial(read_dates, blanks=cells.blanks, bare_numbers=bare_numbers)
    readings = cells.readings(name, read, "a date", way_out)
    orders = [_date_order(cells, name, at, readings) for at in range(len(readings))]
    days = np.concatenate([r.values(order) for r, order in zip(readings, orders, strict=True)])
    return _in_their_century(cells, name, days)


def _date_order(cells: Cells, name: str, at: int, column: list[Readings]) -> str:
    """From the option, or else the sheet, the other sheets and the saved run in turn."""
    own = column[at]
    given: str | None = cells.roles.date_order
    orders = own.possible & {given} if given else own.possible
    if not orders:
        order = given or min(ORDERS, key=lambda one: np.isnan(own.by_convention[one]).sum())
        misfit = cells.first_cell(name, at, np.isnan(own.by_convention[order]) & ~own.blank)
        raise DataError(
            f"{misfit}, which is no date in the order {order}. Mend the cell, or --date-order."
        )
    saved = cells.saved.marks.get(fold(name), "") if cells.saved else ""
    for evidence in (*(one.possible for one in column), {saved}):
        orders = orders & evidence or orders
    if "ymd" in orders and len(orders) > 1 and _days_read_as_years(own, orders):
        orders.remove("ymd")
    if own.ambiguous(orders).any():
        flags = " or ".join(f"--date-order {order}" for order in sorted(orders))
        cell = cells.first_cell(name, at, own.ambiguous(orders))
        raise DataError(f"{cell}, where the order of day, month and year is open. Give {flags}.")
    if len(orders) == 1:
        cells.settled.marks.setdefault(fold(name), *orders)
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


def _in_their_century(cells: Cells, name: str, days: Floats) -> Floats:
    filled = ~np.isnan(days)
    if not filled.any():
        return days
    short = np.concatenate([has_short_year(part) for part in cells.parts(name)])[filled]
    dates = days[filled].astype("datetime64[D]")
    years = dates.astype("datetime64[Y]").astype(int) + 1970
    if cells.roles.last_year:
        last = cells.roles.last_year
    elif cells.saved:
        last = cells.saved.last_years.get(fold(name), LAST_SHORT_YEAR)
    else:
        last = _last_year(name, set(years[short].tolist()), set(years[~short].tolist()))
    cells.settled.last_years[fold(name)] = last
    shift = np.where(short, _up_to(last, years) - years, 0)
    if not cells.roles.last_year:
        check = _require_known_years if cells.saved else _require_clear_cut
        check(cells, name, years + shift, short, last)
    if not short.any():
        return days
    months, moved = dates.astype("datetime64[M]"), (years + shift)[short]
    days[filled] = (months + 12 * shift + (dates - months)).astype(float)
    cells.note(
        f"Read the two-digit years in {name!r} as {moved.min()} to {moved.max()}. If that is the "
        "wrong century, give the latest that they can be with --last-year."
    )
    return days


def _require_clear_cut(cells: Cells, name: str, years: np.ndarray, short: Mask, last: int) -> None:
    """The century must turn in a gap between the column's years: a wide one, and the plain one."""
    used = np.unique(years[(years > last - 100) & (years <= last)]).tolist() or [last - 99, last]
    gap = used[0] + 100 - used[-1]
    if short.any() and (gap <= _LONGEST_GAP or 2 * gap < np.diff(used).max(initial=0)):
        raise DataError(
            f"The century of the two-digit years in {name!r} is open: {used[-1] % 100:02} and "
            f"{used[0] % 100:02} may be {gap} or {100 - gap} year(s) apart. {_SETTLE}"
        )
    # New years may reach into the gap from both sides, but not so far that they are neighbours.
    room = min(gap // 3, (gap - _LONGEST_GAP - 1) // 2)
    cells.settled.known_years[fold(name)] = used[0] - room, used[-1] + room, bool(short.all())


def _require_known_years(
    cells: Cells, name: str, years: np.ndarray, short: Mask, last: int
) -> None:
    """New rows' years must be near enough to the run's to share their century."""
    if not cells.saved or fold(name) not in cells.saved.last_years:
        return
    # A run that did not keep its years still knows where its century turns.
    around_cut = last - 99 + _SHORTEST_CUT, last - _SHORTEST_CUT, False
    first, latest, was_inferred = cells.saved.known_years.get(fold(name), around_cut)
    is_outside = (years < first) | (years > latest)
    if len(open_ := years[is_outside & short]):
        raise DataError(
            f"The century of the year {open_[0] % 100:02} in {name!r} is open, since the run's own "
            f"years settle it only from {first} to {min(latest, last)}. {_SETTLE}"
        )
    twins = _up_to(latest, years)
    if (
        was_inferred
        and (clash := is_outside & (twins >= first) & (abs(twins - years) == 100)).any()
    ):
        year, twin = years[clash][0], twins[clash][0]
        raise DataError(
            f"{name!r} has the year {year}, and the run read {year % 100:02} there as {twin}. If "
            "the run was wrong, make it again with --last-year. If it was right, give "
            f"--last-year {last} here."
        )


def _up_to(last: int, years: np.ndarray) -> np.ndarray:
    """The years with the same last two digits in the hundred that end with `last`."""
    return np.asarray(last - (last - years) % 100)


def _last_year(name: str, short: set[int], full: set[int]) -> int:
    """The latest year that two digits stand for, in a column with these years."""
    used, words = {2000 + year % 100 for year in short | full}, re.sub(r"[\W_]", " ", name.lower())
    if _FUTURE.search(words):
        last = LAST_SHORT_YEAR
    else:
        last = _cut(used, date.today().year, is_birth=bool(_BIRTH.search(words)))
    if full and max(full) - min(full) < 100:
        # Years written in full keep their century.
        return min(max(last, *full), min(full) + 99)
    return last


def _cut(used: set[int], today: int, is_birth: bool) -> int:
    """A year in the gap between a column's latest dates and its earliest, a century on."""
    end = today
    while near := used & set(range(end + 1, end + _LONGEST_GAP + 1)):
        end = max(near)
    has_recent = bool(used & set(range(today - _LONGEST_GAP, today + 1)))
    reach = LAST_SHORT_YEAR if has_recent else today + 2 * _LONGEST_GAP
    if end > (today if is_birth else reach):
        # One missing year is a gap only among the newborn, and may be chance further back.
        for width, years in ((_SHORTEST_CUT, 100), (1, _LONGEST_GAP)):
            taken = {(year + ahead) % 100 for year in used for ahead in range(width)}
            if free := [
                year for year in range(today, today - years, -1) if year % 100 not in taken
            ]:
                # The same gap may begin before today, a century on.
                is_todays = not any(today < free[0] + 100 - (free[0] - year) % 100 for year in used)
                return today if is_todays else free[0]
        return today
    # Halfway across the gap leaves room on both sides for new rows.
    following = min((year for year in used if year > end), default=2200)
    return today if is_birth else min(LAST_SHORT_YEAR, (end + following) // 2)
