"""The main figure: each strategy's frontier, across the budget's band."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.optimize import isotonic_regression

from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.row import BLIND, SEES_GROUP, BoardRow
from lifelong_fair.boards.report.chart_styles import LINES, styles_of, with_legend
from lifelong_fair.boards.report.colours import colour_of
from lifelong_fair.metrics.figures import Floats
from lifelong_fair.metrics.frontier_area import BAND, heights
from lifelong_fair.tracking.plotting import literal, new_figure

CAPTION = (
    "A line is the most accuracy that a strategy delivers at each gap, by mixing its settings and "
    "a constant. Its mean height over the shaded band, around the budget, is the frontier area. "
    "Dots are settings, on test rows pooled over seeds."
)
_RECEDING, _SHADE, _BUDGET = "0.72", "#f6efdc", "#b89b4e"
_LEADERS = 5
_BUDGETS_WIDE = 2.2
_INCHES_PER_NAME = 0.19


def in_a_column(rows: Sequence[BoardRow], width: float) -> Figure | None:
    """Of a few rows, all in colour."""
    if not (rows := [row for row in rows if row.area_is_comparable]):
        return None
    figure, styles = with_legend(rows, width, min(0.72 * width, 3.2)), styles_of(rows)
    axes, right = _frame(figure, rows, styles)
    axes.locator_params(axis="x", nbins=6)
    for row in reversed(rows):
        axes.plot(*_line(row, right), **styles[row.title])[0].set_marker("")
        axes.plot(*_settings(row), **styles[row.title])[0].set_linestyle("")
    return figure


def by_strategy(rows: Sequence[BoardRow], focus: Focus) -> Figure | None:
    """Of a whole board, with a few rows in colour."""
    scored = (row for row in rows if row.area_is_comparable)
    if not (rows := sorted(scored, key=lambda row: -row.area.value)):
        return None
    colours = _colours(rows, focus)
    figure = new_figure(9.5, max(5.4, 1.4 + _INCHES_PER_NAME * len(rows)))
    axes, right = _frame(figure, rows, colours)
    for row in reversed(rows):
        _draw(axes, row, colours.get(row.title), right)
    _name(axes, rows, colours)
    legend: Any = figure.legend  # Its stubs lack the places outside the axes.
    legend(handles=_key(rows), loc="outside lower left", ncols=4, frameon=False, fontsize=9)
    return figure


def _frame(figure: Figure, rows: Sequence[BoardRow], picked: Container[str]) -> tuple[Axes, float]:
    """The axes, and the largest gap on them."""
    axes, budget = figure.subplots(), rows[0].budget
    right = _BUDGETS_WIDE * budget
    axes.axvspan(*budget * BAND[[0, -1]], color=_SHADE, linewidth=0)
    axes.axvline(budget, color=_BUDGET, linewidth=0.8)
    axes.set(xlim=(0, right), ylim=_accuracies(rows, picked, right))
    axes.set(xlabel=f"corrected {rows[0].criterion.words}", ylabel="balanced accuracy")
    return axes, right


def _line(row: BoardRow, right: float) -> tuple[Floats, Floats]:
    gaps = np.array([*(gap for gap, _ in row.search.corners if gap < right), right])
    return gaps, heights(row.search.corners, gaps)


def _settings(row: BoardRow) -> Floats:
    return np.reshape(list(row.search.points.values()), (-1, 2)).T


def _colours(rows: Sequence[BoardRow], focus: Focus) -> dict[str, str]:
    """Of those that stand out. With no row of the user's, the leaders do."""
    picked = sorted(focus.titles) if focus.titles & {row.title for row in rows} else []
    leaders = [row.title for row in rows if row.kind in (BLIND, SEES_GROUP)][:_LEADERS]
    return {title: colour_of(title) for title in picked or leaders}


def _draw(axes: Axes, row: BoardRow, colour: str | None, right: float) -> None:
    points = row.search.points
    style: dict[str, Any] = {"color": colour or _RECEDING, "zorder": 3 if colour else 2}
    width = 2.4 if colour else 1
    axes.plot(*_line(row, right), LINES[row.kind], linewidth=width, **style)
    if colour:
        axes.plot(*_settings(row), "o", markersize=5, **style)
        if (at := row.search.to_deploy) is not None and at in points:
            axes.plot(*points[at], "o", markersize=11, markerfacecolor="none", **style)


def _accuracies(
    rows: Sequence[BoardRow], picked: Container[str], right: float
) -> tuple[float, float]:
    """The leaders are near the top, so the worst third of the receding lines may lie under it."""
    seen = [one for at, one in enumerate(rows) if one.title in picked or 3 * at < 2 * len(rows)]
    low = min(heights(row.search.corners, row.budget * BAND)[0] for row in seen)
    high = max(_height(row, right) for row in rows)
    margin = max(high - low, 0.02) / 12
    return low - margin, high + margin


def _height(row: BoardRow, gap: float) -> float:
    return float(heights(row.search.corners, np.array([gap]))[0])


def _name(axes: Axes, rows: Sequence[BoardRow], colours: dict[str, str]) -> None:
    """Each line, at its right-hand end."""
    (_, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    ends = np.array([(_height(row, right) - low) / (high - low) for row in rows])
    order = ends.argsort(kind="stable")
    step = min(0.042, 1 / len(rows))
    for at, place in zip(order, _spread(ends[order].clip(0), step), strict=True):
        row, is_under = rows[at], ends[at] < 0
        colour = colours.get(row.title)
        leader = {"arrowstyle": "-", "color": colour or _RECEDING, "lw": 0.6, "relpos": (0, 0.5)}
        axes.annotate(
            f"{literal(row.title, 32)}  {row.area.value:.3f}{'  (below)' * int(is_under)}",
            (1, max(ends[at], 0)),
            (1.07, place),
            "axes fraction",
            va="center",
            fontsize=9,
            color=colour or "0.4",
            fontweight="bold" if colour else "normal",
            arrowprops=None if is_under else leader | {"shrinkB": 0, "patchA": None},
        )


def _spread(wanted: Floats, step: float) -> Floats:
    """The nearest places from 0 to 1 that keep their rising order and are `step` apart."""
    offsets = step * np.arange(len(wanted))
    places: Floats = isotonic_regression(wanted - offsets).x.clip(0, 1 - offsets[-1]) + offsets
    return places


def _key(rows: Sequence[BoardRow]) -> list[Any]:
    grey: dict[str, Any] = {"color": "0.35"}
    kinds = {row.kind for row in rows} - {BLIND}
    return [
        Patch(color=_SHADE, label="the band that is averaged"),
        Line2D([], [], color=_BUDGET, label="the budget"),
        Line2D([], [], ls="", marker="o", ms=5, label="a setting", **grey),
        Line2D([], [], ls="", marker="o", ms=10, mfc="none", label="the one to deploy", **grey),
        *(Line2D([], [], ls=line, label=k, **grey) for k, line in LINES.items() if k in kinds),
    ]
