"""``lifelong-fair leaderboard``: runs what is missing, ranks the folder, and reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lifelong_fair.errors import ConfigError, listed
from lifelong_fair.ranking.board_folder import (
    earlier_goal,
    holding_many_records,
    no_results,
    read_tracks,
    unrankable,
)
from lifelong_fair.ranking.board_options import DEFAULT_SUITE, PUBLISHED_SUITE, Publishing
from lifelong_fair.ranking.board_tables import Tables
from lifelong_fair.ranking.focus import Focus, check_named
from lifelong_fair.ranking.merging import cells_of, keep, merge, sources_in
from lifelong_fair.ranking.published_records import published_beside, published_of
from lifelong_fair.report.writing import PAGE_FILE, write_report
from lifelong_fair.safe_writes import locked
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells
from lifelong_fair.sweep.suite import GridConfig, Suite, grid_config

if TYPE_CHECKING:
    from lifelong_fair.sweep.plan import Plan


@dataclass(frozen=True)
class Leaderboard(Tables):
    """A ranking of everything in a folder.

    Attributes
    ----------
    table, overall, comparisons, frontiers : DataFrame
        A row per benchmark and strategy; per strategy; per pair of strategies; and per setting.
    page : Path
        The report.
    failures : int
        How many of the runs that this call asked for failed or timed out.
    focus : Focus
        The rows that the report picks out.
    """

    page: Path
    failures: int
    focus: Focus = field(default=Focus(), kw_only=True)


@holding_many_records()
def leaderboard(suite: str | Path | Mapping[str, Any] | None = None, **options: Any) -> Leaderboard:
    """Run a suite, rank all that the folder ``out`` then holds, and write the report there.

    `suite` and `options` are as for `run_grid`, with the flags of ``lifelong-fair leaderboard``.
    The quick suite fills in for missing benchmarks or strategies; with ``published``, paper does.
    """
    if options.get("run") is False and suite is None and "out" in options:
        options = earlier_goal(Path(options["out"])) | options
    config = grid_config(_default_suite(options) if suite is None else suite, options, Publishing)
    publishing, out = config.extra, config.execution.out
    others = sources_in(publishing.merge)
    planned = _plan(config) if publishing.run else None
    if publishing.published:
        archives = published_beside(planned.cells) if planned else _published(config.suite)
        others += archives
        planned = planned and planned.without(cell for one in archives for cell in one.cells)
    cells = [*(planned.cells if planned else ()), *cells_of(others), *read_cells(out)]
    if not cells:
        raise no_results(out)
    check_named(publishing.show, cells)
    with locked(out):
        merged = merge(others, out)
        failures = _carry_out(planned, config) if planned else 0
        keep(merged)  # A run replaces the cells of its strategies' other versions.
        tracks = read_tracks(out, **config.suite.goal)
        tables, data = Tables.of(tracks), planned.data if planned else {}
        focus = Focus.of(tracks, publishing.show)
        charts = write_report(out, tracks, tables, focus, data, publishing.figures)
        if publishing.wandb or publishing.logger:
            from lifelong_fair.report.publishing import publish

            publish(
                out, tables, charts, publishing.wandb, publishing.logger, config.execution.progress
            )
    return Leaderboard(**vars(tables), page=out / PAGE_FILE, failures=failures, focus=focus)


def _default_suite(options: Mapping[str, Any]) -> str | Mapping[str, Any]:
    if options.get("published"):
        return {"labelled": (1, "all")} if options.get("run") is False else PUBLISHED_SUITE
    return {} if {"benchmarks", "strategies"} <= options.keys() else DEFAULT_SUITE


def _published(suite: Suite) -> list[Archive]:
    """By name alone, since nothing is loaded."""
    names = [one.get("name") if isinstance(one, Mapping) else one for one in suite.benchmarks]
    return published_of([str(name) for name in names], suite.labelled)


def _plan(config: GridConfig) -> "Plan":
    # Imported late, here and below: ranking alone needs no torch.
    from lifelong_fair.sweep.plan import plan

    planned = plan(config)
    if numeric := unrankable(planned.cells):
        raise ConfigError(
            f"A leaderboard ranks by balanced accuracy, which {listed(numeric)} lacks: its "
            "label is numeric. `lifelong-fair grid` runs it."
        )
    return planned


def _carry_out(planned: "Plan", config: GridConfig) -> int:
    from lifelong_fair.sweep.grid import carry_out

    return carry_out(planned, config.execution)
