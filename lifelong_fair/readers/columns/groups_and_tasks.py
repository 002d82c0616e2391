"""Reads the columns that divide the rows: the group and the task."""

import calendar
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.categories import categories_of
from lifelong_fair.readers.columns.dates import days_of
from lifelong_fair.readers.columns.numbers import FEW_NUMBERS, number_readings, numbers_of
from lifelong_fair.readers.notations import period_names
from lifelong_fair.readers.purpose import PURPOSE
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.spellings import Spelt, matches, positions_in, spelling

FEWER_TASKS = "If it holds dates, add --period month, quarter or year; else use --min-task-rows."
CROSS = " & "
Sensitive = Mapping[str, pd.Categorical]
_CALENDAR = calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr
_SEASONS = "spring", "summer", "autumn", "fall", "winter"
_LEAST_YEAR = 1000


def read_sensitive(cells: Cells) -> Sensitive:
    """The sensitive columns by name, each cut if it is to be."""
    names = [cells.find(name, "sensitive") for name in cells.roles.sensitive]
    cuts = {cells.find(name, "--cut"): points for name, points in cells.roles.cut.items()}
    for name in cuts.keys() - names:
        raise DataError(f"--cut names {name!r}, which is not a --sensitive column.")
    return {name: _sensitive_column(cells, name, cuts.get(name)) for name in names}


def crossed(sensitive: Sensitive, known: Sequence[str] = ()) -> pd.Categorical:
    """Each row's group; blank where any column is. `known` are the groups of a saved run."""
    codes = np.stack([part.codes for part in sensitive.values()], axis=1)
    filled = (codes >= 0).all(axis=1)
    combinations, inverse = np.unique(codes[filled], axis=0, return_inverse=True)
    what = f"Groups in {listed(map(repr, sensitive))}"
    limits.require_at_most(len(combinations), limits.GROUPS, what, "Merge rare ones.")
    group = np.full(len(codes), -1)
    group[filled] = inverse.reshape(-1)
    values = [
        [part.categories[code] for part, code in zip(sensitive.values(), row, strict=True)]
        for row in combinations
    ]
    uses, taken = Counter(fold(CROSS.join(parts)) for parts in values), set(map(fold, known))
    names = []
    for parts in values:
        # "a & b" with "c", and "a" with "b & c", would have one name.
        bracketed = CROSS.join(f"({part})" if "&" in part else part for part in parts)
        clashes = uses[fold(CROSS.join(parts))] > 1 or fold(bracketed) in taken
        names.append(bracketed if clashes else CROSS.join(parts))
    return pd.Categorical.from_codes(group, pd.Index(names, dtype=str))


def _sensitive_column(cells: Cells, name: str, points: Sequence[float] | None) -> pd.Categorical:
    cells.require_everywhere(name, "Every task needs its sensitive columns.")
    if points:
        edges = sorted(set(points))
        values = numbers_of(cells, name, "--cut needs numbers; mend it, or use --missing VALUE.")
        shown = [f"{edge:.15g}" for edge in edges]
        middle = [f"{low}<={name}<{high}" for low, high in pairwise(shown)]
        groups = [f"{name}<{shown[0]}", *middle, f"{name}>={shown[-1]}"]
        codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right"))
        return pd.Categorical.from_codes(codes, groups)
    way_out = f"If they are numbers, cut them, such as with --cut '{name}=25,60'."
    _refuse_early(cells, name, limits.GROUPS, f"Groups in {name!r}", way_out)
    column = categories_of(cells, name)
    cells.settled.values[fold(name)] = list(column.categories)
    distinct = pd.Series(column.categories)
    too_many = len(distinct) > FEW_NUMBERS and fold(name) not in map(fold, cells.roles.categorical)
    if too_many and not number_readings(cells, distinct).failed.any():
        raise DataError(
            f"The sensitive column {name!r} holds {len(distinct):,} different numbers. Cut it into "
            f"groups, such as with --cut '{name}=25,60', or keep them with --categorical {name!r}."
        )
    return column


