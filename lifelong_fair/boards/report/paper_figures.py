"""A paper's figures: as wide as its column, in type that needs no scaling."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from lifelong_fair.boards.ranking.columns import PLAIN_FORGETTING, SIGNED_METRICS
from lifelong_fair.boards.report import frontier_chart
from lifelong_fair.boards.report.chart_styles import Style, name_of, styles_of
from lifelong_fair.boards.report.paper_columns import BYTES, COSTS, PEAKS, SECONDS, PaperColumn
from lifelong_fair.boards.report.paper_sheet import Sheet
from lifelong_fair.boards.report.series import words_of
from lifelong_fair.boards.report.time_chart import through_time
from lifelong_fair.errors import listed
from lifelong_fair.metrics.intervals import Estimate
from lifelong_fair.tracking.plotting import new_figure, rendered

_IN_PRINT: Any = {
    "font.size": 7,
    "axes.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0,
    "text.usetex": False,  # It would read a user's name as LaTeX.
    "savefig.bbox": "standard",
    **{f"{axis}tick.major.width": 0.5 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
}
# In inches.
_NAMES, _PANEL, _LINE, _AXIS = 1.1, 1.0, 0.125, 0.42
_LETTERS, _LETTERS_UNDER = 22, 18


class PaperFigure(NamedTuple):
    """`benchmark` is empty for the summary."""

    benchmark: str
    kind: str
    caption: str
    pdf: bytes


def figures_of(sheet: Sheet, width: float) -> list[PaperFigure]:
    with rc_context(_IN_PRINT):
        return [
            PaperFigure(benchmark, kind, caption, rendered(figure, "pdf"))
            for benchmark, kind, caption, figure in _drawn(sheet, width)
            if figure
        ]


def _drawn(sheet: Sheet, width: float) -> Iterator[tuple[str, str, str, Figure | None]]:
    track, boards = sheet.views.title, sheet.board_rows()
    where = f"The mean over {listed(boards)}" if len(boards) > 1 else listed(boards)
    caption = f"{where} ({track}): the table's figures, with their 95% intervals."
    if len(boards) > 1 and any(column.metric in PEAKS for column in sheet.columns):
        caption += " Memory is the most on any of them."
    yield "", "summary", caption, _summary(sheet, width)
    for benchmark, rows in ((name, rows) for name, rows in boards.items() if rows):
        caption = f"Frontiers on {benchmark} ({track}). {frontier_chart.CAPTION}"
        yield benchmark, "frontier", caption, frontier_chart.in_a_column(rows, width)
        caption = f"{benchmark} through time ({track}). {words_of(rows[0]).caption}"
        if rows[0].cell.protocol.get("scored"):
            caption += " The thin line is the budget."
        yield benchmark, "stream", caption, through_time(rows, width)


def _summary(sheet: Sheet, width: float) -> Figure | None:
    """A panel for each column that any row has a figure in."""
    if not sheet.panels or not (figures := sheet.panels[0].figures):
        return None
    columns = [c for c in sheet.columns if any(f[c].value is not None for f in figures.values())]
    if not columns:
        return None
    rows = {row.title: row for own in sheet.board_rows().values() for row in own}
    styles, kinds = styles_of(list(rows.values())), sheet.panels[0].rows
    names = [name_of(title, _LETTERS, kinds[title]["kind"]) for title in figures]
    across = min(len(columns), int((width - _NAMES) / _PANEL))
    down, lines = math.ceil(len(columns) / across), 1 + max(name.count("\n") for name in names)
    figure = new_figure(width, down * (_AXIS + _LINE * len(names) * (0.25 + 0.75 * lines)))
    grid = figure.subplots(down, across, sharey=True, squeeze=False)
    for axes, column in zip(grid.flat, columns, strict=False):
        _dots(axes, column, [(own[column], styles[title]) for title, own in figures.items()])
        axes.set_yticks(range(len(names)), names, linespacing=0.9)
    for axes in grid.flat[len(columns) :]:
        axes.remove()
    return figure


def _dots(axes: Axes, column: PaperColumn, rows: list[tuple[Estimate, Style]]) -> None:
    least = -1 if column.metric in (*SIGNED_METRICS, PLAIN_FORGETTING) else 0
    for at, (estimate, style) in enumerate(rows):
        value, low, high = estimate.ends
        axes.plot(np.clip([low, high], least, 1), [at, at], color=style["color"])
        axes.plot(value, at, markersize=4.6, clip_on=False, **style)
    words = column.words + " (s)" * (column.metric == SECONDS)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=name_of(words, _LETTERS_UNDER), axisbelow=True)
    axes.xaxis.set_major_locator(
        MaxNLocator(2, steps=[1, 2, 4, 5, 10], integer=column.metric in PEAKS)
    )
    axes.grid(axis="y", color="0.92", linewidth=0.5)
    axes.tick_params(left=False)
    if column.metric in COSTS:
        axes.set_xlim(0, max(axes.get_xlim()[1], 1))
    if column.metric == BYTES:
        axes.xaxis.set_major_formatter(EngFormatter("B"))
