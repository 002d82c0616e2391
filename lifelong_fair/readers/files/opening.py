"""Opens what ``--data`` names: a file, a folder, a glob or a DataFrame."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from lifelong_fair import limits
from lifelong_fair.errors import DataError, first_line
from lifelong_fair.readers.files import decoding
from lifelong_fair.readers.files.arff import arff_records, is_arff
from lifelong_fair.readers.files.decoding import LineCount
from lifelong_fair.readers.files.finding import Found, find_files
from lifelong_fair.readers.files.tables import sheet_of_records
from lifelong_fair.readers.files.text import long_cells, split_records
from lifelong_fair.readers.files.workbooks import with_long_times, workbook_records
from lifelong_fair.readers.roles import Roles
from lifelong_fair.readers.sheet import Sheet, as_frame, as_series, fold, tidy

Data: TypeAlias = Path | str | pd.DataFrame | Mapping[str, pd.DataFrame]
_WORKBOOKS = (decoding.ZIP, decoding.OLD_EXCEL)
_PREFIX = "lifelong_fair-"
_LOCK, _COPIES = "lock", "copies"


@dataclass(frozen=True)
class Opening:
    """How to open files.

    Attributes
    ----------
    roles
        Their columns' names help to find the header.
    sheet, encoding
        As the user gave them.
    usual_encoding
        For text that is not Unicode: the one that a saved run was given.
    features
        The names of more columns that a saved run expects.
    """

    roles: Roles
    sheet: str | None = None
    encoding: str | None = None
    usual_encoding: str | None = None
    features: Collection[str] = ()

    @property
    def wanted(self) -> list[str]:
        return [*self.roles.named_columns, *self.features]


@contextmanager
def open_sheets(data: Data, opening: Opening) -> Iterator[list[Sheet]]:
    """The sheets of `data`, readable until the block ends."""
    with ExitStack() as cleanup:
        sheets, count = [], LineCount()
        if isinstance(data, str | os.PathLike):
            opened = _files(os.fspath(data), opening, cleanup.enter_context(scratch_folder()))
        else:
            opened = _frames(data, opening)
        for one in opened:
            if not len(one.rows):
                raise DataError(f"{one.name} is empty: it has a header but no rows.")
            sheets.append(one)
            count.add(len(one.rows), one.name)
        if not sheets:
            raise DataError("The data is empty: it holds no table.")
        yield sheets


def _unused(opening: Opening, signatures: set[bytes]) -> Iterator[str]:
    if opening.sheet and not signatures & set(_WORKBOOKS):
        yield "--sheet had no effect, since the data is no workbook."
    if opening.encoding and not signatures - {*_WORKBOOKS, decoding.PARQUET}:
        yield "--encoding had no effect, since the data is no text file."


def _frames(data: object, opening: Opening) -> Iterator[Sheet]:
    notices = list(_unused(opening, set()))
    if not isinstance(data, Mapping):
        sheet = Sheet.of_frame(as_frame(data, "The data"), "the DataFrame", opening.wanted)
        yield replace(sheet, notices=notices)
        return
    for name, table in data.items():
        frame = as_frame(table, f"A dict holds a DataFrame for each task, and {name!r}")
        sheet = Sheet.of_frame(frame, str(name), opening.wanted)
        yield replace(sheet, task_name=tidy(name), notices=notices)


def _files(pattern: str, opening: Opening, scratch: Path) -> Iterator[Sheet]:
    files, notices = find_files(pattern, opening.wanted, bool(opening.roles.image))
    # All are measured before any is parsed, which for too many rows would take minutes.
    count, plain = LineCount(), []
    for number, file in enumerate(files):
        with _reading(file.name):
            plain.append(decoding.measured(file.path, file.name, scratch / str(number), count))
            if decoding.signature(plain[-1]) == decoding.PARQUET:
                count.add(pq.read_metadata(plain[-1]).num_rows, file.name)
    notices += _unused(opening, set(map(decoding.signature, plain)))
    for number, (file, path) in enumerate(zip(files, plain, strict=True)):
        with _reading(file.name):
            sheet = _read_file(path, file.name, opening, scratch / f"{number}.spool")
        yield _with_names(replace(sheet, notices=[*notices, *sheet.notices]), file)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        hint = " Cast polars' Int128 to Int64 or String, and save it again." * (
            "64 bits" in str(error)
        )
        raise DataError(f"{name} cannot be read: {first_line(error)}.{hint}") from error


def _with_names(sheet: Sheet, file: Found) -> Sheet:
    """With the task and the columns that the file's name and folders stand for."""
    added = [key for key in file.keys if fold(key) not in map(fold, sheet.header)]

    def read(at: int) -> pd.Series:
        if at < len(sheet.header):
            return sheet.read(at)
        return pd.Series(file.keys[added[at - len(sheet.header)]], index=range(len(sheet.rows)))

    header = [*sheet.header, *added]
    sheet_of_file = replace(sheet, header=header, read=read, folder=file.path.parent)
    return replace(sheet_of_file, task_name=file.task, keys=list(file.keys))


