"""Rows of a file that are no person: units below the header, and totals and notes further down."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from lifelong_fair.errors import listed
from lifelong_fair.ingest.blanks import BLANK_NUMBERS, BLANKS
from lifelong_fair.ingest.sheet import Record, has_content

_FOOTER_SEARCH = 10
_MOST_UNITS_ROWS = 2
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")
_SUBTOTAL = re.compile(r"(.* )?(sub-?)?totals?:?|(sub-?)?totals? (for|of) .*")
_AVERAGE = re.compile(r"(sum|mean|average|median):?")
_NUMBER = re.compile(r"\W*\d[\d\W]*(e[+-]?\d+)?")


def _plain(cells: Sequence[str]) -> list[str]:
    """In lower case, and empty if blank."""
    return ["" if (text := cell.strip().lower()) in BLANKS else text for cell in cells]


def without_units(body: list[Record], name: str, notices: list[str]) -> list[Record]:
    """`body` holds the first rows below the header."""
    for _ in range(_MOST_UNITS_ROWS):
        if len(body) < 2 or not _is_units(body[0][1], [_plain(cells) for _, cells in body[1:]]):
            break
        notices.append(f"{name}: left out line {body[0][0]}, which holds units or descriptions.")
        body = body[1:]
    return body


def _is_units(cells: list[str], later: list[list[str]]) -> bool:
    """It has words above numbers, or only dashes, and nothing that a person's row has."""
    row, is_above_numbers = _plain(cells), False
    if not any(row):
        return any(cell.strip() in ("-", "--", "\u2013", "\u2014") for cell in cells)
    for at, cell in enumerate(row):
        below = [other[at] for other in later if at < len(other) and other[at]]
        if _NUMBER.fullmatch(cell) or cell in below:
            return False
        # A second row of descriptions may come first.
        numbers = below[1:] or below
        if cell and cell not in BLANK_NUMBERS and below and all(map(_NUMBER.fullmatch, numbers)):
            is_above_numbers = True
    return is_above_numbers


def _is_titled(title: re.Pattern[str], cells: list[str]) -> bool:
    """Whether that title is the row's only word, beside numbers and blanks."""
    words = [cell for cell in _plain(cells) if cell and not _NUMBER.fullmatch(cell)]
    return len(words) == 1 and bool(title.fullmatch(words[0]))


def without_totals(
    records: Iterator[Record], width: int, name: str, notices: list[str]
) -> Iterator[Record]:
    """A row that could be a person's is held back, and left out only if no person follows."""
    held: list[Record] = []
    left_out: list[int] = []
    for record in records:
        line, cells = record
        # A total has blanks where a person has names. Most rows are spared the slower tests.
        text = "".join(cells).lower() if "" in cells or len(cells) < width else ""
        if "total" in text and _is_titled(_SUBTOTAL, cells):
            left_out.append(line)
        elif len(held) < _FOOTER_SEARCH and (
            (width > 2 and not any(map(has_content, islice(cells, 1, None))))
            or _TOTAL.fullmatch(cells[0].strip().lower())
            or (_AVERAGE.search(text) and _is_titled(_AVERAGE, cells))
        ):
            held.append(record)
        else:
            yield from held
            held.clear()
            yield record
    if left_out := sorted([*left_out, *(line for line, _ in held)]):
        notices.append(f"{name}: left out a total or a note, on line {listed(left_out, 10)}.")
