"""Reads the three columns that are not features: the label, the group and the task."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair import limits
from lifelong_fair.errors import DataError, listed, unknown
from lifelong_fair.sources.sheet import fold
from lifelong_fair.tables.categories import categorise, positions_in, spelling
from lifelong_fair.tables.cells import Cells
from lifelong_fair.tables.dates import period_names
from lifelong_fair.tables.features import FEW_NUMBERS

_YES = {"1", "yes", "y", "true", "t"}
_NO = {"0", "-1", "no", "n", "false", "f"}
_MANY_LABELS = 100
FEWER_TASKS = "If it holds dates, add --period month, quarter or year; else use --min-task-rows."
CROSS = " & "


def label_values(cells: Cells) -> tuple[str, str]:
    """The label's two values, the negative one first."""
    name = cells.find(cells.roles.label, "label")
    if (distinct := cells.raw(name).nunique()) > _MANY_LABELS:
        raise DataError(
            f"The label column {name!r} has {distinct:,} values, and only two are supported. "
            "Turn it into yes and no, or choose another --label."
        )
    column = _label_column(cells, name)
    counts = column.value_counts().sort_values(ascending=False)
    values = list(counts.index)
    if len(values) > 2:
        rarest = int(np.argmax(column == values[-1]))
        raise DataError(
            f"The label column {name!r} has {len(values)} values, and only two are supported: "
            f"{listed((f'{value!r} ({n:,})' for value, n in counts.items()), 6)}. The rarest is on "
            f"{cells.where(rarest)}. Merge them into two, or read one as blank with "
            "--missing VALUE."
        )
    if len(values) < 2:
        found = f"only the value {values[0]!r}" if values else "no value"
        raise DataError(f"The label column {name!r} has {found}. Learning needs both classes.")
    wanted = cells.roles.positive
    if wanted is None:
        matches = (
            [v for v in values if _truth(v)] if {*map(_truth, values)} == {True, False} else []
        )
    else:
        matches = [value for value in values if _same_label(value, spelling(wanted))]
    if len(matches) != 1 and wanted is None:
        raise DataError(
            f"The label column {name!r} holds {values[0]!r} and {values[1]!r}. "
            "Say which counts as 1, with --positive."
        )
    if len(matches) != 1:
        raise DataError(unknown(f"--positive value of column {name!r}:", wanted, values))
    return next(value for value in values if value != matches[0]), matches[0]


def read_label(cells: Cells, values: Sequence[str]) -> NDArray[np.float32]:
    """1, 0, or NaN where the cell is blank or its file has no such column."""
    if cells.roles.label not in cells:
        return np.full(len(cells), np.nan, dtype=np.float32)
    name = cells.find(cells.roles.label)
    column = _label_column(cells, name)
    classes = []
    for category in column.categories:
        matches = [at for at, value in enumerate(values) if _same_label(value, category)]
        if not matches:
            raise DataError(unknown(f"value of the label column {name!r}:", category, values))
        classes.append(matches[0])
    return np.array([*classes, np.nan], dtype=np.float32).take(np.asarray(column.codes))


def _label_column(cells: Cells, name: str) -> pd.Categorical:
    """The label's categories. Files that say yes, TRUE and 1 mean the same."""
    column = cells.categories(name)
    truths = [_truth(value) for value in column.categories]
    if len(truths) <= 2 or None in truths or "-1" in column.categories:
        return column
    codes = np.array([*truths, -1], dtype=int)[column.codes]
    return pd.Categorical.from_codes(codes, ["no", "yes"]).remove_unused_categories()


def _truth(value: str) -> bool | None:
    return True if fold(value) in _YES else False if fold(value) in _NO else None


def _same_label(one: str, other: str) -> bool:
    if fold(one) == fold(other):
        return True
    # Beside 0 or "no", -1 is as likely to mean "no label".
    return _truth(one) is not None and _truth(one) == _truth(other) and "-1" not in (one, other)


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
    limits.require_at_most(
        len(combinations),
        limits.GROUPS,
        f"Groups in {listed(map(repr, names))}",
        "Merge rare ones.",
    )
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
        codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right"))
        return pd.Categorical.from_codes(
            codes, [f"{name}<{shown[0]}", *middle, f"{name}>={shown[-1]}"]
        )
    way_out = f"If they are numbers, cut them, such as with --cut '{name}=25,60'."
    _refuse_early(cells, name, limits.GROUPS, f"Groups in {name!r}", way_out)
    column = cells.categories(name, na_may_be_a_name=True)
    distinct = pd.Series(column.categories)
    declared = fold(name) in map(fold, cells.roles.categorical)
    if (
        len(distinct) > FEW_NUMBERS
        and not declared
        and not cells.number_readings(distinct).failed.any()
    ):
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
        if len({fold(name) for name in names}) < len(names):
            twice = [
                s.name for s in cells.sheets if [*map(fold, names)].count(fold(s.task_name)) > 1
            ]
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
