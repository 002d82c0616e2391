"""How far a workbook's sheets reach, read from its XML before any of them is loaded.

The workbook reader gives memory to every cell up to the last one with a value, so one stray cell
can cost gigabytes. The extent that a file declares counts cells that are only formatted, or is
left out, and so it cannot be used.
"""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree

from lifelong_fair import limits
from lifelong_fair.errors import DataError
from lifelong_fair.ingest.decoding import blocks

Cell = tuple[int, int]
"""A row and a column, from 0."""
Merged = tuple[Cell, Cell]
_CELL_WITH_VALUE = re.compile(rb' r="([A-Z]+)\d+"[^>]*+(?<!/)>')
_ROW = re.compile(rb' r="[A-Z]+(\d+)"')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class Extent:
    rows: int = 0
    columns: int = 0
    merged: list[Merged] = field(default_factory=list)

    def reach(self, rows: int, columns: int, sheet: str) -> None:
        self.rows, self.columns = max(self.rows, rows), max(self.columns, columns)
        if self.rows * self.columns > limits.SHEET_CELLS:
            raise DataError(
                f"{sheet} reaches to row {self.rows:,} and column {self.columns:,} or further, and "
                f"the limit is {limits.SHEET_CELLS:,} cells. If the table is smaller, delete the "
                "stray cells beyond it. Otherwise save it as CSV."
            )


def xlsx_extent(book: zipfile.ZipFile, title: str, sheet: str) -> Extent:
    """`sheet` is what a message calls it."""
    extent, member = Extent(), _member_of(book, title)
    if not member.endswith(".xml"):
        return extent
    with book.open(member) as file:
        for text in _whole_tags(file):
            if letters := set(_CELL_WITH_VALUE.findall(text)):
                widest = max(letters, key=lambda one: (len(one), one))
                columns = sum((code - 64) * 26**at for at, code in enumerate(reversed(widest)))
                extent.reach(_last_row(text), columns, sheet)
    return extent


def _last_row(text: bytes) -> int:
    """Of the cells with a value. There must be one, and rows come in order."""
    start = len(text)
    while not _CELL_WITH_VALUE.match(text, start):
        start = text.rindex(b' r="', 0, start)
    return int(_ROW.findall(text, start, start + 20)[0])


def _whole_tags(file: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks(file, 2**20):
        text, end, rest = (rest[-1000:] + block).rpartition(b">")
        yield text + end


def _member_of(book: zipfile.ZipFile, title: str) -> str:
    """Empty for a binary workbook."""
    if "xl/workbook.xml" not in book.namelist():
        return ""
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(one.attrib for one in sheets if one.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    wanted = str(PurePosixPath("/xl", target.removeprefix("xl/"))).lower()
    return next((name for name in book.namelist() if f"/{name.lower()}" == wanted), "")


def ods_extents(book: zipfile.ZipFile, name: str) -> dict[str, Extent]:
    """By title. They hold the merged cells too, which the workbook reader gives only for Excel."""
    extents, extent, title, row = {}, Extent(), "", 0
    with book.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                title, row = element.get(f"{_TABLE}name", ""), 0
                extent = extents[title] = Extent()
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                rows, column = _count(element, "rows-repeated"), 0
                for cell in element:
                    last = row + _count(cell, "rows-spanned") - 1
                    end = last, column + _count(cell, "columns-spanned") - 1
                    extent.merged += [((row, column), end)] * (end != (row, column))
                    column += _count(cell, "columns-repeated")
                    if len(cell):
                        extent.reach(row + rows, column, f"Sheet {title!r} of {name}")
                row += rows
                element.clear()
    return extents


def _count(element: ElementTree.Element, what: str) -> int:
    return max(1, int(element.get(f"{_TABLE}number-{what}", 1)))
