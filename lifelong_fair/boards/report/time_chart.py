"""Accuracy and the gap through time, with a band over seeds."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.boards.ranking.row import BoardRow
from lifelong_fair.boards.report.chart_styles import Style, styles_of, with_legend
from lifelong_fair.boards.report.series import Band, Series, series_of, words_of
from lifelong_fair.tracking.plotting import literal

_SIDE_BY_SIDE, _MOST_MARKERS, _LONGEST_TASK, _LONGEST_LABEL = 5, 8, 14, 24


def through_time(rows: Sequence[BoardRow], width: float) -> Figure | None:
    """Without any row that has no rank: the seeds that survived could flatter it."""
    series = {row.title: own for row in rows if row.is_comparable and (own := series_of(row))}
    if not (rows := [row for row in rows if row.title in series]):
        return None
    is_wide, words, styles = width >= _SIDE_BY_SIDE, words_of(rows[0]), styles_of(rows)
    figure = with_legend(rows, width, width * (0.38 if is_wide else 0.95))
    accuracy, gap = figure.subplots(*((1, 2) if is_wide else (2, 1)), sharex=True)
    for axes, name in ((accuracy, "accuracy"), (gap, "gap")):
        for at, (title, own) in enumerate(series.items()):
            _draw(axes, own.steps, getattr(own, name), styles[title], at)
        label = textwrap.fill(getattr(words, name), _LONGEST_LABEL, break_on_hyphens=False)
        axes.set(ylabel=label, xmargin=0.02)
    if is_live := words.steps == "task":
        _name_tasks(figure.axes if is_wide else [gap], list(series.values()), width / (1 + is_wide))
    else:
        gap.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    if is_live or rows[0].criterion.by_steps:
        gap.axhline(rows[0].budget, color="0.4", linewidth=0.6, zorder=1)
    gap.set_ylim(bottom=-0.02 * gap.get_ylim()[1])
    for axes in figure.axes if is_wide else [gap]:
        axes.set(xlabel=words.steps)
    figure.align_ylabels()
    return figure


def _draw(axes: Axes, steps: list[int], band: Band, style: Style, place: int) -> None:
    """A long stream is scored at some steps only. The first rows are drawn over the others."""
    known = ~np.isnan(band.mean)
    x, (low, mean, high) = np.array(steps)[known], np.array(band)[:, known]
    every = max(1, math.ceil(len(x) / _MOST_MARKERS))
    axes.plot(x, mean, markevery=(place % every, every), zorder=3 - place / 100, **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.16, linewidth=0)


def _name_tasks(panels: Sequence[Axes], series: Sequence[Series], inches: float) -> None:
    """As many as have room, if every run met them in one order."""
    steps, orders = series[0].steps, {tuple(own.tasks) for own in series}
    tasks = (min(orders) if len(orders) == 1 else ()) or steps
    names = [literal(task, _LONGEST_TASK) for task in tasks]
    longest = max(map(len, names))
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    slant = slant if longest > 6 else {}
    room = 0.8 * inches * 72 / rcParams["font.size"] / (3 if slant else 1 + 0.65 * longest)
    every = math.ceil(len(names) / room)
    for axes in panels:
        axes.set_xticks(steps[::every], names[::every], **slant)
