"""When a task that has been learned may come again, and how its rows are recognised."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lifelong_fair.errors import ConfigError, NeedsError, listed
from lifelong_fair.strategy.base import Strategy, takes_late_labels
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows

NEARLY_ALL = 0.9
# A share that is approved of fewer rows than this could be out by over 5 points.
_WHOLE = 0.95
SKETCH_ROWS = 200
# Coarse enough that a file saved by another program gives the same steps.
_STEPS_PER_UNIT = 256
_CHUNK_ROWS = 4096


class Met(NamedTuple):
    """What was noted of a task when it was last learned. What is not known is 0 or empty.

    `labels` is 0 unless they were trained on. `groups` and `classes` have the rows of each.
    """

    rows: int
    labels: int
    groups: Sequence[int] = ()
    sketch: Sequence[int] = ()
    classes: Sequence[int] = ()


def check_own_rows(tasks: Mapping[str, Rows], before: Mapping[str, Met], flag: str) -> None:
    """Rows that come again replace the task's, and its rule is set afresh from them."""
    for task, rows in tasks.items():
        met = before[task]
        shared, both = _shared_rows(met, rows), (met.rows, len(rows))
        if shared >= NEARLY_ALL * max(both) and min(both) >= _WHOLE * max(both):
            continue
        if len(rows) < met.rows and shared > len(rows) / 2:
            raise ConfigError(
                f"{task!r} had {met.rows:,} rows, and these are only {len(rows):,} of them. A "
                "part, such as the approved, would set its rates wrongly. Give all its rows, with "
                f"the label blank where it is not known. If these are a random sample, add {flag}."
            )
        why = f"only about {shared / len(rows):.0%} of these rows were in it"
        raise ConfigError(
            f"The model has learned a task {task!r}, and "
            f"{why if met.sketch else 'cannot tell that these are its rows'}. If they are a new "
            f"task's, give it another name. If they stand for all of {task!r}, add {flag}."
        )


def _shared_rows(met: Met, rows: Rows) -> float:
    """With no sketch, the sizes must be just the same."""
    if met.sketch:
        return min(len(rows), met.rows * share_found(met.sketch, rows))
    groups = rows.group.bincount(minlength=len(met.groups)).tolist() if met.groups else []
    return met.rows * (len(rows) == met.rows and groups == list(met.groups))


def check_late_labels(
    name: str, strategy: Strategy, tasks: Mapping[str, Rows], before: Mapping[str, Met]
) -> None:
    """`tasks` has all rows of each task that comes again."""
    labels = {task: rows.y.numpy() for task, rows in tasks.items()}
    known = {task: y[~np.isnan(y)] for task, y in labels.items()}
    if stale := [task for task in labels if len(known[task]) <= before[task].labels]:
        raise ConfigError(
            f"The model has already learned: {listed(stale)}. A task may come again only with more "
            "labels than it had: give all its rows, with every label known so far. If these are "
            "a new task's rows, give it another name."
        )
    if labels and not takes_late_labels(strategy):
        raise NeedsError(f"{name} learns labels in its first step only, so late ones are no use.")
    whole = [task for task, y in labels.items() if len(known[task]) >= NEARLY_ALL * len(y)]
    if alike := [task for task in whole if len(np.unique(known[task])) < 2]:
        raise ConfigError(
            f"Nearly every row of {listed(alike)} has the same label, which would teach nothing "
            "true. Give all its rows, with the label blank where it is not known."
        )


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
