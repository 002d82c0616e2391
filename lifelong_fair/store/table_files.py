"""Writes a DataFrame in the format that its file name asks for."""

from pathlib import Path

import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from lifelong_fair.errors import ConfigError
from lifelong_fair.safe_writes import atomic_write

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"[+-]?\d+(?:\.\d+)?"


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (*_DELIMITERS, ".parquet"):
        raise ConfigError(f"{path} must end in .csv, .tsv or .parquet.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    check_table_name(path)
    delimiter = _DELIMITERS.get(path.suffix.lower())
    with atomic_write(path) as file:
        if delimiter is None:
            file.write(frame.to_parquet(index=False))
        else:
            safe = pd.DataFrame({name: _as_text(column) for name, column in frame.items()})
            header = list(_as_text(pd.Series(frame.columns)))
            safe.to_csv(file, sep=delimiter, index=False, header=header, lineterminator="\n")


def _as_text(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if is_numeric_dtype(column) or is_bool_dtype(column):
        return column
    text = column.astype("str")
    return text.mask(text.str.contains(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
