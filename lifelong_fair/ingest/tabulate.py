"""Builds a `TaskTable` from cells and their roles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair import limits
from lifelong_fair.errors import ConfigError, DataError, listed, unknown
from lifelong_fair.ingest.audit import audit
from lifelong_fair.ingest.categories import natural_key, spelling
from lifelong_fair.ingest.features import infer_features
from lifelong_fair.ingest.groups_and_tasks import FEWER_TASKS, read_group, read_task
from lifelong_fair.ingest.labels import READERS, read_label
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.recipe import Recipe
from lifelong_fair.ingest.roles import Roles
from lifelong_fair.ingest.sheet import Sheet, fold
from lifelong_fair.ingest.task_table import TaskTable
from lifelong_fair.ingest.user_files import Data, open_sheets
from lifelong_fair.options import instantiate

OUTPUT_COLUMNS = ("source", "row", "task", "group", "label", "score", "prediction")


def tabulate(data: Data, **roles: Any) -> TaskTable:
    """Divide a DataFrame or files into tasks. `roles` are the options of `TableBenchmark`."""
    parsed = instantiate(Roles, roles)
    with open_sheets(data, parsed.named_columns) as sheets:
        return build_table(sheets, parsed)


def build_table(sheets: Sequence[Sheet], roles: Roles, time_ordered: bool = False) -> TaskTable:
    if roles.task is None and len(sheets) == 1:
        raise ConfigError(
            "--task is required: name the column of tasks, or give a folder with one file per task."
        )
    cells = Cells(sheets, roles, saved={})
    reserved = _reserved_columns(cells)
    group, task = keep_assigned_rows(cells, read_task(cells))
    if len(group.categories) < 2:
        raise DataError(
            f"The sensitive column {listed(map(repr, roles.sensitive))} has one group only "
            f"({group.categories[0]!r}), so there is no gap to measure. Choose another --sensitive."
        )
    values = READERS[roles.target].values(cells, cells.find(roles.label, "label"))
    label = read_label(cells, values)
    task = task.reorder_categories(_arrival_order(cells, task, label))
    _require_varied_label(cells, task, label, values)
    # By name, so that the order of a file's columns cannot change a result.
    names = sorted(set(cells.columns) - reserved, key=natural_key)
    features, kinds = infer_features(cells, names)
    return TaskTable(
        features,
        label,
        group,
        task,
        origin(cells),
        Recipe.of(cells, kinds, values),
        # Months that have not happened yet cannot be looked at.
        lookahead=1 if time_ordered or roles.period else None,
        notices=(*cells.notices, *audit(features, label, group, task, roles.target)),
    )


def _reserved_columns(cells: Cells) -> set[str]:
    """The columns that are not features, each checked to exist and to have one role."""
    roles = cells.roles
    named = [("label", roles.label), *(("sensitive", name) for name in roles.sensitive)]
    named += [(role, name) for role, name in (("task", roles.task), ("id", roles.id)) if name]
    taken: dict[str, str] = {}
    for role, name in named:
        column = cells.find(name, role)
        if column in taken:
            raise ConfigError(f"Column {column!r} is given as both --{taken[column]} and --{role}.")
        taken[column] = role
    return {*taken, *(cells.find(name, "--drop") for name in roles.drop)}


def keep_assigned_rows(cells: Cells, task: pd.Categorical) -> tuple[pd.Categorical, pd.Categorical]:
    """Leave out, with a notice, rows with no group or task and tasks under the size asked for."""
    roles, group = cells.roles, read_group(cells)
    for column, names in ((task, [roles.task]), (group, roles.sensitive)):
        blank, shown = column.isna(), " or ".join(map(repr, names))
        if blank.all():
            raise DataError(f"Column {shown} is blank in every row.")
        if blank.any():
            cells.notices.append(
                f"Left out {blank.sum():,} row(s) where {shown} is blank, "
                f"the first on {cells.where(int(blank.argmax()))}."
            )
    assigned = task.notna() & group.notna()
    sizes = task[assigned].value_counts()
    small = sizes.index[sizes < roles.min_task_rows]
    if len(small) == len(sizes):
        raise DataError(f"No task has {roles.min_task_rows:,} or more rows. Lower --min-task-rows.")
    if len(small):
        cells.notices.append(
            f"Left out tasks with under {roles.min_task_rows:,} usable row(s): "
            f"{listed((f'{name} ({sizes[name]})' for name in small), 8)}."
        )
    what = f"Tasks in column {roles.task!r}" if roles.task else "Task files"
    limits.require_at_most(len(sizes) - len(small), limits.TASKS, what, FEWER_TASKS)
    kept = assigned & ~task.isin(small)
    cells.keep(kept)
    return group[kept].remove_unused_categories(), task[kept].remove_unused_categories()


def _arrival_order(cells: Cells, task: pd.Categorical, label: NDArray[np.float32]) -> list[str]:
    roles, by_key = cells.roles, {fold(name): name for name in task.categories}
    leading = []
    for name in (*([] if roles.first_task is None else [roles.first_task]), *roles.task_order):
        if fold(spelling(name)) not in by_key:
            raise DataError(unknown("task", name, task.categories))
        leading.append(by_key[fold(spelling(name))])
    if not leading:
        leading = [task[~np.isnan(label)].value_counts().idxmax()]
        if roles.period and leading[0] != task.categories[0]:
            cells.notices.append(
                f"Starting from {leading[0]}, which has most labels, though "
                f"{task.categories[0]} is earlier. For strict time order, use --first-task."
            )
    return list(dict.fromkeys([*leading, *task.categories]))


def _require_varied_label(
    cells: Cells, task: pd.Categorical, label: NDArray[np.float32], values: tuple[str, ...]
) -> None:
    present = np.unique(label[(task.codes == 0) & ~np.isnan(label)])
    if len(present) < 2:
        reader = READERS[cells.roles.target]
        shown = [reader.text(value, values) for value in present]
        raise DataError(
            f"In the first task, {task.categories[0]!r}, the label column {cells.roles.label!r} "
            f"has {f'only the value {shown[0]!r}' if shown else 'no value'}. Learning needs "
            f"{reader.variety}: choose another with --first-task."
        )


def origin(cells: Cells) -> pd.DataFrame:
    """The columns that tie a prediction to its row: the source, the position and any ID."""
    frame = pd.DataFrame({"row": np.concatenate([s.rows for s in cells.sheets])[cells.kept]})
    if cells.sheets[0].task_name:
        sources = pd.Index([sheet.name for sheet in cells.sheets], dtype=str)
        frame.insert(0, "source", sources[cells.sheet_of_row])
    if (name := cells.roles.id) and name in cells:
        name = cells.find(name)
        frame[f"id_{name}" if name in OUTPUT_COLUMNS else name] = cells.raw(name)
    return frame