def read_task(cells: Cells) -> pd.Categorical:
    """Each row's task, from the task column or else from its file's name."""
    roles = cells.roles
    if roles.task is None:
        names = [sheet.task_name for sheet in cells.sheets]
        counts = Counter(map(fold, names))
        # The files of one partition are meant to be one task.
        alone = (sheet for sheet in cells.sheets if not sheet.keys)
        if twice := [sheet.name for sheet in alone if counts[fold(sheet.task_name)] > 1]:
            raise DataError(
                f"These files would be one task: {listed(twice)}. Keep one, or rename it."
            )
        spelt = Spelt.of(pd.Series(names))
        tasks = spelt.named(spelt.values({""}))
        _check_order(cells, tasks, "The files")
        return pd.Categorical.from_codes(tasks.codes[cells.sheet_of_row], tasks.categories)
    name = cells.find(roles.task, "task")
    cells.require_everywhere(name, "Leave out --task to make each file a task.")
    if roles.period:
        way_out = "Mend the cell, or leave out --period."
        return period_names(days_of(cells, name, way_out, bare_numbers=True), roles.period)
    if roles.min_task_rows == 1:
        _refuse_early(cells, name, limits.TASKS, f"Tasks in column {name!r}", FEWER_TASKS)
    task = in_declared_order(categories_of(cells, name), cells.parts(name))
    _check_order(cells, task, f"The tasks in {name!r}")
    return task


def _check_order(cells: Cells, task: pd.Categorical, what: str) -> None:
    """A run that follows time would learn from the future, so there it is refused."""
    tasks = list(task.categories)
    if len(tasks) < 2 or task.ordered or cells.roles.task_order or not _may_be_out_of_time(tasks):
        return
    said = (
        f"{what} arrive by name ({listed(tasks, 4)}), and perhaps not in time order. "
        "Name them as in 2024-03, or give --task-order."
    )
    if PURPOSE.get().keeps_order:
        raise DataError(said)
    if len(tasks) > 2 and set(map(fold, tasks)) <= _calendar_words():
        cells.note(said)


def _calendar_words() -> set[str]:
    return {fold(word) for words in (*_CALENDAR, _SEASONS) for word in words}


def _may_be_out_of_time(tasks: Sequence[str]) -> bool:
    """They name different months, days or seasons, or a number in them falls from one to the next.

    What follows a year may fall as the year rises.
    """
    words = [_calendar_words() & set(re.findall(r"[^\W\d_]+", fold(task))) for task in tasks]
    if all(words) and any(one != words[0] for one in words):
        return True
    if pd.to_numeric(pd.Series(tasks), errors="coerce").notna().all():
        return False
    numbers = ([*map(int, re.findall(r"\d+", task))] for task in tasks)
    return any(
        a > b if a and a[0] >= _LEAST_YEAR else any(x > y for x, y in zip(a, b, strict=True))
        for a, b in pairwise(numbers)
        if len(a) == len(b)
    )


def in_declared_order(task: pd.Categorical, columns: Iterable[pd.Series]) -> pd.Categorical:
    """That of the ordered categorical columns that it was read from. Only then is it ordered."""
    types = [one.dtype for one in columns if getattr(one.dtype, "ordered", False)]
    if not types:
        return task
    tasks = list(task.categories)
    # A file may list only the categories that it has.
    types.sort(key=lambda one: -len(one.categories))
    declared = matches(tasks, [spelling(value) for one in types for value in one.categories])
    return task.reorder_categories(list(dict.fromkeys(filter(None, [*declared, *tasks]))), True)


def _refuse_early(cells: Cells, name: str, limit: int, what: str, way_out: str) -> None:
    """Far past a limit, no merging of spellings can help, and merging them would be slow."""
    if (distinct := cells.raw(name).nunique()) > 20 * limit:
        limits.require_at_most(distinct, limit, what, way_out)


def known_groups(cells: Cells, sensitive: Sensitive, groups: Sequence[str]) -> NDArray[np.int64]:
    """Each row's position in `groups`, those that a saved model was built for."""
    column = crossed(sensitive, groups)
    positions = positions_in(groups, column)
    if (positions < 0).any():
        row = int(positions.argmin())
        found = "is blank" if pd.isna(column[row]) else f"is {column[row]!r}"
        raise DataError(
            f"The group on {cells.where(row)} {found}, and this model knows only: {listed(groups)}."
        )
    return positions
