"""A DataFrame as a file, in the format that its name asks for, and how such a file is known."""

import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from lifelong_fair.errors import ConfigError, DataError
from lifelong_fair.safe_writes import Mark

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^[=+\-@\t\r]"
# The writer takes about 300 bytes of memory for each row of a group.
_GROUP_ROWS = 8192
_NUMBER = r"[+-]?\d+(?:\.\d+)?"


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (*_DELIMITERS, ".parquet"):
        raise ConfigError(f"{path} must end in .csv, .tsv or .parquet.")


def table_bytes(frame: pd.DataFrame, path: Path) -> bytes:
    if (delimiter := _DELIMITERS.get(path.suffix.lower())) is None:
        return bytes(frame.to_parquet(index=False, row_group_size=_GROUP_ROWS))
    safe = pd.DataFrame({name: _as_text(column) for name, column in frame.items()})
    header, content = list(_as_text(pd.Series(frame.columns))), BytesIO()
    safe.to_csv(content, sep=delimiter, index=False, header=header, lineterminator="\n")
    return content.getvalue()


def _as_text(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if is_numeric_dtype(column) or is_bool_dtype(column):
        return column
    text = column.astype("str")
    if not (suspect := text.str.contains(_FORMULA)).any():
        return text
    return text.mask(suspect & ~text.str.fullmatch(_NUMBER), "'" + text)


def first_columns(pattern: str) -> Mark:
    """The mark of a table. `pattern` is for the names of its columns, with commas between."""

    def has_them(path: Path) -> bool:
        if delimiter := _DELIMITERS.get(path.suffix.lower()):
            names = list(pd.read_csv(path, sep=delimiter, nrows=0))
        else:
            import pyarrow.parquet as pq  # Late, here and below: a ranking needs no reader.

            names = pq.read_schema(path).names
        return bool(re.match(pattern, ",".join(name.replace(",", " ") for name in names)))

    return has_them


def tables_in(*data: object) -> Iterator[Path]:
    """The files that each ``--data`` names. A DataFrame, or images alone, name none."""
    from lifelong_fair.readers.files.finding import find_files

    for one in (one for one in data if isinstance(one, str | Path)):
        with suppress(DataError):
            yield from (found.path for found in find_files(str(one), ())[0])
