"""How soon input past a limit is refused, with 2 GB of memory beyond that of the imports."""

import gzip
import multiprocessing
import resource
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import lifelong_fair as lf
from lifelong_fair import limits

from .cost import megabytes
from .figures import Figure

HEADER, ROW = "task,group,x,z,label", "north,female,0.123456,1234.56,1"
ROWS = limits.ROWS + 1
_SHEET = "xl/worksheets/sheet1.xml"


def measure() -> Iterator[Figure]:
    spawn = multiprocessing.get_context("spawn")
    for name, write in CASES.items():
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as fresh:
            seconds = fresh.submit(_seconds_to_refuse, write(Path(folder))).result()
        yield Figure(f"{name}: seconds", seconds, at_most=10)


def _seconds_to_refuse(path: Path) -> float:
    run, roles = lf.run, {"label": "label", "sensitive": "group", "task": "task"}
    given = {"config": path} if path.suffix == ".yaml" else {"data": path, **roles}
    room = int(megabytes("VmSize") * 2**20) + 2 * 10**9
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    start = time.perf_counter()
    try:
        run(strategy="constant", **given)
    except lf.LifelongFairError as error:
        if "limit" not in str(error):
            raise
        return time.perf_counter() - start
    raise AssertionError(f"{path.name} was accepted.")


def _file(name: str, content: Callable[[], bytes]) -> Callable[[Path], Path]:
    def write(folder: Path) -> Path:
        (folder / name).write_bytes(content())
        return folder / name

    return write


def _text(end: str, rows: int = ROWS) -> str:
    return HEADER + end + (ROW + end) * rows


def _twenty_files(folder: Path) -> Path:
    for number in range(20):
        (folder / f"{number}.csv").write_text(_text("\n", ROWS // 20 + 1))
    return folder


def _workbook(rows: Iterator[str]) -> bytes:
    """These rows, in a sheet that declares no extent."""
    empty, full = BytesIO(), BytesIO()
    pd.DataFrame().to_excel(empty)
    with (
        zipfile.ZipFile(empty) as old,
        zipfile.ZipFile(full, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in set(old.namelist()) - {_SHEET}:
            new.writestr(name, old.read(name))
        with new.open(_SHEET, "w") as sheet:
            sheet.write(b"<worksheet><sheetData>")
            sheet.writelines(row.encode() for row in rows)
            sheet.write(b"</sheetData></worksheet>")
    return full.getvalue()


def _ods() -> bytes:
    """Nearly as large as may be, with a stray cell on its last row."""
    cell = '<table:table-cell office:value-type="float" office:value="1">'
    cell += "<text:p>1</text:p></table:table-cell>"
    row = f"<table:table-row>{cell * 10}</table:table-row>"
    stray = row.replace(cell, '<table:table-cell table:number-columns-repeated="999"/>', 1)
    rows, book = row * (limits.ODS_BYTES // len(row) - 2), BytesIO()
    with zipfile.ZipFile(book, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("content.xml", f"<table:table>{rows}{stray}</table:table>")
    return book.getvalue()


def _rows(numbers: range, columns: str) -> Iterator[str]:
    cells = "".join(f'<c r="{column}#"><v>1</v></c>' for column in columns.split())
    return (f'<row r="#">{cells}</row>'.replace("#", str(number)) for number in numbers)


_TWENTY = " ".join("ABCDEFGHIJKLMNOPQRST")
_ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
CASES = {
    "too many rows": _file("a.csv", lambda: _text("\n").encode()),
    "the same with old Mac line ends": _file("a.csv", lambda: _text("\r").encode()),
    "the same in UTF-16, with Windows line ends": _file(
        "a.csv", lambda: _text("\r\n").encode("utf-16")
    ),
    "the same in gzip": _file("a.csv.gz", lambda: gzip.compress(_text("\r\n").encode(), 1)),
    "the same in twenty files": _twenty_files,
    "the same in Parquet": _file(
        "a.parquet", lambda: pd.DataFrame({"x": range(ROWS)}).to_parquet()
    ),
    "a line of 300 MB": _file("a.csv.gz", lambda: gzip.compress(b"1," * 150_000_000, 1)),
    "100,000 columns": _file(
        "a.csv", lambda: ("".join(f"c{n}," for n in range(100_000)) + "\n").encode() * 300
    ),
    "a stray cell in a workbook": _file(
        "a.xlsx", lambda: _workbook(_rows(range(1, 2**20 + 1, 2**20 - 1), "A XFD"))
    ),
    "a full sheet of 20 columns": _file(
        "a.xlsx", lambda: _workbook(_rows(range(1, 2**20 + 1), _TWENTY))
    ),
    "the largest ods file, with a stray cell": _file("a.ods", _ods),
    "a config of many values": _file("a.yaml", lambda: b"drop: [" + b"a," * 99_000 + b"]"),
    "a config of aliases": _file("a.yaml", f"a0: &a0 1\n{_ALIASES}".encode),
}
