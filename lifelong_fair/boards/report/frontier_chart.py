"""The main figure: each strategy's frontier, across the budget's band."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.optimize import isotonic_regression

from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.row import BLIND, FLOOR, SEES_GROUP, UPPER_BOUND, BoardRow
from lifelong_fair.metrics.figures import Floats
from lifelong_fair.metrics.frontier_area import BAND, heights
from lifelong_fair.tracking.plotting import PALETTE, literal, new_figure

_LINES = {BLIND: "-", SEES_GROUP: "-.", UPPER_BOUND: "--", FLOOR: ":"}
_RECEDING, _SHADE, _BUDGET = "0.72", "#f6efdc", "#b89b4e"
_LEADERS = 5
_BUDGETS_WIDE = 2.2
_INCHES_PER_NAME = 0.19


def by_strategy(rows: Sequence[BoardRow], focus: Focus) -> Figure | None:
    scored = (row for row in rows if row.area_is_comparable)
    if not (rows := sorted(scored, key=lambda row: -row.area.value)):
        return None
    colours, budget = _colours(rows, focus), rows[0].budget
    figure = new_figure(9.5, max(5.4, 1.4 + _INCHES_PER_NAME * len(rows)))
    axes, right = figure.subplots(), _BUDGETS_WIDE * budget
    axes.axvspan(*budget * BAND[[0, -1]], color=_SHADE, linewidth=0)
    axes.axvline(budget, color=_BUDGET, linewidth=1)
    for row in reversed(rows):
        _draw(axes, row, colours.get(row.title), right)
    axes.set(xlim=(0, right), ylim=_accuracies(rows, colours, right))
    axes.set(xlabel=f"corrected {rows[0].criterion.words}", ylabel="balanced accuracy")
    _name(axes, rows, colours)
    legend: Any = figure.legend  # Its stubs lack the places outside the axes.
    legend(handles=_key(rows), loc="outside lower left", ncols=4, frameon=False, fontsize=9)
    return figure


def _colours(rows: Sequence[BoardRow], focus: Focus) -> dict[str, str]:
    """Of those that stand out. With no row of the user's, the leaders do."""
    picked = sorted(focus.titles) if focus.titles & {row.title for row in rows} else []
    leaders = [row.title for row in rows if row.kind in (BLIND, SEES_GROUP)][:_LEADERS]
    return dict(zip(picked or leaders, cycle(PALETTE)))


def _draw(axes: Axes, row: BoardRow, colour: str | None, right: float) -> None:
    corners, points = row.search.corners, row.search.points
    gaps = np.array([*(gap for gap, _ in corners if gap < right), right])
    style: dict[str, Any] = {"color": colour or _RECEDING, "zorder": 3 if colour else 2}
    width = 2.4 if colour else 1
    axes.plot(gaps, heights(corners, gaps), _LINES[row.kind], linewidth=width, **style)
    if colour:
        axes.plot(*np.reshape(list(points.values()), (-1, 2)).T, "o", markersize=5, **style)
        if (at := row.search.to_deploy) is not None and at in points:
            axes.plot(*points[at], "o", markersize=11, markerfacecolor="none", **style)


def _accuracies(
    rows: Sequence[BoardRow], colours: dict[str, str], right: float
) -> tuple[float, float]:
    """The leaders are near the top, so the worst third of the receding lines may lie under it."""
    seen = [one for at, one in enumerate(rows) if one.title in colours or 3 * at < 2 * len(rows)]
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
        *(Line2D([], [], ls=line, label=k, **grey) for k, line in _LINES.items() if k in kinds),
    ]
