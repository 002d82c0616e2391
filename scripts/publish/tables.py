"""The docs' tables of scores."""

import math
from collections.abc import Callable, Mapping
from statistics import fmean

import numpy as np

from lifelong_fair.boards.ranking.columns import FORGETTING, Row
from lifelong_fair.boards.ranking.row import BLIND, UPPER_BOUND, BoardRow
from lifelong_fair.metrics.criteria import criterion_named
from lifelong_fair.metrics.frontier_area import AREA, Measurements, frontier_area

from .markdown import markdown
from .ranked import Ranked

# Each scenario's table, and its plain baseline.
_HEADLINE = {
    "transfer": ("still", "source_only"),
    "live": ("live", "window_linear"),
    "class-incremental": ("incremental", "memory_replay"),
}


def _number(value: float, form: str = ".3f") -> str:
    return "" if math.isnan(value) else format(value, form)


def _megabytes(row: Row) -> str:
    return "" if row["state_bytes"] is None else f"{row['state_bytes'] / 1e6:.2f}"


def _could_rank(row: Row) -> str:
    ends = (row[f"frontier_rank_{end}"] for end in ("best", "worst"))
    return " to ".join(dict.fromkeys(str(end) for end in ends if end))


_COLUMNS: dict[str, Callable[[Row], str]] = {
    "frontier area": lambda row: f"**{row[AREA]:.3f}**",
    "95% interval": lambda row: f"{row[f'{AREA}_low']:.3f} to {row[f'{AREA}_high']:.3f}",
    "could rank": _could_rank,
    "balanced accuracy": lambda row: _number(row["balanced_accuracy"]),
    "gap": lambda row: _number(row[criterion_named(row["criterion"]).corrected]),
}
_BY_SCORING: dict[str, dict[str, Callable[[Row], str]]] = {
    "end": {"positive rate": lambda row: _number(row["positive_rate"], ".2f")},
    "live": {"MB": _megabytes},
    "seen": {
        "forgetting": lambda row: _number(row[FORGETTING]),
        "MB": _megabytes,
    },
}


def means(ranked: Ranked) -> str:
    """With what must stand beside a score."""
    columns = _COLUMNS | _BY_SCORING[scored := ranked.rows[0]["scored"]]
    if scored != "end":
        columns |= {"seconds": lambda row: _number(row["train_seconds"], ".0f")}
    rows = (
        [_label(row), row["predicts_from"], *(text(row) for text in columns.values())]
        for row in ranked.rows
        if not math.isnan(row[AREA])
    )
    return markdown(["strategy", "predicts from", *columns], rows, text_columns=2)


def headline(suites: Mapping[str, Ranked]) -> str:
    """For the README: a line for each scenario."""

    def score(row: Row | None) -> str:
        if row is None:
            return ""
        margin = max(row[f"{AREA}_high"] - row[AREA], row[AREA] - row[f"{AREA}_low"])
        return f"`{row['strategy']}` {row[AREA]:.3f} ± {margin:.3f}"

    lines = []
    for scenario, (suite, baseline) in _HEADLINE.items():
        rows = suites[suite].rows if suite in suites else []
        first = {row["kind"]: row for row in reversed(rows)}
        named = {row["strategy"]: row for row in rows}
        shown = first.get(BLIND), named.get("faruli"), named.get(baseline), first.get(UPPER_BOUND)
        lines.append([scenario, *map(score, shown)])
    header = ["scenario", "best method", "FaRULi", "plain baseline", "upper bound"]
    return markdown(header, lines, text_columns=5)


def areas(ranked: Ranked) -> str:
    """A column for each benchmark."""
    by_board = [{row.title: row.area.value for row in board.rows} for board in ranked.boards]
    rows = (
        [_label(row), *(_number(one.get(row["strategy"], math.nan)) for one in by_board)]
        for row in ranked.rows
    )
    return markdown(["strategy", *(board.benchmark for board in ranked.boards)], rows, 1)


def halves(ranked: Ranked) -> str:
    """As `areas`, with each stream's second half in brackets. No method was tuned on that."""
    lines = []
    for row in (row for row in ranked.rows if not math.isnan(row[AREA])):
        own = [one for b in ranked.boards for one in b.rows if one.title == row["strategy"]]
        pairs = [(one.area.value, _second_half(one)) for one in own]
        pairs.append((row[AREA], fmean(second for _, second in pairs)))
        lines.append([_label(row), *(f"{whole:.3f} ({second:.3f})" for whole, second in pairs)])
    return markdown(["strategy", *(board.benchmark for board in ranked.boards), "mean"], lines, 1)


def _second_half(row: BoardRow) -> float:
    """The area over its later tasks, which are numbered in time order."""
    counts = np.array([[seed[at] for at in row.search.counted] for seed in row.counts["test"]])
    if not counts.size:
        return row.area.value
    later = Measurements.of(counts[:, :, (counts.shape[2] + 1) // 2 :], row.criterion)
    return frontier_area(later.points(row.budget), row.budget)


def _label(row: Row) -> str:
    return f"`{row['strategy']}`" + ("" if row["kind"] == BLIND else f" ({row['kind']})")
