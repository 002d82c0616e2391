"""Things about a table that would mislead a reader of its results."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from lifelong_fair.errors import listed
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.labels import doubtful_labels
from lifelong_fair.readers.doubts import GROUP_COPY, LABEL_COPY, OTHER_CODES, Doubt
from lifelong_fair.readers.pitfalls.copies import copies_of
from lifelong_fair.readers.pitfalls.units import other_units
from lifelong_fair.readers.purpose import PURPOSE
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.task_table import TaskTable

SMALL_TASK_ROWS = 50
_MIN_ROWS = 10


def doubts_about(
    table: TaskTable, cells: Cells, sensitive: Mapping[str, pd.Categorical]
) -> Iterator[Doubt]:
    """`sensitive` are the columns that the group is made of."""
    rows = table.features, table.task.codes, table.people
    yield from doubtful_labels(cells, table.task)
    yield from copies_of(LABEL_COPY, [table.label], *rows, KINDS[table.recipe.target].has_classes)
    yield from copies_of(GROUP_COPY, [column.codes for column in sensitive.values()], *rows)
    yield from other_units(table.features, table.task.codes, table.tasks)
    for name, groups in sensitive.items():
        if name not in map(cells.find, cells.roles.cut):
            yield from _coded_otherwise(name, groups, table.task, is_group=True)
    for feature, column in table.features.select_dtypes("category").items():
        yield from _coded_otherwise(str(feature), column.array, table.task, is_group=False)


def pitfalls(table: TaskTable) -> Iterator[str]:
    """What limits a table's figures, and leaves them true."""
    yield from _small_tasks(table)
    if not PURPOSE.get().has_later_labels:
        yield from _unlearnable_classes(table)
    yield from _blank_in_tasks(table)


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
    groups = pd.Series(table.group.codes).groupby(table.task, observed=False).nunique()
    if lone := list(groups.index[groups == 1]):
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


def _coded_otherwise(
    name: str, column: pd.Categorical, task: pd.Categorical, is_group: bool
) -> Iterator[Doubt]:
    """As where one file has F and M, and the next has 1 and 2. Each region has its own branches."""
    present = np.zeros((len(task.categories), len(column.categories) + 1), dtype=bool)
    present[task.codes, column.codes] = True
    present = present[:, :-1]
    is_varied = present.sum(axis=1) > 1
    apart = np.flatnonzero(is_varied & is_varied[0] & ~(present & present[0]).any(axis=1))
    if not len(apart):
        return
    first = column.categories[present[0]]
    recoded = [at for at in apart if are_codes_for(first, column.categories[present[at]])]
    at = (recoded or apart)[0]
    advice = (
        f"It has {listed(first, 3)}, and {task.categories[at]} has "
        f"{listed(column.categories[present[at]], 3)}. If they mean the same, write them alike."
    )
    yield Doubt(OTHER_CODES, (name,), advice, grave=is_group or bool(recoded))


def are_codes_for(one: pd.Index, other: pd.Index) -> bool:
    """As many numbers as the other has words, or the starts of its words."""
    short, long = sorted(
        (sorted(map(fold, values)) for values in (one, other)), key=lambda own: len("".join(own))
    )
    if len(short) != len(long):
        return False
    are_numbered = all(map(str.isdigit, short)) and not any(map(str.isdigit, "".join(long)))
    return are_numbered or all(map(str.startswith, long, short))
