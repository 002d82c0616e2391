"""Finds the table among a file's records, below any titles and above any totals."""

import re
from array import array
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed
from lifelong_fair.ingest.sheet import Sheet, fold, tidy

Record = tuple[int, list[str]]
HEADER_SEARCH = 50
_BLOCK_CELLS = 1_000_000
_FOOTER_SEARCH = 10
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")
_END_OF_FILE = "\x1a"


def header_position(records: list[Record], wanted: Collection[str]) -> tuple[int, int]:
    """Which record is the header, and how many of the `wanted` column names it holds."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    names = {fold(name) for name in wanted}
    hits = [len(names & set(map(fold, cells))) for _, cells in records]
    # An index column has no name, so a header may be a little emptier than its rows.
    most = max(filled, default=0)
    full = [count >= max(min(2, most), 0.6 * most) for count in filled]
    best = max(range(len(records)), key=lambda at: (hits[at] * full[at], full[at], -at), default=0)
    return best, hits[best] if records else 0


def sheet_of_records(
    records: Iterator[Record], name: str, wanted: Collection[str], spool: Path, delimiter: str = ""
) -> Sheet:
    """Spool the records to a columnar file, so that only one column's text is ever in memory."""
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
