"""Opens what ``--data`` names: a file, a folder, a glob or a DataFrame."""

import glob
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lifelong_fair import limits
from lifelong_fair.errors import DataError, first_line, listed
from lifelong_fair.ingest import decoding
from lifelong_fair.ingest.sheet import Sheet, fold, tidy
from lifelong_fair.ingest.table_finding import sheet_of_records, split_records, workbook_records

Data: TypeAlias = Path | str | pd.DataFrame | Mapping[str, pd.DataFrame]
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods"}
COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst", ".zip"}


@contextmanager
def open_sheets(
    data: Data, wanted: Collection[str], sheet: str | None = None
) -> Iterator[list[Sheet]]:
    """The sheets of `data`, readable until the block ends. `wanted` names help find the header."""
    with TemporaryDirectory(prefix="lifelong_fair-") as scratch:
        sheets: list[Sheet] = []
        for one in _each_sheet(data, wanted, sheet, Path(scratch)):
            if not len(one.rows):
                raise DataError(f"{one.name} is empty: it has a header but no rows.")
            sheets.append(one)
            total = sum(len(opened.rows) for opened in sheets)
            limits.require_at_most(total, limits.ROWS, "Rows", "Use a sample.")
        if not sheets:
            raise DataError("The data is empty: it holds no table.")
        yield sheets


def _each_sheet(
    data: Data, wanted: Collection[str], sheet: str | None, scratch: Path
) -> Iterator[Sheet]:
    if isinstance(data, pd.DataFrame):
        yield Sheet.of_frame(data, "the DataFrame")
    elif isinstance(data, Mapping):
        for name, frame in data.items():
            if not isinstance(frame, pd.DataFrame):
                raise DataError(f"The task {name!r} is not a DataFrame. For files, give a folder.")
            yield replace(Sheet.of_frame(frame, str(name)), task_name=tidy(name))
    else:
        paths, skipped = _find_files(str(data))
        root = Path(os.path.commonpath([path.absolute().parent for path in paths]))
        names = [path.absolute().relative_to(root) for path in paths]
        for number, task in enumerate(_task_names(names)):
            path, name = paths[number], names[number].as_posix()
            opened = _read_file(path, name, wanted, sheet, scratch / str(number))
            if skipped and number == 0:
                opened.notices.append(f"Not read, as they are not tables: {listed(skipped, 5)}.")
            yield replace(opened, task_name=task)


def _find_files(pattern: str) -> tuple[list[Path], list[str]]:
    """The files to read, and the names of a folder's other entries."""
    path = Path(pattern).expanduser()
    if path.is_file():
        return [path], []
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    # Hidden files, and the lock files that Excel leaves beside an open workbook.
    entries = sorted(entry for entry in found if not entry.name.startswith((".", "~$")))
    files = [entry for entry in entries if entry.is_file()]
    tables = [file for file in files if _suffix(file) in TABLE_SUFFIXES or file.suffix == ".zip"]
    tables = tables or [file for file in files if not path.is_dir() or _suffix(file) == ".txt"]
    if not tables:
        problem = "holds no CSV, TSV, Parquet or xlsx file" if path.is_dir() else "matches no file"
        raise DataError(f"{pattern} {problem}.")
    return tables, [entry.name for entry in entries if entry not in tables]


def _without(suffixes: Collection[str], path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in suffixes else path


def _suffix(path: Path) -> str:
    return _without(COMPRESSED_SUFFIXES, path).suffix.lower()


def _task_names(files: list[Path]) -> list[str]:
    """Each file's name without its endings; with its folder too if that alone tells them apart."""
    stems = [_without({*TABLE_SUFFIXES, ".txt"}, _without(COMPRESSED_SUFFIXES, f)) for f in files]
    distinct = len({fold(stem.name) for stem in stems}) == len(stems)
    return [tidy(stem.name if distinct else stem.as_posix()) for stem in stems]


def _read_file(
    path: Path, name: str, wanted: Collection[str], sheet: str | None, scratch: Path
) -> Sheet:
    spool = scratch.with_suffix(".spool")
    try:
        path = decoding.decompressed(path, name, scratch)
        if decoding.signature(path) == decoding.PARQUET:
            return _parquet_sheet(path, name)
        if decoding.signature(path) in (decoding.ZIP, decoding.OLD_EXCEL):
            records = workbook_records(path, name, wanted, sheet)
            # Numbers in a workbook arrive with a decimal point, as in a comma-separated file.
            return sheet_of_records(records, name, wanted, spool, delimiter=",")
        return _text_sheet(path, name, wanted, spool)
    except UnicodeError as error:
        raise DataError(f"{name} {decoding.UNKNOWN_ENCODING}") from error
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{name} cannot be read: {first_line(error)}.") from error


def _text_sheet(path: Path, name: str, wanted: Collection[str], spool: Path) -> Sheet:
    with path.open("rb") as raw:
        # Counted first, since parsing so many rows takes minutes.
        lines = accumulate(block.count(b"\n") for block in decoding.blocks(raw, 2**22))
        if any(count - 1 > limits.ROWS for count in lines):
            raise DataError(f"{name} has over {limits.ROWS:,} rows, the limit. Use a sample.")
        raw.seek(0)
        encoding = decoding.text_encoding(raw)
    if not encoding:
        raise DataError(f"{name} is not a table in CSV, TSV, Parquet or xlsx format.")
    with path.open(encoding=encoding) as file:
        delimiter, records = split_records(file, name, wanted)
        return sheet_of_records(records, name, wanted, spool, delimiter)


def _parquet_sheet(path: Path, name: str) -> Sheet:
    with pq.ParquetFile(path) as file:
        columns = [c for c in file.schema_arrow.names if not c.startswith("__index_level_")]
        n_rows = file.metadata.num_rows
    limits.require_at_most(n_rows, limits.ROWS, f"Rows in {name}", "Use a sample.")

    def read(position: int) -> pd.Series:
        try:
            with pq.ParquetFile(path) as file:
                column = file.read([columns[position]]).column(0)
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"{name} cannot be read: {first_line(error)}.") from error
        # As floats, long identifiers would lose their last digits.
        exact = pa.types.is_integer(column.type) and column.null_count
        return column.to_pandas(types_mapper=pd.ArrowDtype if exact else None)

    return Sheet(name, [tidy(column) for column in columns], read, np.arange(n_rows), delimiter=",")
