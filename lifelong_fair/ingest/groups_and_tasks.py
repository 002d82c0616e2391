"""Reads the columns that divide the rows: the group and the task."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed
from lifelong_fair.ingest.categories import categorise, positions_in
from lifelong_fair.ingest.features import FEW_NUMBERS
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.readings import period_names
from lifelong_fair.ingest.sheet import fold

FEWER_TASKS = "If it holds dates, add --period month, quarter or year; else use --min-task-rows."
CROSS = " & "


def read_group(cells: Cells) -> pd.Categorical:
    """The sensitive columns, cut and crossed; blank where any of them is."""
    names = [cells.find(name, "sensitive") for name in cells.roles.sensitive]
    cuts = {cells.find(name, "--cut"): points for name, points in cells.roles.cut.items()}
    for name in cuts.keys() - names:
        raise DataError(f"--cut names {name!r}, which is not a --sensitive column.")
    parts = [_sensitive_column(cells, name, cuts.get(name)) for name in names]
    codes = np.stack([part.codes for part in parts], axis=1)
    filled = (codes >= 0).all(axis=1)
    combinations, inverse = np.unique(codes[filled], axis=0, return_inverse=True)
    what = f"Groups in {listed(map(repr, names))}"
    limits.require_at_most(len(combinations), limits.GROUPS, what, "Merge rare ones.")
    crossed = np.full(len(codes), -1)
    crossed[filled] = inverse.reshape(-1)
    groups = [
        CROSS.join(part.categories[code] for part, code in zip(parts, row, strict=True))
        for row in combinations
    ]
    return pd.Categorical.from_codes(crossed, pd.Index(groups, dtype=str))


def _sensitive_column(cells: Cells, name: str, points: Sequence[float] | None) -> pd.Categorical:
    cells.require_everywhere(name, "Every task needs its sensitive columns.")
    if points:
        edges = sorted(set(points))
        values = cells.numbers(name, "--cut needs numbers; mend the cell, or use --missing VALUE.")
        shown = [f"{edge:.15g}" for edge in edges]
        middle = [f"{low}<={name}<{high}" for low, high in pairwise(shown)]
        groups = [f"{name}<{shown[0]}", *middle, f"{name}>={shown[-1]}"]
        codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right"))
        return pd.Categorical.from_codes(codes, groups)
    way_out = f"If they are numbers, cut them, such as with --cut '{name}=25,60'."
    _refuse_early(cells, name, limits.GROUPS, f"Groups in {name!r}", way_out)
    column = cells.categories(name, na_may_be_a_name=True)
    distinct = pd.Series(column.categories)
    too_many = len(distinct) > FEW_NUMBERS and fold(name) not in map(fold, cells.roles.categorical)
    if too_many and not cells.number_readings(distinct).failed.any():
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
        if twice := [sheet.name for sheet in cells.sheets if counts[fold(sheet.task_name)] > 1]:
            raise DataError(
                f"These files would be one task: {listed(twice)}. Keep one, or rename it."
            )
        tasks = categorise(pd.Series(names), {""}, na_may_be_a_name=False)
        return pd.Categorical.from_codes(tasks.codes[cells.sheet_of_row], tasks.categories)
    name = cells.find(roles.task, "task")
    cells.require_everywhere(name, "Leave out --task to make each file a task.")
    if roles.period:
        way_out = "Mend the cell, or leave out --period."
        return period_names(cells.days(name, way_out, bare_numbers=True), roles.period)
    if roles.min_task_rows == 1:
        _refuse_early(cells, name, limits.TASKS, f"Tasks in column {name!r}", FEWER_TASKS)
    return cells.categories(name, na_may_be_a_name=True)


def _refuse_early(cells: Cells, name: str, limit: int, what: str, way_out: str) -> None:
    """Far past a limit, no merging of spellings can help, and merging them would be slow."""
    if (distinct := cells.raw(name).nunique()) > 20 * limit:
        limits.require_at_most(distinct, limit, what, way_out)


def known_groups(cells: Cells, groups: Sequence[str]) -> NDArray[np.int64]:
    """Each row's position in `groups`, those that a saved model was built for."""
    column = read_group(cells)
    positions = positions_in(groups, column)
    if (positions < 0).any():
        row = int(positions.argmin())
        found = "is blank" if pd.isna(column[row]) else f"is {column[row]!r}"
        raise DataError(
            f"The group on {cells.where(row)} {found}, and this model knows only: {listed(groups)}."
        )
    return positions
