"""The tables as people read them, for the terminal, Markdown and the page alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lifelong_fair.metrics.estimates import SCORE
from lifelong_fair.ranking.entry import BLIND, FLOOR, SEES_GROUP, UPPER_BOUND
from lifelong_fair.ranking.tables import OVERALL, Tables

HEADINGS = {
    BLIND: "Without the group at prediction",
    SEES_GROUP: "With the group at prediction",
    UPPER_BOUND: "Upper bounds: all tasks and labels at once",
    FLOOR: "Floors",
}
NOISY = "The groups are too small to resolve a gap of the budget, so the scores are noisy."
KEY = (
    "The score is fair_accuracy: the balanced accuracy that a model delivers with its parity gap "
    "inside {budget:g}. A constant scores 0.5. Each seed's setting is chosen on validation rows, "
    "and test figures are pooled over seeds; intervals are 95%. The gap is corrected for "
    "sampling noise. A low positive rate shrinks any gap and one bad task hides in a mean, so read "
    "the parity ratio and the worst gap beside the score. That one is the mean of each seed's "
    "largest task gap, uncorrected, so noise alone makes it large; the worst task is the one with "
    "the largest mean gap."
)


@dataclass(frozen=True)
class Column:
    """`digits` is None for text."""

    heading: str
    source: str
    digits: int | None = None


_FIRST = (
    Column("rank", "rank", 0),
    Column("strategy", "strategy"),
    Column("score", SCORE, 3),
    Column("95% interval", "interval"),
)
_BY_BENCHMARK = (
    *_FIRST,
    Column("balanced accuracy", "balanced_accuracy", 3),
    Column("gap", "dp_gap_corrected", 3),
    Column("worst gap", "dp_gap_worst_task", 3),
    Column("worst task", "worst_task"),
    Column("parity ratio", "dp_ratio", 2),
    Column("predicts from", "predicts_from"),
    Column("look-ahead", "lookahead"),
    Column("seconds", "train_seconds", 1),
    Column("rows kept", "kept_rows", 0),
    Column("settings", "settings", 0),
    Column("seeds", "seeds", 0),
    Column("note", "note"),
)


@dataclass(frozen=True)
class View:
    """One table to show. `benchmark` is `OVERALL` for a track's summary."""

    track: str
    benchmark: str
    rows: pd.DataFrame
    columns: tuple[Column, ...]

    @property
    def title(self) -> str:
        return "All benchmarks" if self.benchmark == OVERALL else self.benchmark

    @property
    def remark(self) -> str:
        """What is true of the data, and so of every row."""
        if self.benchmark == OVERALL:
            return ""
        unscored = self.rows["unscored_pairs"].max()
        facts = {
            NOISY: self.rows["gap_is_noisy"].any(),
            f"{unscored} pair(s) of groups are too small to be scored.": unscored,
        }
        return " ".join(fact for fact, holds in facts.items() if holds)

    def sections(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        for kind, rows in self.rows.groupby("kind", sort=False):
            yield HEADINGS[kind], rows.to_dict("records")


def cell_text(row: dict[str, Any], column: Column) -> str:
    if column.source == "interval":
        low, high = row[f"{SCORE}_low"], row[f"{SCORE}_high"]
        return "" if pd.isna(low) else f"{low:.3f} to {high:.3f}"
    value = row[column.source]
    if pd.isna(value):
        return str(row.get("status", "")) if column.source == SCORE and not row.get("seeds") else ""
    return (
        str(value)
        if column.digits is None or isinstance(value, str)
        else f"{value:,.{column.digits}f}"
    )


def views(tables: Tables) -> Iterator[View]:
    """Each track's summary, if it has several benchmarks, and then their boards."""
    for track, rows in tables.table.groupby("track", sort=False):
        boards = dict(list(rows.groupby("benchmark", sort=False)))
        if len(boards) > 1:
            yield overall_view(tables, track)
        for benchmark, board in boards.items():
            yield View(track, benchmark, board, _BY_BENCHMARK)


def overall_view(tables: Tables, track: str) -> View:
    rows = tables.table[tables.table["track"] == track]
    shown = rows.assign(shown=rows[SCORE].astype(object).where(rows["comparable"], rows["status"]))
    scores = shown.pivot(index="strategy", columns="benchmark", values="shown")
    overall = tables.overall[tables.overall["track"] == track]
    columns = (
        *_FIRST,
        Column("mean rank", "mean_rank", 2),
        *(Column(name, f"on {name}", 3) for name in scores),
        Column("predicts from", "predicts_from"),
        Column("note", "note"),
    )
    return View(track, OVERALL, overall.join(scores.add_prefix("on "), on="strategy"), columns)
