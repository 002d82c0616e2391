"""Figures that compare strategies: their chosen settings, and their ranks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.boards.ranking.columns import Row
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.noise_tests import BETTER, WORSE
from lifelong_fair.boards.ranking.row import BLIND, UPPER_BOUND, BoardRow
from lifelong_fair.boards.report.chart_styles import styles_of
from lifelong_fair.boards.report.colours import colour_of
from lifelong_fair.boards.report.display import View, has_area
from lifelong_fair.metrics.figures import fair_accuracy
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.tracking.plotting import literal, new_figure

_GAP_TICKS = (0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)


def tradeoff(rows: Sequence[BoardRow]) -> Figure:
    figure, budget = new_figure(9, 5.6), rows[0].budget
    axes, styles = figure.subplots(), styles_of(rows)
    for row in rows:
        style: dict[str, Any] = styles[row.title] | {"linestyle": "", "clip_on": False}
        settings = np.reshape(list(row.search.points.values()), (-1, 2))
        axes.plot(*settings.T, markersize=3.5, alpha=0.6, **style)
        names = row.criterion.corrected, "balanced_accuracy"
        chosen = [[row.estimates[name].ends[0]] if row.is_comparable else [] for name in names]
        if row.kind == UPPER_BOUND:
            style["markerfacecolor"] = "white"
        axes.plot(*chosen, label=literal(row.title), markersize=9, mew=1.6, zorder=3, **style)
    (low, high), right = axes.get_ylim(), min(1, max(axes.get_xlim()[1], 2 * budget))
    gaps = np.union1d(np.linspace(0, right**0.5, 80) ** 2, [budget])
    accuracies = np.linspace(low, high, 60)
    scores = fair_accuracy(accuracies[:, None], gaps, budget, rows[0].search.chance())
    lines = axes.contour(gaps, accuracies, scores, 6, colors="0.8", linewidths=0.7, zorder=0)
    axes.axvline(budget, color="0.4", linestyle=":", label="budget")
    # The leaders are among the small gaps.
    axes.set_xscale("function", functions=(lambda gap: np.sqrt(np.maximum(gap, 0)), np.square))
    ticks = [tick for tick in _GAP_TICKS if tick <= right]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(0, right), xlabel=f"corrected {row.criterion.words} (square-root scale)")
    axes.set(ylabel="balanced accuracy")
    axes.clabel(lines, fontsize=7, colors="0.55")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def ties(view: View, focus: Focus) -> Figure | None:
    if not (rows := list(filter(has_area, view.rows))):
        return None
    figure = new_figure(9.5, 1.1 + 0.27 * max(len(rows), 4))
    areas, ranks = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    areas.set_yticks(range(len(rows)), map(_name, rows), fontsize=9)
    ranked = [row for row in rows if row["frontier_rank"]]
    for at, (row, label) in enumerate(zip(rows, areas.get_yticklabels(), strict=True)):
        colour = colour_of(row["strategy"])
        label.set(fontweight="bold" if row["strategy"] in focus.titles else "normal")
        areas.plot([row[f"{AREA}_low"], row[f"{AREA}_high"]], [at, at], color=colour)
        areas.plot(row[AREA], at, "o", color=colour, markersize=5)
        if row["frontier_rank"]:
            rivals = (other for other in ranked if other["kind"] == row["kind"])
            alike = [other for other in rivals if view.verdict(row, other) not in (BETTER, WORSE)]
            held = sorted({other["frontier_rank"] for other in alike})
            ranks.bar(held, 0.7, 0.92, at - 0.35, color=colour, alpha=0.28, linewidth=0)
            ranks.plot(row["frontier_rank"], at, "o", color=colour, markersize=5)
    areas.set(ylim=(len(rows) - 0.4, -0.6), xlabel="frontier area, with its 95% interval")
    last = max([2, *(row["frontier_rank"] for row in ranked)])
    ranks.set(xlim=(0.4, last + 0.6), xlabel="its rank, and those within noise of it")
    ranks.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    for axes in (areas, ranks):
        _rule(axes, rows)
    return figure


def _name(row: Row) -> str:
    return literal(row["strategy"], 32) + ("" if row["kind"] == BLIND else f" ({row['kind']})")


def _rule(axes: Axes, rows: list[Row]) -> None:
    """With a line between kinds, which are ranked apart."""
    axes.set_axisbelow(True)
    axes.grid(color="0.93")
    axes.tick_params(left=False)
    for at in range(1, len(rows)):
        if rows[at]["kind"] != rows[at - 1]["kind"]:
            axes.axhline(at - 0.5, color="0.6", linewidth=0.7)
