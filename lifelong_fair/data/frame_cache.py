"""Parsed tables, kept in the cache as Parquet."""

from collections.abc import Callable
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from lifelong_fair.errors import RecordError
from lifelong_fair.machine import cache_folder
from lifelong_fair.safe_writes import atomic_write


def cached_frame(key: str, parse: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """`key` is a digest of all that `parse` depends on."""
    path = cache_folder() / "parsed" / f"{key[:32]}.parquet"
    # A cache that is damaged or read-only is passed over.
    with suppress(OSError, ValueError, pa.ArrowException):
        return pd.read_parquet(path, page_checksum_verification=True)
    frame = parse()
    with suppress(OSError, RecordError, TypeError, ValueError, pa.ArrowException):
        stored = frame.to_parquet(write_page_checksum=True)
        # Parquet does not keep every type, and a cached run must equal the first.
        if pd.read_parquet(pa.BufferReader(stored)).dtypes.equals(frame.dtypes):
            with atomic_write(path) as file:
                file.write(stored)
    return frame