def _read_file(path: Path, name: str, opening: Opening, spool: Path) -> Sheet:
    if decoding.signature(path) == decoding.PARQUET:
        return _parquet_sheet(path, name)
    if decoding.signature(path) in _WORKBOOKS:
        records = workbook_records(path, name, opening.wanted, opening.sheet, opening.features)
        # Numbers in a workbook arrive with a decimal point, as in a comma-separated file.
        cells = sheet_of_records(records, name, opening.wanted, spool, delimiter=",")
        return replace(cells, read=lambda at: with_long_times(cells.read(at)))
    encoding, notices = decoding.encoding_of(path, name, opening.encoding, opening.usual_encoding)
    try:
        sheet = _text_sheet(path, encoding, name, opening, spool)
    except UnicodeError as error:
        raise DataError(
            f"{name} is not all in {encoding}. Name its encoding with --encoding, such as cp1250 "
            "or gbk, or save it as UTF-8."
        ) from error
    return replace(sheet, encoding=opening.encoding, notices=[*notices, *sheet.notices])


def _text_sheet(path: Path, encoding: str, name: str, opening: Opening, spool: Path) -> Sheet:
    wanted = opening.wanted
    with path.open(encoding=encoding) as file, long_cells():
        if not is_arff(file):
            delimiter, records = split_records(file, name, wanted, bool(opening.roles.text))
            return sheet_of_records(records, name, wanted, spool, delimiter)
        records, nominal = arff_records(file, name)
        sheet = sheet_of_records(records, name, wanted, spool, ",")

    def read(at: int) -> pd.Series:
        return sheet.read(at).astype("category" if sheet.header[at] in nominal else "str")

    return replace(sheet, read=read)


def _parquet_sheet(path: Path, name: str) -> Sheet:
    with pq.ParquetFile(path) as file:
        columns = [c for c in file.schema_arrow.names if not c.startswith("__index_level_")]
        metadata = file.metadata
    limits.require_at_most(len(columns), limits.COLUMNS, f"Columns in {name}", "Keep fewer.")

    def read(position: int) -> pd.Series:
        column = columns[position]
        with _reading(name), pq.ParquetFile(path, metadata=metadata) as file:
            # This gives every column of that name, and for a.b also any struct a with a field b.
            table = file.read([column])
        places = table.schema.get_all_field_indices(column)
        return as_series(table.column(places[columns[:position].count(column)]))

    header, rows = [tidy(column) for column in columns], np.arange(metadata.num_rows)
    return Sheet(name, header, read, rows, delimiter=",")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It first removes those of runs that were killed. A lock ends with its process."""
    for copies in Path(gettempdir()).glob(f"{_PREFIX}*/{_COPIES}"):
        # A folder with no lock file is not ours. A lock that is held times out, as an OSError.
        if (lock := copies.with_name(_LOCK)).is_file():
            with suppress(OSError), FileLock(lock, timeout=0):
                shutil.rmtree(copies.parent)
    # Another run may remove it first, once the lock is released.
    temporary = TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with temporary as folder, FileLock(Path(folder, _LOCK)):
        # Made only now, so that no other run finds it unlocked.
        (copies := Path(folder, _COPIES)).mkdir()
        try:
            yield copies
        finally:
            shutil.rmtree(copies, ignore_errors=True)
