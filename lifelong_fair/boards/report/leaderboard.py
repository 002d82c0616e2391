"""``lifelong-fair leaderboard``: runs what is missing, ranks the folder, and reports."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lifelong_fair.boards.grid.hardware import head_start
from lifelong_fair.boards.grid.suite import (
    HEADLINE_PART,
    HEADLINE_SUITE,
    GridConfig,
    Publishing,
    check_parts,
    grid_config,
    packaged_suites,
)
from lifelong_fair.boards.ranking import board_folder
from lifelong_fair.boards.ranking.board_folder import keep, merge, sources_in
from lifelong_fair.boards.ranking.columns import TABLE_FILES
from lifelong_fair.boards.ranking.goal import goal_of
from lifelong_fair.boards.ranking.named_rows import Focus, check_named
from lifelong_fair.boards.ranking.published import of_suite, published_beside, published_for
from lifelong_fair.boards.ranking.sorting import PartTitles, Track
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.boards.report.chart_files import TSNE, Chart, earlier_figures, is_our_figure
from lifelong_fair.boards.report.display import views
from lifelong_fair.boards.report.documents import markdown
from lifelong_fair.boards.report.page import page
from lifelong_fair.boards.report.page_content import PageBoard
from lifelong_fair.boards.report.paper_table import latex
from lifelong_fair.config import as_flags
from lifelong_fair.errors import ConfigError, listed, log
from lifelong_fair.machine import holding_many_records
from lifelong_fair.safe_writes import Marks, locked, opening_with, replace_all, require_ours
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import Cell, require_one_source
from lifelong_fair.store.kept_archives import held_cells, kept_archives
from lifelong_fair.store.table_files import first_columns, table_bytes

if TYPE_CHECKING:
    from lifelong_fair.boards.grid.plan import Plan
    from lifelong_fair.data.benchmark import Loaded

_PAGE, _MARKDOWN, _LATEX = "index.html", "leaderboard.md", "leaderboard.tex"
_LINKS = {"CSV": "leaderboard.csv", "Markdown": _MARKDOWN, "LaTeX": _LATEX}
_OPENINGS = {
    _MARKDOWN: rb"# Leaderboard\n\nThe (frontier area is the balanced|score is fair_accuracy:) ",
    _LATEX: rb"\\begin{table.*\n.*\n\\caption{(\\footnotesize Frontier area:|Fair accuracy at a) ",
    _PAGE: rb"(?s)<!doctype html>.*<title>Fair lifelong learning: leaderboard</title>",
}


@dataclass(frozen=True)
class Leaderboard(Tables):
    """A ranking of everything in a folder.

    Attributes
    ----------
    table, overall, comparisons, frontiers : DataFrame
        A row per benchmark and strategy; per strategy; per pair of strategies; and per setting.
    parts : DataFrame
        As `overall`, for each part of the suite. It is empty if there are none to show.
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
    The quick suite fills in for missing benchmarks or strategies; with ``published``, core does.
    """
    config = grid_config(*_or_default(suite, options), Publishing)
    with head_start(config) if config.extra.run else nullcontext():
        return _leaderboard(suite, options, config)


def _leaderboard(suite: object, options: Mapping[str, Any], config: GridConfig) -> Leaderboard:
    """`suite` and `options` are as they were given."""
    publishing, out = config.extra, config.execution.out
    others, archives = sources_in(publishing.merge)
    planned = _plan(config) if publishing.run else None
    if publishing.published:
        published = _published(suite, options, config, planned)
        archives += published
        planned = planned and planned.without(cell for one in published for cell in one.cells)
    kept = kept_archives(out, besides=archives)
    coming = [*(planned.cells if planned else ()), *others, *(c for a in archives for c in a.held)]
    stored = held_cells(out, kept)
    if not (cells := [*coming, *stored]):
        raise board_folder.no_results(out)
    if suite is None and not publishing.run:
        config = replace(config, suite=replace(config.suite, **goal_of(out, cells, options)))
    check_named(publishing.show, cells)
    if not publishing.run:
        _check_what_to_rank(config, cells)
        _warn_of_idle_flags(options, publishing.published)
    require_ours(_marks(out), planned.inputs() if planned else ())
    if not config.shared.trust_version:
        require_one_source(coming, stored)
    with locked(out):
        merged = merge(others, archives, out)
        failures = _carry_out(planned, config) if planned else 0
        keep(merged)  # A run replaces the cells that it is an edit of.
        tracks = board_folder.tracks_in(out, held_cells(out, kept + archives), config.suite.goal)
        tables = vars(Tables.of(tracks, _parts(config, suite)))
        focus = Focus.of(tracks, publishing.show)
        ranked = Leaderboard(**tables, page=out / _PAGE, failures=failures, focus=focus)
        charts = _write_report(config, tracks, ranked, planned.data if planned else {})
        if publishing.wandb or publishing.logger:
            from lifelong_fair.boards.report.logging import publish

            publish(config, tracks, ranked, focus, charts)
    return ranked


def _or_default(
    suite: str | Path | Mapping[str, Any] | None, options: Mapping[str, Any]
) -> tuple[str | Path | Mapping[str, Any] | None, Mapping[str, Any]]:
    if suite is not None:
        return suite, options
    if options.get("run") is False:
        return {"labelled": (1, "all")} if options.get("published") else None, options
    if options.get("published"):
        part = {} if options.keys() & {"benchmarks", "parts"} else {"part": HEADLINE_PART}
        return HEADLINE_SUITE, {**part, **options}
    return None if {"benchmarks", "strategies"} <= options.keys() else "quick", options


def _check_what_to_rank(config: GridConfig, cells: list[Cell]) -> None:
    asked = config.shared.scenario
    if not any(asked.items() <= cell.protocol.items() for cell in cells):
        flags = as_flags(asked)
        raise ConfigError(f"No record here was run with {flags}, and --no-run makes none.")
    if config.suite.part and not config.extra.published:
        raise ConfigError("--no-run ranks the whole folder, so --part would do nothing.")
    if not config.suite.benchmarks:
        held = [{"title": title} for title in sorted({cell.benchmark for cell in cells})]
        check_parts(config.suite.parts, held, len({cell.seed for cell in cells}))


def _warn_of_idle_flags(options: Mapping[str, Any], is_published: bool) -> None:
    """They are not refused, so that a command still works with --no-run added."""
    picking = ("benchmarks", "seeds", "first_seed", "labelled") * (not is_published)
    names = ("strategies", "settings", "lookahead", "order", "sensitive_input", *picking)
    if idle := [f"--{name.replace('_', '-')}" for name in names if name in options]:
        log.warning(
            "--no-run ranks all the records at hand, whatever %s may say. `lifelong-fair paper` "
            "shows chosen strategies and benchmarks.",
            listed(idle),
        )


def _parts(config: GridConfig, suite: object) -> PartTitles:
    """The suite's own; or else the last ranking's, or without a suite the headline one's."""
    out, parts = config.execution.out, config.suite.parts
    if not parts and (earlier := board_folder.earlier_parts(out)):
        return earlier
    if not parts and config.extra.published and suite is None:
        parts = grid_config(HEADLINE_SUITE, {"out": out}).suite.parts
    return {name: part.benchmarks for name, part in parts.items()}


