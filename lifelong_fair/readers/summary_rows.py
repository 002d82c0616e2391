"""Rows of a file that are no person: units below the header, and totals and notes further down.

A word such as Total may as well be a category, so each is judged by the rest of its column.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import takewhile

import pandas as pd

from lifelong_fair.errors import listed
from lifelong_fair.readers.sheet import Sheet, fold
from lifelong_fair.readers.spellings import BLANK_NUMBERS, DASHES

_MOST_UNITS_ROWS = 2
_FOOTER_SEARCH = 10
_NEVER_A_CATEGORY = re.compile(r"(.* )?(sub-? ?totals?|grand totals?)( .*)?:?")
_TOTAL = re.compile(r"(.* )?totals?:?|totals? (for|of) .*")
_TITLE = re.compile(
    rf"{_NEVER_A_CATEGORY.pattern}|{_TOTAL.pattern}|(sum|mean|average|median):?", re.IGNORECASE
)
_NUMBER = re.compile(r"\W*\d[\d\W]*(e[+-]?\d+)?")


def is_title(text: str) -> bool:
    """Whether it could head a row of totals."""
    return bool(_TITLE.fullmatch(text))


class Summaries:
    """Judges the rows in a sheet's excerpt.

    `learned` are a saved run's categories, and `needed` the columns with a role; all are folded.
    So are `free`, the columns of texts and paths, whose words may be anything.
    """

    def __init__(
        self,
        sheet: Sheet,
        blanks: Collection[str],
        learned: Mapping[str, Collection[str]],
        needed: Collection[str],
        free: Collection[str],
    ) -> None:
        self._sheet, names = sheet, [fold(name) for name in sheet.header]
        self._learned = [set(map(fold, learned.get(name, ()))) for name in names]
        self._is_needed = [name in needed for name in names]
        self._is_free = [name in free for name in names]
        self._rows = {
            at: ["" if (text := cell.strip().lower()) in blanks else text for cell in cells]
            for at, cells in sorted(sheet.excerpt.items())
        }

    def found(self) -> Iterator[tuple[list[int], str]]:
        """Their positions and a notice, for each kind that there is."""
        units = list(takewhile(self._is_units, range(_MOST_UNITS_ROWS)))
        for at in units:
            del self._rows[at]
        totals = self._totals()
        for rows, what in ((units, "units or descriptions"), (totals, "a total or a note")):
            if rows and self._sheet.lines is not None and len(totals) < len(self._rows):
                lines = listed(self._sheet.lines[rows], 10)
                yield rows, f"{self._sheet.name}: left out {what}, on line {lines}."

    def _is_units(self, position: int) -> bool:
        """It has words above numbers, or only dashes, and nothing that a person's row has."""
        later = [row for at, row in self._rows.items() if at > position]
        if not later:
            return False
        row, is_above_numbers = self._rows[position], False
        if not any(row):
            return any(cell.strip() in DASHES for cell in self._sheet.excerpt[position])
        for at, cell in enumerate(row):
            below = [other[at] for other in later if other[at]]
            if _NUMBER.fullmatch(cell) or cell in below or fold(cell) in self._learned[at]:
                return False
            # A second row of descriptions may come first, and a note last.
            numbers = sum(bool(_NUMBER.fullmatch(text)) for text in below)
            is_above_numbers |= cell not in ("", *BLANK_NUMBERS) and numbers > len(below) / 2
        return is_above_numbers

    def _totals(self) -> list[int]:
        titled = defaultdict(list)
        for position, row in self._rows.items():
            for at, cell in enumerate(row):
                if is_title(cell) and not (self._is_free[at] or fold(cell) in self._learned[at]):
                    titled[at, cell].append(position)
        suspects = {position for positions in titled.values() for position in positions}
        notes = {p for p, row in self._rows.items() if len(row) > 2 and not any(row[1:]) and row[0]}
        notes = set() if self._is_free[0] else notes
        last = range(len(self._sheet.rows))[: -_FOOTER_SEARCH - 1 : -1]
        footer = list(takewhile((suspects | notes).__contains__, last))
        people = [self._rows[at] for at in self._rows.keys() - suspects - set(footer)]
        names = self._columns_of_names(people) if titled else []
        totals, occurrences = set(), cache(self._occurrences)
        for (at, title), positions in titled.items():
            lack_names = all(any(not self._rows[p][name] for name in names) for p in positions)
            ends_the_table = set(positions) <= set(footer) and (lack_names or len(positions) == 1)
            if _NEVER_A_CATEGORY.fullmatch(title) or (
                (ends_the_table or (lack_names and _TOTAL.fullmatch(title)))
                and occurrences(at)[title] == len(positions)
            ):
                totals.update(positions)
        return sorted({*totals, *takewhile((totals | notes).__contains__, footer)})

    def _columns_of_names(self, people: list[list[str]]) -> list[int]:
        """Those that every person fills, with text or with a role. A total has none to give."""
        return [
            at
            for at, cells in enumerate(zip(*people, strict=True))
            if all(cells) and (self._is_needed[at] or not all(map(_NUMBER.fullmatch, cells)))
        ]

    def _occurrences(self, at: int) -> pd.Series:
        return self._sheet.read(at).astype("str").str.strip().str.lower().value_counts()
