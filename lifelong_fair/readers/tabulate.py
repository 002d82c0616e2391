"""Builds a `TaskTable` from cells and their roles."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair import limits
from lifelong_fair.errors import ConfigError, DataError, listed, unknown
from lifelong_fair.options import instantiate
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.features import infer_features
from lifelong_fair.readers.columns.groups_and_tasks import (
    FEWER_TASKS,
    Sensitive,
    crossed,
    read_sensitive,
    read_task,
)
from lifelong_fair.readers.columns.identifiers import read_people
from lifelong_fair.readers.columns.labels import READERS, read_label
from lifelong_fair.readers.doubts import FUTURE_FIRST, ROWS, Doubt, require_vouched
from lifelong_fair.readers.files.opening import Data, Opening, open_sheets
from lifelong_fair.readers.pitfalls.examine import doubts_about, pitfalls
from lifelong_fair.readers.pitfalls.repeats import repeated_people
from lifelong_fair.readers.pitfalls.returning import labelled_people, remembered, returning_people
from lifelong_fair.readers.purpose import PURPOSE
from lifelong_fair.readers.recipe import OWN_VALUES, Recipe
from lifelong_fair.readers.roles import Roles
from lifelong_fair.readers.sheet import Sheet, fold
from lifelong_fair.readers.spellings import matches, natural_key, spelling
from lifelong_fair.readers.task_table import Medium, TaskTable

OUTPUT_COLUMNS = ("source", "row", "task", "group", "score", *OWN_VALUES, *OWN_VALUES.values())


def tabulate(
    data: Data, *, sheet: str | None = None, encoding: str | None = None, **roles: Any
) -> TaskTable:
    """Divide a DataFrame or files into tasks. The keywords are the options of `OwnData`."""
    parsed = instantiate(Roles, roles)
    with open_sheets(data, Opening(parsed, sheet, encoding)) as sheets:
        return build_table(sheets, parsed)


def build_table(sheets: Sequence[Sheet], roles: Roles, time_ordered: bool = False) -> TaskTable:
    if roles.task is None and len(sheets) == 1:
        raise ConfigError(
            "--task is required: name the column of tasks, or give a folder with one file per "
            "task. If there is only one task, add a column with the same value in every row."
        )
    cells = Cells(sheets, roles)
    reserved = _reserved_columns(cells)
    sensitive, group, task = keep_assigned_rows(cells, read_task(cells))
    if len(group.categories) < 2:
        raise DataError(
            f"The sensitive column {listed(map(repr, roles.sensitive))} has one group only "
            f"({group.categories[0]!r}), so there is no gap to measure. Choose another --sensitive."
        )
    values = READERS[roles.target].values(cells, cells.find(roles.label, "label"))
    label = read_label(cells, values)
    _ = Recipe.of(cells, {}, values).favourable  # Refuses a bad one before the slow part.
    order, doubts = _arrival_order(cells, task, label)
    task = task.reorder_categories(order, ordered=False)
    _require_varied_label(cells, task, label, values)
    # By name, so that the order of a file's columns cannot change a result.
    names = sorted(set(cells.columns) - reserved, key=natural_key)
    features, kinds = infer_features(cells, names)
    table = TaskTable(
        features,
        label,
        group,
        task,
        origin(cells),
        Recipe.of(cells, kinds, values),
        # Months that have not happened yet cannot be looked at.
        lookahead=1 if time_ordered or roles.period else None,
        people=read_people(cells, task),
        doubts=doubts,
    )
    return examined(with_media(table, cells), cells, sensitive, PURPOSE.get().is_tested)


def with_media(table: TaskTable, cells: Cells) -> TaskTable:
    """Its images and texts are slow to read, and so come last."""
    way_out = "Merge some tasks, groups or classes."
    require_room_for_counts(table.recipe, len(table.tasks), len(table.groups), way_out)
    media = media_of(cells, table.recipe)
    recipe = replace(table.recipe, media={name: one.reading for name, one in media.items()})
    return replace(table, media=media, recipe=recipe)


def examined(table: TaskTable, cells: Cells, sensitive: Sensitive, is_tested: bool) -> TaskTable:
    """With its notices and doubts, unless a doubt is grave and nobody has vouched for it."""
    doubts, known = list(table.doubts), table.recipe.people or {}
    people = labelled_people(table, cells)
    repeats = chain(returning_people(known, people, cells), repeated_people(table, cells))
    # People come first: until they are kept whole, whatever is theirs alone looks like a copy.
    for doubt in chain(repeats if is_tested else (), doubts_about(table, cells, sensitive)):
        require_vouched(doubt, cells.roles.vouch, is_saved_run=bool(cells.saved))
        doubts.append(doubt)
    notices = *cells.notices, *pitfalls(table), *(doubt.notice for doubt in doubts)
    recipe = replace(table.recipe, people=remembered(known, people))
    return replace(table, recipe=recipe, notices=notices, doubts=tuple(doubts))


def require_room_for_counts(recipe: Recipe, tasks: int, groups: int, way_out: str) -> None:
    classes, what = len(recipe.classes), "Tasks x groups x labels x predictions"
    limits.require_at_most(tasks * groups * classes * (classes + 1), limits.COUNTS, what, way_out)


def media_of(cells: Cells, recipe: Recipe) -> dict[str, Medium]:
    if not cells.roles.media_columns:
        return {}
    # Imported late: it needs torch.
    from lifelong_fair.readers.media.reading import read_media

    return read_media(cells, bool(recipe.kinds), recipe.media)


def _reserved_columns(cells: Cells) -> set[str]:
    """The columns that are not features, each checked to exist and to have one role."""
    roles = cells.roles
    named = [("label", roles.label), *(("sensitive", name) for name in roles.sensitive)]
    optional: tuple[tuple[str, str | None], ...]
    optional = ("task", roles.task), ("id", roles.id), ("split-by", roles.split_by)
    optional += ("image", roles.image), *(("text", name) for name in roles.text)
    taken: dict[str, str] = {}
    for role, name in (*named, *((role, name) for role, name in optional if name)):
        column = cells.find(name, role)
        if column in taken and not _may_share(taken[column], role):
            raise _two_roles(column, taken[column], role)
        taken[column] = role
    others = {"drop": roles.drop, "categorical": roles.categorical, "numeric": roles.numeric}
    for role, names in others.items():
        for column in map(cells.find, filter(cells.__contains__, names)):
            if taken.get(column) in ("image", "text"):
                raise _two_roles(column, taken[column], role)
    for name in set(map(fold, roles.vouch)) - {ROWS}:
        cells.find(name, "--vouch")
    # Without --task, the folders' keys are the task.
    keys = [key for sheet in cells.sheets for key in sheet.keys if roles.task is None]
    # A DataFrame's index is read only to find people, unless it is given a kind.
    columns = [name for one in cells.sheets for name in one.header if name not in one.levels]
    features = set(map(fold, (*columns, *roles.categorical, *roles.numeric)))
    keys += [name for one in cells.sheets for name in one.levels if fold(name) not in features]
    return {*taken, *(cells.find(name, "--drop") for name in (*roles.drop, *keys))}


def _may_share(first: str, second: str) -> bool:
    """An ID may be anything else too, and rows may be split by their image or text."""
    return first == "id" or (first == "split-by" and second in ("image", "text"))


def _two_roles(column: str, first: str, second: str) -> ConfigError:
    return ConfigError(f"Column {column!r} is given as both --{first} and --{second}.")


def keep_assigned_rows(
    cells: Cells, task: pd.Categorical
) -> tuple[Sensitive, pd.Categorical, pd.Categorical]:
    """Leave out, with a notice, rows with no group or task and tasks under the size asked for.

    Gives the sensitive columns, the group and the task of the rows that are left.
    """
    roles, sensitive = cells.roles, read_sensitive(cells)
    group = crossed(sensitive)
    for column, names in ((task, [roles.task or "the folder's key"]), (group, roles.sensitive)):
        blank, shown = column.isna(), " or ".join(map(repr, names))
        if blank.all():
            raise DataError(f"Column {shown} is blank in every row.")
        if blank.any():
            cells.note(
                f"Left out {blank.sum():,} row(s) where {shown} is blank, "
                f"the first on {cells.where(int(blank.argmax()))}."
            )
    assigned = task.notna() & group.notna()
    sizes = task[assigned].value_counts()
    small = sizes.index[sizes < roles.min_task_rows]
    if len(small) == len(sizes):
        raise DataError(f"No task has {roles.min_task_rows:,} or more rows. Lower --min-task-rows.")
    if len(small):
        cells.note(
            f"Left out tasks with under {roles.min_task_rows:,} usable row(s): "
            f"{listed((f'{name} ({sizes[name]})' for name in small), 8)}."
        )
    what = f"Tasks in column {roles.task!r}" if roles.task else "Task files"
    limits.require_at_most(len(sizes) - len(small), limits.TASKS, what, FEWER_TASKS)
    kept = assigned & ~task.isin(small)
    cells.keep(kept)
    group, task = (column[kept].remove_unused_categories() for column in (group, task))
    return {name: column[kept] for name, column in sensitive.items()}, group, task


def _arrival_order(
    cells: Cells, task: pd.Categorical, label: NDArray[np.float32]
) -> tuple[list[str], tuple[Doubt, ...]]:
    roles, leading, doubts = cells.roles, [], []
    given = (*([] if roles.first_task is None else [roles.first_task]), *roles.task_order)
    found = matches(list(task.categories), [spelling(name) for name in given])
    for name, match in zip(given, found, strict=True):
        if match is None:
            raise DataError(unknown("task", name, task.categories))
        leading.append(match)
    is_in_time = roles.period or task.ordered
    if PURPOSE.get().keeps_order:
        if is_in_time and leading[:1] not in ([], [task.categories[0]]):
            advice = f"It is {leading[0]}, though {task.categories[0]} is earlier."
            doubts.append(Doubt(FUTURE_FIRST, (cells.find(roles.task or ""),), advice))
    elif not leading:
        leading = [task[~np.isnan(label)].value_counts().idxmax()]
        if is_in_time and leading[0] != task.categories[0]:
            advice = (
                f"It is {leading[0]}, which has most labels, though {task.categories[0]} is "
                "earlier. For strict order, use --first-task."
            )
            doubts.append(Doubt(FUTURE_FIRST, (cells.find(roles.task or ""),), advice))
    return list(dict.fromkeys([*leading, *task.categories])), tuple(doubts)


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
    """What ties a prediction to its row: the source, the position, and any ID or image's path."""
    frame = pd.DataFrame({"row": np.concatenate([s.rows for s in cells.sheets])[cells.kept]})
    if cells.sheets[0].task_name:
        sources = pd.Index([sheet.name for sheet in cells.sheets], dtype=str)
        frame.insert(0, "source", sources[cells.sheet_of_row])
    roles = cells.roles
    names = [cells.find(name) for name in (roles.id, roles.image) if name and name in cells]
    for name in dict.fromkeys(names):
        if fold(name) == fold(roles.id or "") or all(map(_holds_paths, cells.parts(name))):
            is_score = READERS[roles.target].has_score_per_value and name.startswith("score_")
            frame[f"id_{name}" if name in OUTPUT_COLUMNS or is_score else name] = cells.raw(name)
    return frame


def _holds_paths(column: pd.Series) -> bool:
    """And not the images themselves."""
    return all(isinstance(cell, str | Path) for cell in column)
