"""How strategies are drawn and named in a figure, of any width and size of type."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lifelong_fair.boards.ranking.row import BLIND, FLOOR, SEES_GROUP, UPPER_BOUND, BoardRow
from lifelong_fair.boards.report.colours import colour_of, shapes_of
from lifelong_fair.tracking.plotting import literal, new_figure

LINES = {BLIND: "-", SEES_GROUP: "-.", UPPER_BOUND: "--", FLOOR: ":"}
Style = dict[str, Any]
_MARKERS = "os^DvPX"
# In sizes of the type: a mean and a wide letter, a line of a legend, and its sample of a line.
_LETTER, _WIDE_LETTER, _LINE, _SAMPLE = 0.56, 0.67, 1.45, 4.2


def styles_of(rows: Sequence[BoardRow]) -> dict[str, Style]:
    shapes = shapes_of(row.title for row in rows)
    return {
        row.title: {
            "color": colour_of(row.title),
            "marker": _MARKERS[shapes[row.title]],
            "linestyle": LINES[row.kind],
        }
        for row in rows
    }


def name_of(title: str, letters: int, kind: str = BLIND) -> str:
    """Whole, on lines of so many letters: its end may be all that tells it from another."""
    unbroken = kind.replace(" ", "\N{NO-BREAK SPACE}")
    name = title if kind == BLIND else f"{title} ({unbroken})"
    lines = textwrap.wrap(name, letters, break_on_hyphens=False)
    return "\n".join(literal(line, letters) for line in lines)


def with_legend(rows: Sequence[BoardRow], width: float, height: float) -> Figure:
    """A figure with `height` inches free, above the names of `rows`."""
    size, styles = rcParams["font.size"] / 72, styles_of(rows)
    room = width / size
    names = [name_of(row.title, int((room - _SAMPLE) / _WIDE_LETTER), row.kind) for row in rows]
    lengths = [_SAMPLE + _LETTER * max(map(len, name.split("\n"))) for name in names]

    def needed(down: int) -> float:
        return sum(max(lengths[at : at + down]) for at in range(0, len(names), down))

    evenly = (n for n in range(min(4, len(rows)), 1, -1) if needed(-(-len(rows) // n)) < room)
    down = math.ceil(len(rows) / next(evenly, 1))
    lines = down + sum(name.count("\n") for name in names)
    figure = new_figure(width, height + size * _LINE * lines)
    handles = [Line2D([], [], **styles[row.title]) for row in rows]
    across = math.ceil(len(rows) / down)
    # Blanks fill the last column, so that the others hold what was measured.
    spare = across * down - len(rows)
    handles, names = handles + [Line2D([], [], ls="")] * spare, names + [""] * spare
    legend: Any = figure.legend  # Its stubs lack the places outside the axes.
    tight = {"columnspacing": 1, "handletextpad": 0.5, "labelspacing": 0.35, "borderpad": 0}
    legend(handles, names, loc="outside lower center", ncols=across, frameon=False, **tight)
    return figure