def _published(
    suite: object, options: Mapping[str, Any], config: GridConfig, planned: "Plan | None"
) -> list[Archive]:
    has_seeds = suite is not None or bool(options.keys() & {"seeds", "first_seed"})
    archives = published_beside(planned.cells) if planned else published_for(config, has_seeds)
    if not isinstance(suite, str) or suite not in packaged_suites():
        return archives
    unchanged = {key: v for key, v in options.items() if key not in ("strategies", "criterion")}
    return of_suite(archives, grid_config(suite, unchanged, Publishing).suite, config.suite)


def _plan(config: GridConfig) -> "Plan":
    # Imported late, here and below: ranking alone needs no torch.
    from lifelong_fair.boards.grid.plan import plan

    planned = plan(config)
    if numeric := board_folder.unrankable(planned.cells):
        raise ConfigError(
            f"A leaderboard ranks by balanced accuracy, which {listed(numeric)} lacks: its "
            "label is numeric. `lifelong-fair grid` runs it."
        )
    return planned


def _carry_out(planned: "Plan", config: GridConfig) -> int:
    from lifelong_fair.boards.grid.running import carry_out

    return carry_out(planned, config.execution)


def _marks(out: Path) -> Marks:
    return {
        **{out / file: first_columns(one) for file, one in board_folder.FIRST_COLUMNS.items()},
        **earlier_figures(out),
        **{out / file: opening_with(one) for file, one in _OPENINGS.items()},
    }


def _write_report(
    config: GridConfig, tracks: list[Track], ranked: Leaderboard, data: Mapping[str, "Loaded"]
) -> list[Chart]:
    """`data` holds, by fingerprint, the tables that are at hand."""
    out, focus, shown = config.execution.out, ranked.focus, views(ranked)
    tables = {out / file: getattr(ranked, name) for name, file in TABLE_FILES.items()}
    if len(ranked.parts):
        tables[out / board_folder.PARTS_FILE] = ranked.parts
    charts = {}
    for track, own in zip(tracks, shown, strict=True) if config.extra.figures else ():
        # Imported late: matplotlib and scikit-learn take longer than most rankings.
        from lifelong_fair.boards.report.charts import charts_of

        for benchmark, found in charts_of(out, track, own.summaries, focus, data).items():
            charts[track.title, benchmark] = found
    drawn = [chart for found in charts.values() for chart in found]
    figures = {path: content for chart in drawn for path, content in chart.files.items()}
    boards = [
        PageBoard(track, own, track.title, track.title, focus, charts)
        for track, own in zip(tracks, shown, strict=True)
    ]
    contents = {
        **{path: table_bytes(table, path) for path, table in tables.items()},
        **figures,
        out / _MARKDOWN: markdown(shown).encode(),
        out / _LATEX: latex(tracks, shown, focus).encode(),
        out / _PAGE: page(boards, _LINKS).encode(),
    }
    # An earlier ranking's figures would pass for this one's. A t-SNE depends on the data alone.
    earlier = {path: mark for path, mark in _marks(out).items() if path.stem != TSNE}
    replace_all(dict.fromkeys(figures, is_our_figure) | earlier, contents)
    return drawn
