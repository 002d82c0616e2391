"""The criterion and the budget of a ranking that was given none."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lifelong_fair.boards.grid.suite import GRID_FILE, Suite, grid_config, packaged_suites
from lifelong_fair.boards.ranking.columns import TABLE_FILES
from lifelong_fair.errors import ConfigError, listed
from lifelong_fair.json_values import digest
from lifelong_fair.options import instantiate
from lifelong_fair.store.archive import ArchivedCell
from lifelong_fair.store.grid_cells import Cell
from lifelong_fair.store.migrations.records import migrated_board_row

Goal = dict[str, Any]
_DEFAULT = Suite().goal


def goal_of(folder: Path, cells: Sequence[Cell], options: Mapping[str, Any]) -> Goal:
    """What `options` leave open is as in the last ranking, or else as the runs were made for."""
    given = {key: options[key] for key in _DEFAULT if options.get(key) is not None}
    checked = instantiate(Suite, given).goal
    given = {key: checked[key] for key in given}
    rest = _in_table(folder / TABLE_FILES["table"]) or _made_for(cells, given)
    return instantiate(Suite, rest | given).goal


def _made_for(cells: Sequence[Cell], given: Goal) -> Goal:
    """The one that every track was run for. Of several, only the default is taken unasked."""
    by_track: dict[str, list[Goal]] = defaultdict(list)
    for cell, goal in [(cell, cell.goal) for cell in cells if cell.goal] or _stated(cells):
        by_track[digest(cell.protocol)].append(goal)
    tracks = [
        [goal for goal in own if given.items() <= goal.items()] or [goal | given for goal in own]
        for own in by_track.values()
    ]
    if all(_DEFAULT | given in own for own in tracks):
        return _DEFAULT
    goals = {"{criterion} at {budget}".format(**goal): goal for own in tracks for goal in own}
    if len(shared := [goal for goal in goals.values() if all(goal in own for own in tracks)]) != 1:
        raise ConfigError(
            f"These runs were made for {listed(sorted(goals))}. Say which to rank them by, with "
            "--criterion and --budget."
        )
    return shared[0]


def _stated(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Goal]]:
    """A strategy that reads no goal records none. Its grid's table, or its entry, still tells."""
    for cell in {cell.root: cell for cell in reversed(cells)}.values():
        if not isinstance(cell, ArchivedCell):
            goal = _in_table(cell.root / TABLE_FILES["table"]) or _in_table(cell.root / GRID_FILE)
        elif path := packaged_suites().get(cell.suite):
            goal = grid_config(path, {"out": cell.root}).suite.goal
        else:
            continue
        if goal:
            yield cell, goal


def _in_table(path: Path) -> Goal:
    try:
        table = pd.read_csv(path, usecols=_DEFAULT.__contains__).dropna()
        last = migrated_board_row(dict(table.iloc[-1]))
        return {"criterion": last["criterion"], "budget": float(last["budget"])}
    except (OSError, LookupError, ValueError):
        return {}
