"""One file's or one DataFrame's table, read a column at a time."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from lifelong_fair.errors import DataError

Record = tuple[int, list[str]]
"""A row of a file: its line number and its cells."""
_END_OF_FILE = "\x1a"
_INVISIBLE = re.compile("[\x00\u200b\u200e\u200f\u2060\ufeff]")
_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")


def tidy(text: object) -> str:
    """Text without stray spaces or invisible marks, and with its accents composed."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", str(text))).split())


def fold(text: object) -> str:
    """The form in which two spellings of one name are equal."""
    plain = unicodedata.normalize("NFKC", tidy(text)).casefold().replace("\u2019", "'")
    # A full stop after a word is punctuation, as in Adult's ">50K."
    return plain[:-1] if re.search(r"\w\.$", plain) else plain


def has_content(cell: str) -> bool:
    return bool(cell.strip()) and cell != _END_OF_FILE


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns of cells: text as the file has it, or already typed.

    Attributes
    ----------
    name : str
        What messages and ``predictions.parquet`` call it.
    read : callable
        Gives the column at a position in `header`.
    rows : array
        Each row's position among the source's data rows.
    lines : array, optional
        Each row's line in the file, for messages.
    task_name : str
        The task that its name stands for; empty for a lone DataFrame, which has no name.
    keys : sequence of str
        The columns that come from the names of its folders, such as ``site=north``.
    encoding : str, optional
        The text encoding that the user named, if it was read in that.
    excerpt : mapping
        By position, the first and last rows of a text file or workbook, and any that say "total".
    folder : Path
        Where the paths in its cells start from.
    levels : sequence of str
        The columns that come from a DataFrame's index, and that nothing asked for.
    """

    name: str
    header: Sequence[str]
    read: Callable[[int], pd.Series]
    rows: NDArray[np.int64]
    lines: NDArray[np.int64] | None = None
    delimiter: str = ""
    task_name: str = ""
    notices: list[str] = field(default_factory=list)
    keys: Sequence[str] = ()
    encoding: str | None = None
    excerpt: Mapping[int, list[str]] = field(default_factory=dict)
    folder: Path = Path()
    levels: Sequence[str] = ()

    def where(self, position: int) -> str:
        if self.lines is None:
            return f"row {self.rows[position]} (from 0) of {self.name}"
        return f"line {self.lines[position]} of {self.name}"

    @classmethod
    def of_frame(
        cls, frame: pd.DataFrame, name: str, wanted: Collection[str], rows: pd.Index | None = None
    ) -> "Sheet":
        """A level of the index is a column too, if it alone has its name."""
        positions = np.arange(len(frame)) if rows is None else rows.to_numpy(np.int64)
        taken, asked = set(map(fold, frame.columns)), set(map(fold, wanted))
        named = {
            at: tidy(n) for at, n in enumerate(frame.index.names) if n and fold(n) not in taken
        }
        frame = frame.assign(**{n: frame.index.get_level_values(at) for at, n in named.items()})
        levels = [level for level in named.values() if fold(level) not in asked]
        header = [tidy(column) for column in frame.columns]

        def read(at: int) -> pd.Series:
            return with_far_dates_as_text(frame.iloc[:, at].reset_index(drop=True))

        return cls(name, header, read, positions, levels=levels)


def as_frame(table: Any, what: str) -> pd.DataFrame:
    """Of pandas, polars or Arrow, or a NumPy array with named fields. `what` is for the message."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, np.ndarray) and table.dtype.names:
        return pd.DataFrame(table)
    if hasattr(table, "__arrow_c_stream__") and len(getattr(table, "shape", "..")) == 2:
        arrow = pa.table(_without_wide_integers(table))
        columns = pd.DataFrame(dict(enumerate(map(as_series, arrow.columns))), copy=False)
        return columns.set_axis(arrow.column_names, axis=1)
    kind = type(table).__name__
    advice = (
        "It has no column names: give pandas.DataFrame(values, columns=names)."
        if hasattr(table, "shape")
        else "Give a DataFrame of pandas or polars, or one file, folder or quoted glob."
    )
    raise DataError(f"{what} is of the type {kind}, and not a table. {advice}")


def _without_wide_integers(table: Any) -> Any:
    """Arrow has no type for polars' integers of 128 bits. As text, they keep every digit."""
    types = zip(getattr(table, "columns", ()), getattr(table, "dtypes", ()), strict=False)
    wide = {name: str for name, kind in types if str(kind).endswith("Int128")}
    return table.cast(wide) if wide else table


def as_series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_date(column.type):
        dates = column.to_pandas(date_as_object=False)
        if (readable := with_far_dates_as_text(dates)) is not dates:
            return readable
    # As floats, long identifiers would lose their last digits.
    exact = pa.types.is_integer(column.type) and column.null_count
    return with_far_dates_as_text(column.to_pandas(types_mapper=pd.ArrowDtype if exact else None))


def with_far_dates_as_text(column: pd.Series) -> pd.Series:
    """Python has no date past 9999, which a database may write for never. ISO 8601 signs it."""
    if column.dtype.kind != "M" or isinstance(column.dtype, pd.ArrowDtype):
        return column
    # Its zone may move a moment to the next day.
    margin = np.timedelta64(column.dt.tz is not None, "D")
    days = (column.dt.tz_convert(None) if margin else column).to_numpy().astype("datetime64[D]")
    if not (is_far := (days > _LAST_DAY - margin) | (days < _FIRST_DAY + margin)).any():
        return column
    text = column.mask(is_far).astype("str")
    far = pd.Series(np.datetime_as_string(days[is_far]), dtype="str")
    far = far.str.replace(r"^(\d{5})", r"+\1", regex=True)
    text[is_far] = far.str.replace(r"^-(\d{3}-)", r"-0\1", regex=True).to_numpy()
    return text
