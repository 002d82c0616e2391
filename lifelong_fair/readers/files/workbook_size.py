"""How far a workbook's sheets reach, read from its XML before any of them is loaded.

The workbook reader gives memory to every cell up to the last one with a value, so one stray cell
can cost gigabytes. The extent that a file declares counts cells that are only formatted, or is
left out, and so it cannot be used.
"""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from lifelong_fair import limits
from lifelong_fair.errors import DataError
from lifelong_fair.readers.files.decoding import blocks

Cell = tuple[int, int]
"""A row and a column, from 0."""
Merged = tuple[Cell, Cell]
_CELL_WITH_VALUE = re.compile(rb' r="([A-Z]+)\d+"[^>]*+(?<!/)>')
_ROW = re.compile(rb' r="[A-Z]+(\d+)"')
_SPANS = "table:number-rows-spanned", "table:number-columns-spanned"


@dataclass
class Extent:
    """`sheet` is what a message calls it."""

    sheet: str
    rows: int = 0
    columns: int = 0

    def reach(self, rows: int, columns: int) -> None:
        if rows <= self.rows and columns <= self.columns:
            return
        self.rows, self.columns = max(self.rows, rows), max(self.columns, columns)
        if self.rows * self.columns > limits.SHEET_CELLS:
            raise DataError(
                f"{self.sheet} reaches to row {self.rows:,} and column {self.columns:,} or "
                f"further, and the limit is {limits.SHEET_CELLS:,} cells. If the table is "
                "smaller, delete the stray cells beyond it. Otherwise save it as CSV."
            )


def check_xlsx_sheet(book: zipfile.ZipFile, title: str, name: str) -> None:
    extent, member = Extent(f"Sheet {title!r} of {name}"), _member_of(book, title)
    if not member.endswith(".xml"):
        return
    with book.open(member) as file:
        for text in _whole_tags(file):
            if letters := set(_CELL_WITH_VALUE.findall(text)):
                widest = max(letters, key=lambda one: (len(one), one))
                columns = sum((code - 64) * 26**at for at, code in enumerate(reversed(widest)))
                extent.reach(_last_row(text), columns)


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
    sheet = {one.get("name"): one.attrib for one in sheets}[title]
    (key,) = (value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
    wanted = str(PurePosixPath("/xl", target.removeprefix("xl/"))).lower()
    return next((name for name in book.namelist() if f"/{name.lower()}" == wanted), "")


def ods_merged_cells(book: zipfile.ZipFile, name: str) -> dict[str, list[Merged]]:
    """By sheet, since the workbook reader gives them only for Excel. Each extent is checked too."""
    walk, parser = _OdsWalk(name), expat.ParserCreate()
    parser.StartElementHandler = walk.enter
    with book.open("content.xml") as file:
        parser.ParseFile(file)
    return walk.merged


class _OdsWalk:
    """Follows the place in a sheet, where one element may stand for many rows or columns."""

    def __init__(self, name: str) -> None:
        self.name, self.merged = name, dict[str, list[Merged]]()
        self.title, self.extent = "", Extent("")
        self.rows = self.columns = 0

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            if _SPANS[0] in attributes or _SPANS[1] in attributes:
                down, across = (max(1, int(attributes.get(key, 1))) - 1 for key in _SPANS)
                row, column = self.rows - 1, self.columns
                self.merged[self.title].append(((row, column), (row + down, column + across)))
            self.columns += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                self.extent.reach(self.rows, self.columns)
        elif tag == "table:table-row":
            self.rows += int(attributes.get("table:number-rows-repeated", 1))
            self.columns = 0
        elif tag == "table:table":
            self.title, self.rows = attributes.get("table:name", ""), 0
            self.extent = Extent(f"Sheet {self.title!r} of {self.name}")
            self.merged[self.title] = []
