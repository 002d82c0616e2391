"""A published suite, or a part of one, ranked as a leaderboard of it alone would be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lifelong_fair.boards.grid.suite import GridConfig
from lifelong_fair.boards.ranking.board_folder import tracks_in
from lifelong_fair.boards.ranking.sorting import Board, Track
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.store.grid_cells import Cell

from . import coverage


@dataclass(frozen=True)
class Ranked:
    """`boards` are in the suite's order, and `rows` are the means over them, best first by kind."""

    boards: list[Board]
    tables: Tables
    rows: list[dict[str, Any]]

    @classmethod
    def of(cls, config: GridConfig, cells: Sequence[Cell]) -> "Ranked":
        suite, order = config.suite, list(coverage.names(config.suite.benchmarks))
        (track,) = tracks_in(cells[0].root.parent, cells, suite.goal)
        boards = sorted(track.boards, key=lambda board: order.index(board.benchmark))
        tables = Tables.of([Track(track.protocol, boards)])
        kinds = tables.overall.groupby("kind", sort=False)
        by_area = (own.sort_values("frontier_area", ascending=False) for _, own in kinds)
        return cls(boards, tables, [row for own in by_area for row in own.to_dict("records")])


def ranked_suites(cells: Sequence[Cell]) -> dict[str, Ranked]:
    """Those that have records. The docs show `core` by its parts."""
    parts = coverage.suite_named("core").suite.parts
    configs = {part: coverage.suite_named("core", part) for part in parts}
    configs |= {name: coverage.suite_named(name) for name in coverage.PUBLISHED_SUITES[1:]}
    held = {name: coverage.cells_in(config, cells) for name, config in configs.items()}
    return {name: Ranked.of(configs[name], own) for name, own in held.items() if own}
