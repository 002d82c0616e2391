"""The records of a spreadsheet's data sheet."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from lifelong_fair.errors import DataError, first_line, listed, unknown
from lifelong_fair.ingest.sheet import fold
from lifelong_fair.ingest.table_finding import HEADER_SEARCH, Record, header_position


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
    hits = [header_position(list(islice(_records(s), HEADER_SEARCH)), wanted)[1] for s in sheets]
    best = [s for s, count in zip(sheets, hits, strict=True) if count == max(hits)]
    if len(best) > 1 and max(hits):
        raise DataError(
            f"{name} has several sheets with these columns ({listed(s.name for s in best)}). "
            "Choose one with --sheet, or save each as a file of its own."
        )
    return _records(max(best, key=lambda s: s.height))


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        yield line, [_text(cell) for cell in cells]


def _text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
