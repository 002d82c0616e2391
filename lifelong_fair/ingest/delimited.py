"""Splits a text file into records, by the delimiter it turns out to use.

csv.Sniffer splits a semicolon file at its decimal commas if some rows end early. CleverCSV takes
seconds over a wide file, and below a title it splits at the semicolons of a list such as SQL;R;Go.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import TextIO

from lifelong_fair.errors import DataError
from lifelong_fair.ingest.sheet import fold
from lifelong_fair.ingest.table_finding import HEADER_SEARCH, Record

# A comma comes last in a tie, because it is also a decimal mark.
DELIMITERS = "\t;|,"
_SAMPLE_LINES = 200
_END = "\uffff"


def split_records(file: TextIO, name: str, wanted: Collection[str]) -> tuple[str, Iterator[Record]]:
    """The delimiter, and each record with its line number."""
    sample = list(islice(file, _SAMPLE_LINES))
    declared = re.fullmatch(r'"?sep=(.)"?[\r\n]*', sample[0], re.IGNORECASE) if sample else None
    if declared:
        sample[0] = "\n"
    names = {fold(column) for column in wanted}
    delimiter = declared[1] if declared else max(DELIMITERS, key=lambda d: _fit(sample, d, names))
    return delimiter, _records(chain(sample, file), delimiter, name)


def _fit(lines: list[str], delimiter: str, wanted: set[str]) -> tuple[int, int]:
    """The most wanted names on one line; then how many lines share a width of two or more."""
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return 0, 0
    hits = (len(wanted & set(map(fold, cells))) for cells in rows[:HEADER_SEARCH])
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(hits, default=0), max(widths.values(), default=0)


def _records(lines: Iterator[str], delimiter: str, name: str) -> Iterator[Record]:
    # A quote that is never closed swallows the end mark too, and so shows itself.
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    line, width = 1, 2
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if reader.line_num > line and any(_swallowed(c, delimiter, width) for c in cells):
                break
            yield line, cells
            line, width = reader.line_num + 1, max(width, len(cells))
    except csv.Error:
        pass  # A cell of over 128 KiB, which is the same mistake.
    raise DataError(f"A quotation mark on line {line} of {name} is never closed.")


def _swallowed(cell: str, delimiter: str, width: int) -> bool:
    """Whether a cell of several lines holds a whole row of the table."""
    lines = cell.splitlines()
    return cell.endswith(_END) or any(
        part.count(delimiter) == width - 1 > 1 for part in lines[1:-1]
    )
