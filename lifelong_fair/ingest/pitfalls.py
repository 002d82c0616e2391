"""Things about a table that would mislead a reader of its results."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from lifelong_fair.errors import listed
from lifelong_fair.ingest.labels import READERS
from lifelong_fair.ingest.task_table import TaskTable

SMALL_TASK_ROWS = 50
LEAK_STRENGTH = 0.95
COPY_STRENGTH = 0.98
_SAMPLE = 20_000
_MIN_ROWS = 10
_BIN_ROWS, _MOST_BINS = 5, 200
_MANY_REPEATS = 0.01


def pitfalls(table: TaskTable, sensitive: Mapping[str, pd.Categorical]) -> Iterator[str]:
    """`sensitive` are the columns that the group is made of."""
    yield from _small_tasks(table)
    yield from _unlearnable_classes(table)
    yield from _label_leaks(table)
    yield from _group_leaks(table.features, sensitive)
    yield from _blank_in_tasks(table)
    categories = table.features.select_dtypes("category")
    for name, column in (*sensitive.items(), *((n, c.array) for n, c in categories.items())):
        yield from _coded_otherwise(name, column, table.task)
    if table.people is None:
        yield from _repeated_rows(table)


def _small_tasks(table: TaskTable) -> Iterator[str]:
    sizes = dict(zip(table.tasks, table.task.value_counts(), strict=True))
    if small := [f"{name} ({rows})" for name, rows in sizes.items() if 0 < rows < SMALL_TASK_ROWS]:
        yield f"Tasks under {SMALL_TASK_ROWS} rows are kept, but are noisy: {listed(small, 8)}."
    labels = zip(table.tasks, table.labels_by_task, strict=True)
    if few := [f"{name} ({n})" for name, n in labels if 0 < n < SMALL_TASK_ROWS <= sizes[name]]:
        yield (
            f"Tasks with under {SMALL_TASK_ROWS} labels have a noisy accuracy, which counts for "
            f"little in the mean: {listed(few, 8)}."
        )
    groups_of_task = pd.Series(table.group.codes).groupby(table.task, observed=True).nunique()
    if lone := list(groups_of_task.index[groups_of_task < 2]):
        yield f"Tasks with one group are learned, but have no gap: {listed(lone, 8)}."


def _unlearnable_classes(table: TaskTable) -> Iterator[str]:
    # The first task has no rows here when tasks are added to a saved run.
    held = set(np.unique(table.label[table.task.codes == 0]))
    if held and (
        lacking := [name for at, name in enumerate(table.recipe.classes) if at not in held]
    ):
        yield (
            f"The first task, {table.tasks[0]!r}, has no row of some classes, which only "
            f"--labelled all can teach: {listed(lacking, 8)}."
        )


def _label_leaks(table: TaskTable) -> Iterator[str]:
    labelled = np.flatnonzero(~np.isnan(table.label))
    rows = labelled[:: max(1, len(labelled) // _SAMPLE)]
    seen = table.label[rows]
    if not len(seen) or min((seen > seen.min()).sum(), (seen < seen.max()).sum()) < _MIN_ROWS:
        return
    for name, column in table.features.iloc[rows].items():
        if len(table.recipe.classes) > 2:
            strength = _recall_by_bins(column, seen.astype(int))
        else:
            strength = _separation(column, seen, table.recipe.target)
        if strength >= LEAK_STRENGTH:
            yield (
                f"Warning: {name!r} all but equals the label. If it is not known at prediction "
                f"time, leave it out with --drop {name!r}."
            )


def _separation(column: pd.Series, label: np.ndarray, target: str) -> float:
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


def _recall_by_bins(column: pd.Series, label: np.ndarray) -> float:
    """The balanced accuracy of giving each row the commonest class of the others in its bin."""
    counts = _counts_by_bin(_bins(column), label, label.max() + 1)
    runner_up, sizes = np.sort(counts, axis=1)[:, -2:-1], counts.sum(axis=0)
    right = (counts * (counts - 1 > runner_up)).sum(axis=0)
    return float(np.mean(right[sizes > 0] / sizes[sizes > 0]))


def _counts_by_bin(bins: np.ndarray, codes: np.ndarray, values: int) -> np.ndarray:
    counts = np.zeros((bins.max() + 1, values), dtype=int)
    np.add.at(counts, (bins, codes), 1)
    return counts


def _group_leaks(features: pd.DataFrame, sensitive: Mapping[str, pd.Categorical]) -> Iterator[str]:
    for name, source in group_copies(features, sensitive):
        yield (
            f"Warning: {name!r} gives away the sensitive column {source!r}, so a strategy "
            f"that is said not to see the group does. Leave it out with --drop {name!r}."
        )


def group_copies(
    features: pd.DataFrame, sensitive: Mapping[str, pd.Categorical]
) -> Iterator[tuple[str, str]]:
    """Each feature that gives a sensitive column away, with that column."""
    rows = slice(None, None, max(1, len(features) // _SAMPLE))
    for name, column in features.iloc[rows].items():
        bins = _bins(column)
        for source, groups in sensitive.items():
            counts = _counts_by_bin(bins, groups.codes[rows], len(groups.categories))
            # A blank may tell the group, or may be a gap in a copy that does.
            if _tells_a_group(counts) or _tells_a_group(counts[1:]):
                yield name, source


def _bins(column: pd.Series) -> np.ndarray:
    """For each row, its category or its range of numbers; 0 if it is blank."""
    if column.dtype == "category":
        return np.asarray(column.cat.codes.astype(int) + 1)
    share = column.rank(method="min", pct=True).fillna(0)
    return np.asarray(np.ceil(share * min(_MOST_BINS, len(column) // _BIN_ROWS)), dtype=int)


def _tells_a_group(counts: np.ndarray) -> bool:
    """Whether the bins that a group leads hold nearly all its rows, and nearly no others."""
    sizes, in_bin = counts.sum(axis=0), counts.sum(axis=1, keepdims=True)
    others = sizes.sum() - sizes
    # With about a row in each, any bins would do.
    leads = (2 * counts > in_bin) & (sizes.sum() >= 3 * np.count_nonzero(in_bin))
    is_caught = (leads * counts).sum(axis=0) >= COPY_STRENGTH * sizes
    is_alone = (leads * (in_bin - counts)).sum(axis=0) <= (1 - COPY_STRENGTH) * others
    return bool((is_caught & is_alone & (np.minimum(sizes, others) >= 2 * _MIN_ROWS)).any())


def _blank_in_tasks(table: TaskTable) -> Iterator[str]:
    rows = np.bincount(table.task.codes, minlength=len(table.tasks))
    learned_from = (table.task.codes == 0) & ~np.isnan(table.label)
    for name, column in table.features.items():
        filled = column.notna().to_numpy()
        # New rows that have no value at all are the encoding's to report.
        if filled.all() or not filled.any():
            continue
        if learned_from.any() and not filled[learned_from].any():
            yield (
                f"Warning: {name!r} is blank in every labelled row of the first task, "
                f"{table.tasks[0]!r}, so the model learns nothing of it there, and is given it "
                f"later. Start from another --first-task, or use --drop {name!r}."
            )
            continue
        empty = (np.bincount(table.task.codes, filled, len(rows)) == 0) & (rows >= _MIN_ROWS)
        if empty.any():
            tasks = listed(np.array(table.tasks)[empty], 8)
            yield f"{name!r} is blank in every row of some tasks, which go without it: {tasks}."


def _coded_otherwise(name: str, column: pd.Categorical, task: pd.Categorical) -> Iterator[str]:
    """As where one file has F and M, and the next has 1 and 2."""
    present = np.zeros((len(task.categories), len(column.categories) + 1), dtype=bool)
    present[task.codes, column.codes] = True
    present = present[:, :-1]
    is_varied = present.sum(axis=1) > 1
    apart = np.flatnonzero(is_varied & is_varied[0] & ~(present & present[0]).any(axis=1))
    if len(apart):
        first, other = (listed(column.categories[present[at]], 3) for at in (0, apart[0]))
        yield (
            f"Warning: {name!r} holds {first} in the first task, and no value of those in "
            f"{listed(task.categories[apart], 3)}, which has {other}. If they mean the same, "
            "write them alike."
        )


def _repeated_rows(table: TaskTable) -> Iterator[str]:
    """Rows of codes and counts repeat by chance. Those with images or rare measurements do not."""
    features = table.features.assign(**{name: one.codes for name, one in table.media.items()})
    is_first = ~pd.util.hash_pandas_object(features, index=False).duplicated().to_numpy()
    repeats, distinct = int((~is_first).sum()), int(is_first.sum())
    if repeats < max(_MIN_ROWS, _MANY_REPEATS * len(features)) or distinct < SMALL_TASK_ROWS:
        return
    numbers = features.select_dtypes("number")
    telling = sum(column[is_first].nunique() > distinct / 2 for _, column in numbers.items())
    if telling >= (1 if table.media else 2):
        yield (
            f"Warning: {repeats:,} rows repeat all the features of an earlier row. One person may "
            "then be in both the training and the test rows, which flatters a model. Remove the "
            "repeats, or name a column of people with --split-by."
        )
