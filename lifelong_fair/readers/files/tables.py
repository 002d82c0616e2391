"""Finds the table among the records of a text file or a sheet: its header and its rows."""

from array import array
from collections import deque
from collections.abc import Collection, Iterable, Iterator, MutableSequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed
from lifelong_fair.readers.sheet import Record, Sheet, fold, has_content, tidy
from lifelong_fair.readers.summary_rows import is_title

HEADER_SEARCH = 50
_BLOCK_CELLS = 1_000_000
_LAST_ROWS = 20
_RARE_LINES = 2


def hits_in(rows: Iterable[list[str]], wanted: Collection[str]) -> list[int]:
    """How many of the `wanted` column names each row holds."""
    names = set(map(fold, wanted))
    return [len(names & set(map(fold, set(cells)))) for cells in rows]


def header_position(records: list[Record], wanted: Collection[str]) -> tuple[int, int]:
    """Which record is the header, and how many of the `wanted` column names it holds."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    hits = hits_in((cells for _, cells in records), wanted)
    # An index column has no name, so a header may be a little emptier than its rows.
    most = max(filled, default=0)
    full = [count >= max(min(2, most), 0.6 * most) for count in filled]

    def rank(at: int) -> tuple[int, bool, int, int]:
        # Of a header in two rows, the lower names each column apart.
        distinct = len(set(records[at][1]) - {""}) if hits[at] else 0
        return hits[at] * full[at], full[at], distinct, -at

    best = max(range(len(records)), key=rank, default=0)
    return best, hits[best] if records else 0


def sheet_of_records(
    records: Iterator[Record], name: str, wanted: Collection[str], spool: Path, delimiter: str = ""
) -> Sheet:
    """The table below any titles. Its excerpt lets `Summaries` find units and totals.

    It is spooled to a columnar file, so that only one column's text is ever in memory.
    """
    empty = array("q")
    records = _filled(records, empty)
    top = []
    for record in islice(records, HEADER_SEARCH):
        limits.require_at_most(len(record[1]), limits.COLUMNS, f"Columns in {name}", "Keep fewer.")
        top.append(record)
    if not top:
        raise DataError(f"{name} is empty.")
    at, _ = header_position(top, wanted)
    header, first = top[at][1], top[at + 1 :]
    notices: list[str] = []
    if _has_row_names(header, first, delimiter):
        header = ["", *header]
        notices.append(f"{name}: took the first cell of each row for its name, as R writes it.")
    excerpt: dict[int, list[str]] = {}
    rows = _excerpted(_squared(chain(first, records), header, delimiter, name, notices), excerpt)

    lines = array("q")
    schema = pa.schema([(str(position), pa.string()) for position in range(len(header))])
    with pq.ParquetWriter(spool, schema, use_dictionary=False, write_statistics=False) as writer:
        while block := list(islice(rows, _BLOCK_CELLS // len(header))):
            lines.extend(line for line, _ in block)
            columns = zip(*(cells for _, cells in block), strict=True)
            writer.write_table(pa.table([pa.array(c, pa.string()) for c in columns], schema=schema))

    last = lines[-1] if len(header) == 1 and lines else 0
    if gaps := [line for line in empty if top[at][0] < line < last]:
        notices.append(f"{name} has one column, and is empty on line {listed(gaps, 5)}: left out.")
    # Read once, since it grows with the columns.
    metadata = pq.read_metadata(spool)

    def read(position: int) -> pd.Series:
        with pq.ParquetFile(spool, metadata=metadata) as file:
            return file.read([str(position)]).column(0).to_pandas()

    names, places = [tidy(cell) for cell in header], (np.arange(len(lines)), np.array(lines))
    return Sheet(name, names, read, *places, delimiter, notices=notices, excerpt=excerpt)


def _filled(records: Iterator[Record], empty: MutableSequence[int]) -> Iterator[Record]:
    """Those with any content. The lines of the others go to `empty`."""
    for record in records:
        if any(map(has_content, record[1])):
            yield record
        else:
            empty.append(record[0])


def _excerpted(records: Iterator[Record], excerpt: dict[int, list[str]]) -> Iterator[Record]:
    """Fills `excerpt` with the rows that may be no person's, and some to compare them with."""
    last: deque[tuple[int, list[str]]] = deque(maxlen=_LAST_ROWS)
    for position, record in enumerate(records):
        cells = record[1]
        has_room = len(excerpt) * len(cells) < _BLOCK_CELLS
        if position < HEADER_SEARCH or (has_room and "total" in "".join(cells).lower()):
            excerpt[position] = cells
        last.append((position, cells))
        yield record
    excerpt.update(last)


def _has_row_names(header: list[str], rows: list[Record], delimiter: str) -> bool:
    """Every row has one cell more than the header, and starts with a name of its own."""
    names = [cells[0] for _, cells in rows]
    numbers = [int(name) for name in names if name.isdecimal() and len(name) < 10]
    # Among commas, the cell too many may be half of a number such as 1,500.
    is_plausible = delimiter != "," or (len(rows) > 2 and numbers == sorted(numbers))
    return (
        all(len(cells) == len(header) + 1 for _, cells in rows)
        and any(has_content(cells[-1]) for _, cells in rows)
        and len(set(names)) == len(rows)
        and is_plausible
    )


def _squared(
    records: Iterator[Record], header: list[str], delimiter: str, name: str, notices: list[str]
) -> Iterator[Record]:
    """Records of the header's width, without any repeat of the header."""
    width, short, suspect, whole = len(header), [], [], 0
    named_width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    for line, cells in records:
        if len(cells) != width:
            is_long = any(map(has_content, cells[width:]))
            if is_long or (delimiter == " " and len(cells) < width):
                advice = (
                    "Put quotation marks around a value that holds the delimiter."
                    if is_long
                    else "Between spaces, a blank must be written, such as NA."
                )
                raise DataError(
                    f"Line {line} of {name} has {len(cells)} cells and the header has {width}. "
                    + advice
                )
            # A line of one cell is a note.
            if 1 < len(cells) < named_width:
                short.append(line)
                if len(cells) >= named_width / 2 and not any(is_title(c.strip()) for c in cells):
                    suspect.append(line)
            cells = (cells + [""] * width)[:width]
        else:
            whole += 1
        if cells != header:
            yield line, cells
    # Some programs never write a row's last blanks. A rare short line is more likely damage.
    if 0 < len(suspect) <= min(_RARE_LINES, whole / 10):
        raise DataError(
            f"Line {suspect[0]} of {name} has fewer cells than the header's {width}, and it is not "
            "known which it lacks. Mend the line, or end it with a delimiter for each blank."
        )
    if short:
        notices.append(
            f"{name}: line {listed(short, 3)} ends early; its last columns were taken as blank."
        )
