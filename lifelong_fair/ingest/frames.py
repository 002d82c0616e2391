"""Tables that are already in memory, of whichever library."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lifelong_fair.errors import DataError

_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")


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
