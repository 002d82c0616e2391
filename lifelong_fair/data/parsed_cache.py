"""Keeps a benchmark's parsed table, so that its files are parsed once."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from lifelong_fair.data.data_file import DataFile, cache_folder
from lifelong_fair.errors import RecordError
from lifelong_fair.safe_writes import atomic_write


def parsed_once(
    files: Sequence[DataFile], parse: Callable[..., pd.DataFrame], options: Mapping[str, Any]
) -> pd.DataFrame:
    """`parse` applied to the files' bytes. A cache that is damaged or read-only is passed over."""
    # Verified even when cached, so that a corrupt file is reported on every machine alike.
    contents = [file.read() for file in files]
    path = _cache_path(files, parse, options)
    if path is None:
        return parse(*contents)
    with suppress(OSError, ValueError, pa.ArrowException):
        return pd.read_parquet(path, page_checksum_verification=True)
    frame = parse(*contents)
    with suppress(OSError, RecordError, TypeError, ValueError, pa.ArrowException):
        stored = frame.to_parquet(write_page_checksum=True)
        # Parquet does not keep every type, and a cached run must equal the first.
        if pd.read_parquet(pa.BufferReader(stored)).dtypes.equals(frame.dtypes):
            with atomic_write(path) as file:
                file.write(stored)
    return frame


def _cache_path(
    files: Sequence[DataFile], parse: Callable[..., pd.DataFrame], options: Mapping[str, Any]
) -> Path | None:
    """Named by the data, the options and the source of every module that defines the benchmark."""
    owner = type(parse.__self__)  # type: ignore[attr-defined]
    try:
        code = [Path(inspect.getfile(cls)).read_bytes() for cls in owner.__mro__[:-1]]
    except (OSError, TypeError):
        return None
    facts = [owner.__qualname__, [file.sha256 for file in files], dict(options), pd.__version__]
    key = hashlib.sha256(b"".join([repr(facts).encode(), *code])).hexdigest()
    return cache_folder() / "parsed" / f"{key[:32]}.parquet" if files else None
