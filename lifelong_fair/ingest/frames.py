"""Tables that are already in memory, of whichever library."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lifelong_fair.errors import DataError


def as_frame(table: Any, what: str) -> pd.DataFrame:
    """Of pandas, polars or Arrow, or a NumPy array with named fields. `what` is for the message."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, np.ndarray) and table.dtype.names:
        return pd.DataFrame(table)
    if hasattr(table, "__arrow_c_stream__") and len(getattr(table, "shape", "..")) == 2:
        arrow = pa.table(table)
        columns = pd.DataFrame(dict(enumerate(map(as_series, arrow.columns))), copy=False)
        return columns.set_axis(arrow.column_names, axis=1)
    kind = type(table).__name__
    advice = (
        "It has no column names: give pandas.DataFrame(values, columns=names)."
        if hasattr(table, "shape")
        else "Give a DataFrame of pandas or polars, or one file, folder or quoted glob."
    )
    raise DataError(f"{what} is of the type {kind}, and not a table. {advice}")


def as_series(column: pa.ChunkedArray) -> pd.Series:
    # As floats, long identifiers would lose their last digits.
    exact = pa.types.is_integer(column.type) and column.null_count
    return column.to_pandas(types_mapper=pd.ArrowDtype if exact else None)
