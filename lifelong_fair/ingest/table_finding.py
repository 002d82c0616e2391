"""Finds the table in a text file or workbook: its delimiter or sheet, its header and its end.

csv.Sniffer splits a semicolon file at its decimal commas if some rows end early. CleverCSV takes
seconds over a wide file, and below a title it splits at the semicolons of a list such as SQL;R;Go.
"""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from lifelong_fair import limits
from lifelong_fair.errors import DataError, first_line, listed, unknown
from lifelong_fair.ingest.sheet import Sheet, fold, tidy

Record = tuple[int, list[str]]
# A comma comes last in a tie, because it is also a decimal mark.
DELIMITERS = "\t;|,"
_SAMPLE_LINES = 200
_END = "\uffff"
HEADER_SEARCH = 50
_BLOCK_CELLS = 1_000_000
_FOOTER_SEARCH = 10
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")
_END_OF_FILE = "\x1a"


def split_records(file: TextIO, name: str, wanted: Collection[str]) -> tuple[str, Iterator[Record]]:
    """The delimiter, and each record with its line number."""
    sample = list(islice(file, _SAMPLE_LINES))
    declared = re.fullmatch(r'"?sep=(.)"?[\r\n]*', sample[0], re.IGNORECASE) if sample else None
    if declared:
        sample[0] = "\n"
    delimiter = declared[1] if declared else max(DELIMITERS, key=lambda d: _fit(sample, d, wanted))
    return delimiter, _text_records(chain(sample, file), delimiter, name)


def _fit(lines: list[str], delimiter: str, wanted: Collection[str]) -> tuple[int, int]:
    """The most wanted names on one line; then how many lines share a width of two or more."""
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return 0, 0
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(_hits(rows[:HEADER_SEARCH], wanted), default=0), max(widths.values(), default=0)


def _text_records(lines: Iterator[str], delimiter: str, name: str) -> Iterator[Record]:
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
    inner = cell.splitlines()[1:-1]
    return cell.endswith(_END) or any(line.count(delimiter) == width - 1 > 1 for line in inner)


def workbook_records(
    path: Path, name: str, wanted: Collection[str], sheet: str | None
) -> Iterator[Record]:
    """The sheet called `sheet`, or else the one whose header has most of the `wanted` columns."""
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        titles = [title for title in book.sheet_names if not sheet or fold(title) == fold(sheet)]
        if not titles:
            raise DataError(unknown(f"sheet of {name}", sheet, book.sheet_names))
        sheets = [s for s in map(book.get_sheet_by_name, titles) if s.height]
    except CalamineError as error:
        raise DataError(f"{name} cannot be read as a workbook: {first_line(error)}.") from error
    if not sheets:
        return iter(())
    hits = [header_position(list(islice(_rows(s), HEADER_SEARCH)), wanted)[1] for s in sheets]
    best = [s for s, count in zip(sheets, hits, strict=True) if count == max(hits)]
    if len(best) > 1 and max(hits):
        raise DataError(
            f"{name} has several sheets with these columns ({listed(s.name for s in best)}). "
            "Choose one with --sheet, or save each as a file of its own."
        )
    return _rows(max(best, key=lambda s: s.height))


def _rows(sheet: CalamineSheet) -> Iterator[Record]:
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        yield line, [_text(cell) for cell in cells]


def _text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _hits(rows: Iterable[list[str]], wanted: Collection[str]) -> list[int]:
    """How many of the `wanted` column names each row holds."""
    names = set(map(fold, wanted))
    return [len(names & set(map(fold, cells))) for cells in rows]


def header_position(records: list[Record], wanted: Collection[str]) -> tuple[int, int]:
    """Which record is the header, and how many of the `wanted` column names it holds."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    hits = _hits((cells for _, cells in records), wanted)
    # An index column has no name, so a header may be a little emptier than its rows.
    most = max(filled, default=0)
    full = [count >= max(min(2, most), 0.6 * most) for count in filled]
    best = max(range(len(records)), key=lambda at: (hits[at] * full[at], full[at], -at), default=0)
    return best, hits[best] if records else 0


def sheet_of_records(
    records: Iterator[Record], name: str, wanted: Collection[str], spool: Path, delimiter: str = ""
) -> Sheet:
    """The table below any titles and above any totals.

    It is spooled to a columnar file, so that only one column's text is ever in memory.
    """
    records = (record for record in records if any(map(_has_content, record[1])))
    top = list(islice(records, HEADER_SEARCH))
    if not top:
        raise DataError(f"{name} is empty.")
    at, _ = header_position(top, wanted)
    header = top[at][1]
    limits.require_at_most(len(header), limits.ENCODED_COLUMNS, f"Columns in {name}", "Keep fewer.")
    notices: list[str] = []
    body = _without_footer(chain(top[at + 1 :], records), len(header), name, notices)
    rows = _squared(body, header, name, notices)

    lines = array("q")
    schema = pa.schema([(str(position), pa.string()) for position in range(len(header))])
    with pq.ParquetWriter(spool, schema, use_dictionary=False, write_statistics=False) as writer:
        while block := list(islice(rows, _BLOCK_CELLS // len(header))):
            lines.extend(line for line, _ in block)
            columns = zip(*(cells for _, cells in block), strict=True)
            writer.write_table(pa.table([pa.array(c, pa.string()) for c in columns], schema=schema))

    def read(position: int) -> pd.Series:
        with pq.ParquetFile(spool) as file:
            return file.read([str(position)]).column(0).to_pandas()

    names = [tidy(cell) for cell in header]
    return Sheet(name, names, read, np.arange(len(lines)), np.array(lines), delimiter, "", notices)


def _has_content(cell: str) -> bool:
    return bool(cell.strip()) and cell != _END_OF_FILE


def _without_footer(
    records: Iterator[Record], width: int, name: str, notices: list[str]
) -> Iterator[Record]:
    """Hold back totals and one-cell notes, and drop them if nothing else follows."""
    held: list[Record] = []
    for record in records:
        cells = record[1]
        is_note = width > 2 and not any(map(_has_content, islice(cells, 1, None)))
        if len(held) < _FOOTER_SEARCH and (is_note or _TOTAL.fullmatch(cells[0].strip().lower())):
            held.append(record)
            continue
        yield from held
        held.clear()
        yield record
    if held:
        lines = listed(line for line, _ in held)
        notices.append(f"{name}: left out a total or note below the table, on line {lines}.")


def _squared(
    records: Iterator[Record], header: list[str], name: str, notices: list[str]
) -> Iterator[Record]:
    """Records of the header's width, without any repeat of the header."""
    width, short = len(header), []
    named_width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    for line, cells in records:
        if len(cells) != width:
            if any(map(_has_content, cells[width:])):
                raise DataError(
                    f"Line {line} of {name} has {len(cells)} cells and the header has {width}. "
                    "Put quotation marks around a value that holds the delimiter."
                )
            if len(cells) < named_width:
                short.append(line)
            cells = (cells + [""] * width)[:width]
        if cells != header:
            yield line, cells
    if short:
        notices.append(
            f"{name}: line {listed(short, 3)} ends early; its last columns were taken as blank."
        )
