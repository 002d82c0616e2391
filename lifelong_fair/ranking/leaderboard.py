"""``lifelong-fair leaderboard``: runs what is missing, ranks the folder, and reports."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lifelong_fair.errors import ConfigError, RecordError, listed
from lifelong_fair.grid.archive import Archive
from lifelong_fair.grid.cells import read_cells
from lifelong_fair.grid.suite import GridConfig, Suite, grid_config
from lifelong_fair.ranking.boards import Track, tracks_of
from lifelong_fair.ranking.merging import keep, merge, sources_in
from lifelong_fair.ranking.options import DEFAULT_SUITE, PUBLISHED_SUITE, Publishing
from lifelong_fair.ranking.published_records import published_beside, published_of
from lifelong_fair.ranking.tables import Tables
from lifelong_fair.report.writing import PAGE_FILE, TABLE_FILES, write_report
from lifelong_fair.storage import locked

if TYPE_CHECKING:
    from lifelong_fair.grid.plan import Plan

log = logging.getLogger("lifelong_fair")


@dataclass(frozen=True)
class Leaderboard(Tables):
    """A ranking of everything in a folder.

    Attributes
    ----------
    table, overall, comparisons : DataFrame
        A row per benchmark and strategy; per strategy; and per pair of strategies.
    page : Path
        The report.
    failures : int
        How many of the runs that this call asked for failed or timed out.
    """

    page: Path
    failures: int


def leaderboard(suite: str | Path | Mapping[str, Any] | None = None, **options: Any) -> Leaderboard:
    """Run a suite, rank all that the folder ``out`` then holds, and write the report there.

    `suite` and `options` are as for `run_grid`, with the flags of ``lifelong-fair leaderboard``.
    The quick suite fills in for missing benchmarks or strategies; with ``published``, paper does.
    """
    if options.get("run") is False and suite is None and "out" in options:
        options = _earlier_budget(Path(options["out"])) | options
    config = grid_config(_default_suite(options) if suite is None else suite, options, Publishing)
    publishing, out = config.extra, config.execution.out
    others = sources_in(publishing.merge)
    planned = _plan(config) if publishing.run else None
    if publishing.published:
        archives = published_beside(planned.cells) if planned else _published(config.suite)
        others += archives
        planned = planned and planned.without(cell for one in archives for cell in one.cells)
    if not (planned or others or read_cells(out)):
        raise RecordError(f"{out} holds no results of a grid or a leaderboard.")
    with locked(out):
        merged = merge(others, out)
        failures = _carry_out(planned, config) if planned else 0
        keep(merged)  # A run replaces the cells of its strategies' other versions.
        tracks = _tracks(out, config.suite.budget)
        tables, data = Tables.of(tracks), planned.data if planned else {}
        charts = write_report(out, tracks, tables, data, publishing.figures)
        if publishing.wandb or publishing.logger:
            from lifelong_fair.reporting.publishing import publish

            publish(
                out, tables, charts, publishing.wandb, publishing.logger, config.execution.progress
            )
    return Leaderboard(tables.table, tables.overall, tables.comparisons, out / PAGE_FILE, failures)


def _default_suite(options: Mapping[str, Any]) -> str | Mapping[str, Any]:
    if options.get("published"):
        return {"labelled": (1, "all")} if options.get("run") is False else PUBLISHED_SUITE
    return {} if {"benchmarks", "strategies"} <= options.keys() else DEFAULT_SUITE


def _published(suite: Suite) -> list[Archive]:
    """By name alone, since nothing is loaded."""
    names = [one.get("name") if isinstance(one, Mapping) else one for one in suite.benchmarks]
    return published_of([str(name) for name in names], suite.labelled)


def _earlier_budget(out: Path) -> dict[str, Any]:
    """Ranking again, as for logging, must not change the figures unasked."""
    try:
        return {"budget": float(pd.read_csv(out / TABLE_FILES["table"])["budget"].iloc[0])}
    except (OSError, LookupError, ValueError):
        return {}


def _plan(config: GridConfig) -> "Plan":
    # Imported late, here and below: ranking alone needs no torch.
    from lifelong_fair.grid.plan import plan

    planned = plan(config)
    if numeric := {cell.benchmark for cell in planned.cells if cell.target != "binary"}:
        raise ConfigError(
            f"A leaderboard ranks by fair_accuracy, which {listed(sorted(numeric))} lacks: its "
            "label is numeric. `lifelong-fair grid` runs it."
        )
    return planned


def _carry_out(planned: "Plan", config: GridConfig) -> int:
    from lifelong_fair.grid.running import carry_out

    return carry_out(planned, config.execution)


def _tracks(out: Path, budget: float) -> list[Track]:
    cells = read_cells(out)
    if numeric := {cell.benchmark for cell in cells if cell.target != "binary"}:
        log.warning("Not ranked, since the label is numeric: %s.", listed(sorted(numeric)))
    if not (cells := [cell for cell in cells if cell.target == "binary"]):
        raise RecordError(f"{out} holds no results with a binary label.")
    return tracks_of(cells, budget)
