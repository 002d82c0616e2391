"""Recognises a task's rows when they come again, from a few checksums of them."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.contract.pixels import Pixels
from lifelong_fair.contract.rows import Rows

SKETCH_ROWS = 200
# Coarse enough that a file saved by another program gives the same steps.
_STEPS_PER_UNIT = 256
_CHUNK_ROWS = 4096


def checksums(rows: Rows) -> np.ndarray:
    """One for each row, of its inputs and its group, in ascending order. Equal rows' differ."""
    held: Any = rows.held
    x, image = (held.others, held.image) if isinstance(held, Pixels) else (held, held[:, :0])
    chunks = ((part * _STEPS_PER_UNIT).round().int() for part in x.split(_CHUNK_ROWS))
    steps = (row for chunk in chunks for row in chunk.contiguous().numpy())
    parts = zip(steps, image.contiguous().numpy(), rows.group.tolist(), strict=True)
    sums = pd.Series([zlib.crc32(own, zlib.crc32(pixels, group)) for own, pixels, group in parts])
    numbered = sums.to_numpy(np.uint64) << 32 | sums.groupby(sums).cumcount().to_numpy(np.uint64)
    return np.sort(pd.util.hash_array(numbered) >> 32)


def sketch_of(rows: Rows) -> list[int]:
    """The least checksums: a random sample that is the same in any order of the rows."""
    return list(checksums(rows)[:SKETCH_ROWS].tolist())


def share_found(sketch: Sequence[int], rows: Rows) -> float:
    """Of the rows that were sketched, about how many are among these."""
    return float(np.isin(sketch, checksums(rows)).mean())


def digest_of(rows: Rows) -> int:
    """The same for the same rows in any order."""
    return int(checksums(rows).sum())
