"""Chooses the sheet of a workbook, and gives its rows as text."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from lifelong_fair import limits
from lifelong_fair.errors import DataError, first_line, listed, unknown
from lifelong_fair.readers.files.decoding import ZIP, signature
from lifelong_fair.readers.files.tables import HEADER_SEARCH, header_position
from lifelong_fair.readers.files.workbook_size import Merged, check_xlsx_sheet, ods_merged_cells
from lifelong_fair.readers.sheet import Record, fold
from lifelong_fair.readers.summary_rows import is_title

_CELLS_OF_A_ROW = 3
# Excel counts days from one of two starts, and takes 1900 for a leap year.
_DAY_ZERO = {"1900-01": "1899-12-31", "1900-03": "1899-12-30", "1904-01": "1904-01-01"}
_BROKEN = (
    CalamineError,
    ExpatError,
    KeyError,
    ParseError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def workbook_records(
    path: Path, name: str, wanted: Collection[str], sheet: str | None, features: Collection[str]
) -> Iterator[Record]:
    """The sheet called `sheet`, or else the one whose header has most of the `wanted` columns.

    New rows need only a saved run's `features`, so any sheet that has those may be the one.
    """
    # The best so far alone is kept, since each may be as large as the limit allows.
    best: tuple[tuple[int, int], Iterator[Record]] = (-1, 0), iter(())
    hits, usable = dict[str, int](), []
    try:
        for one, merged in _sheets(path, name, sheet, lambda: not any(hits.values())):
            top = list(islice(_rows(one, merged), HEADER_SEARCH))
            hits[one.name] = header_position(top, wanted)[1]
            if features and header_position(top, features)[1] == len(features):
                usable.append(one.name)
            if (rank := (hits[one.name], one.height)) > best[0]:
                best = rank, _rows(one, merged)
    except _BROKEN as error:
        raise DataError(f"{name} cannot be read as a workbook: {first_line(error)}.") from error
    tied = [title for title, count in hits.items() if count == best[0][0] > 0 or title in usable]
    if len(tied) > 1:
        raise DataError(
            f"{name} has several sheets with these columns ({listed(tied)}). "
            "Choose one with --sheet, or save each as a file of its own."
        )
    return best[1]


def _sheets(
    path: Path, name: str, chosen: str | None, needs_more: Callable[[], bool]
) -> Iterator[tuple[CalamineSheet, Sequence[Merged]]]:
    """Those that hold something: the visible ones, and then hidden ones if the caller needs more.

    A sheet of the old Excel format cannot be past the limit.
    """
    merged: dict[str, list[Merged]] = {}
    is_xlsx = False
    is_ods = False
    if signature(path) == ZIP:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            what = f"Bytes in {name}, unpacked"
            is_ods = "content.xml" in archive.namelist()
            is_xlsx = not is_ods
            most = limits.XLSX_BYTES if is_xlsx else limits.ODS_BYTES
            limits.require_at_most(size, most, what, "Save its table as CSV.")
            if is_ods:
                merged = ods_merged_cells(archive, name)
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if chosen:
        rounds = [[title for title in book.sheet_names if fold(title) == fold(chosen)]]
        if not rounds[0]:
            raise DataError(unknown(f"sheet of {name}", chosen, book.sheet_names))
    else:
        # A "very hidden" sheet is a program's own, which Excel does not even list.
        states = SheetVisibleEnum.Visible, SheetVisibleEnum.Hidden
        rounds = [[one.name for one in book.sheets_metadata if one.visible == s] for s in states]
    for titles in rounds:
        if not needs_more():
            return
        if is_xlsx:
            with zipfile.ZipFile(path) as archive:
                for title in titles:
                    check_xlsx_sheet(archive, title, name)
        for sheet in map(book.get_sheet_by_name, titles):
            if sheet.height:
                # Calamine does not read an ODS file's merged cells, and refuses to be asked.
                yield (
                    sheet,
                    merged.get(sheet.name, ()) if is_ods else sheet.merged_cell_ranges or (),
                )


def _rows(sheet: CalamineSheet, merged: Sequence[Merged]) -> Iterator[Record]:
    """A merged cell's value is in each of its cells, but a title or a note is not spread across."""
    left = sheet.start[1] if sheet.start else 0
    starting = defaultdict(list)
    for (top, first), (bottom, last) in merged:
        if 0 <= first - left < sheet.width:
            starting[top].append((bottom, first - left, min(last - left + 1, sheet.width)))
    spreading: list[tuple[int, int, int, str]] = []
    for row, values in enumerate(sheet.iter_rows()):
        spreading = [one for one in spreading if one[0] >= row]
        # There may be a million empty rows above a stray cell.
        if values.count("") == len(values):
            continue
        cells = [_text(value) for value in values]
        spreading += [(*span, cells[span[1]]) for span in starting.get(row, ())]
        filled = len(cells) - cells.count("")
        # pandas writes spans that overlap into ods files. The one that starts last is meant.
        for _, start, end, text in reversed(spreading) if filled > 1 else ():
            is_heading = filled < _CELLS_OF_A_ROW or is_title(text.strip())
            end = start + 1 if is_heading else end
            cells[start:end] = [cell or text for cell in cells[start:end]]
        yield row + 1, cells


def _text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def with_long_times(column: pd.Series) -> pd.Series:
    """Shown as h:mm, 25 hours arrive as one o'clock on the first day of Excel's calendar."""
    is_date = column.str.match(r"\d{4}-\d\d-\d\d")
    if not is_date.any() or not column.str.contains(":").any():
        return column
    dates = column[is_date]
    if not dates.str.match("190[04]").all() or dates.str[:4].nunique() > 1:
        return column
    zero = pd.Series(None, dates.index, dtype="datetime64[s]")
    for since, day in _DAY_ZERO.items():
        zero = zero.mask(dates >= since, pd.Timestamp(day))
    spans = pd.to_datetime(dates, format="ISO8601", errors="coerce") - zero
    return column.mask(is_date, spans.astype("str").fillna(dates))
