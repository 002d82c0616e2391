"""Splits a text file into records, at the delimiter that it uses.

csv.Sniffer splits a semicolon file at its decimal commas if some rows end early. CleverCSV takes
seconds over a wide file, and below a title it splits at the semicolons of a list such as SQL;R;Go.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TextIO

from lifelong_fair import limits
from lifelong_fair.errors import DataError
from lifelong_fair.readers.files.tables import HEADER_SEARCH, hits_in
from lifelong_fair.readers.sheet import Record

# A comma comes last in a tie, because it is also a decimal mark.
DELIMITERS = "\t;|,"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1_000_000
_UNDIVIDED = "\x1f"
_END = "\uffff"
_JSON_OR_MARKUP = re.compile(r'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<html|<table)', re.IGNORECASE)


@contextmanager
def long_cells() -> Iterator[None]:
    """The csv module's limit on a cell is the whole process's, so it is given back."""
    before = csv.field_size_limit(limits.LINE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def split_records(
    file: TextIO, name: str, wanted: Collection[str], has_prose: bool = False
) -> tuple[str, Iterator[Record]]:
    """The delimiter, and each record with its line number."""
    sample = file.readlines(_SAMPLE_CHARACTERS)
    if _JSON_OR_MARKUP.match("".join(sample[:2])):
        raise DataError(
            f"{name} holds JSON, XML or HTML, a format that is not read. Save it as CSV."
        )
    declared = re.fullmatch(r'"?sep=(.)"?[\r\n]*', sample[0], re.IGNORECASE) if sample else None
    if declared:
        sample[0] = "\n"
    delimiter = declared[1] if declared else _delimiter(sample[:_SAMPLE_LINES], wanted)
    return delimiter, records_of(
        chain(sample, file), name, has_prose=has_prose, delimiter=delimiter
    )


def _delimiter(lines: list[str], wanted: Collection[str]) -> str:
    if _is_one_column(lines, wanted):
        return _UNDIVIDED
    fits = {delimiter: _fit(lines, delimiter, wanted) for delimiter in DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    # R's default. Titles have spaces too, so it is the last resort.
    return " " if not fits[best][0] and _fit(lines, " ", wanted) > (1, len(lines)) else best


def _is_one_column(lines: list[str], wanted: Collection[str]) -> bool:
    """Its first line is one wanted name, and no title of a table below. Its cells may be prose."""
    first, *rest = [line for line in lines if line.strip()] or [""]
    name = [first.strip().strip('"')]
    # Such a table's header would have the name too.
    is_title = (_fit([line], one, name) == (1, 1) for line in rest for one in DELIMITERS)
    return hits_in([name], wanted) == [1] and not any(is_title)


def _fit(lines: list[str], delimiter: str, wanted: Collection[str]) -> tuple[int, int]:
    """The most wanted names on one line; then how many lines share a width of two or more."""
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return 0, 0
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    top = (cells for cells in islice(rows, HEADER_SEARCH) if len(cells) <= limits.COLUMNS)
    return max(hits_in(top, wanted), default=0), max(widths.values(), default=0)


def records_of(
    lines: Iterator[str], name: str, first: int = 1, has_prose: bool = False, **dialect: Any
) -> Iterator[Record]:
    """`first` is the number of the first of `lines`."""
    # A quote that is never closed swallows the end mark too, and so shows itself.
    reader = csv.reader(chain(lines, [_END]), skipinitialspace=True, **dialect)
    read, width, delimiter, otherwise = 0, 2, reader.dialect.delimiter, ""
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if reader.line_num > read + 1 and any(
                _swallowed(c, delimiter, width, has_prose) for c in cells
            ):
                break
            yield first + read, cells
            read, width = reader.line_num, max(width, len(cells))
    except csv.Error:
        otherwise = f", or its cell has over {limits.LINE_BYTES:,} characters, the limit"
    raise DataError(
        f"A quotation mark on line {first + read} of {name} is never closed{otherwise}."
    )


def _swallowed(cell: str, delimiter: str, width: int, has_prose: bool) -> bool:
    """Whether a cell of several lines holds a whole row of the table."""
    # In prose, a comma has a space after it.
    inner = (re.sub(r"(?m)[,;]( |$)", "", cell) if has_prose else cell).splitlines()[1:-1]
    return cell.endswith(_END) or any(line.count(delimiter) == width - 1 > 1 for line in inner)
