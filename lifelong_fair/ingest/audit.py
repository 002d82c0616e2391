"""Things about a table that would mislead a reader of its results."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair.errors import listed
from lifelong_fair.ingest.labels import READERS

SMALL_TASK_ROWS = 50
LEAK_STRENGTH = 0.99
_LEAK_SAMPLE = 20_000
_MIN_ROWS = 10


def audit(
    features: pd.DataFrame,
    label: NDArray[np.float32],
    group: pd.Categorical,
    task: pd.Categorical,
    target: str,
) -> Iterator[str]:
    sizes = task.value_counts()
    if small := [f"{name} ({rows})" for name, rows in sizes.items() if rows < SMALL_TASK_ROWS]:
        yield f"Tasks under {SMALL_TASK_ROWS} rows are kept, but are noisy: {listed(small, 8)}."
    groups_of_task = pd.Series(group.codes).groupby(task, observed=True).nunique()
    if lone := list(groups_of_task.index[groups_of_task < 2]):
        yield f"Tasks with one group are learned, but have no gap: {listed(lone, 8)}."
    labelled = np.flatnonzero(~np.isnan(label))
    rows = labelled[:: max(1, len(labelled) // _LEAK_SAMPLE)]
    seen = label[rows]
    if not len(seen) or min((seen > seen.min()).sum(), (seen < seen.max()).sum()) < _MIN_ROWS:
        return
    for name, column in features.iloc[rows].items():
        if _separation(column, seen, target) >= LEAK_STRENGTH:
            yield (
                f"Warning: {name!r} all but equals the label. If it is not known at prediction "
                f"time, leave it out with --drop {name!r}."
            )


def _separation(column: pd.Series, label: NDArray[np.float32], target: str) -> float:
    """One column's AUC on its own or, for a numeric label, its rank correlation."""
    is_category = column.dtype == "category"
    if is_category:
        # Each category's mean label without the row itself, or rare categories would look perfect.
        by_category = pd.Series(label, dtype=float).groupby(column.cat.codes.to_numpy())
        others = by_category.transform("size") - 1
        score = (by_category.transform("sum") - label) / others.where(others > 0)
        score = score.fillna(label.mean())
    else:
        score = column.fillna(column.min() - 1).fillna(0)
    rising, falling = READERS[target].association(label, score)
    return rising if is_category else max(rising, falling)
