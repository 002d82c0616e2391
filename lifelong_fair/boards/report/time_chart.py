"""Accuracy and the gap through time, on a board where each step's own model counts."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.row import FLOOR, UPPER_BOUND, BoardRow
from lifelong_fair.boards.report.series import series_of
from lifelong_fair.tracking.plotting import PALETTE, legend_below, literal, new_figure

_COLOURS = PALETTE[:-1]  # Black is for the bounds.
_MOST_NAMES, _SHORT_TITLE = 17, 20


def through_time(rows: Sequence[BoardRow], focus: Focus) -> Figure:
    rows = [row for row in rows if row.kind != FLOOR] or rows
    figure, colours = new_figure(10, 6.8), _colours(rows, focus)
    accuracy, gap = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    skipped = int(rows[0].cell.protocol["scored"] == "live")
    dashes = cycle(("--", "-."))
    for row in rows:
        style: dict[str, Any] = {"color": "0.78", "linewidth": 0.8, "label": "the others"}
        if row.kind == UPPER_BOUND:
            style = {
                "color": "black",
                "ls": next(dashes),
                "label": f"{literal(row.title)} (upper bound)",
            }
        elif row.title in colours:
            style = {"color": colours[row.title], "zorder": 3, "label": literal(row.title)}
        own: Any = series_of(row)
        for axes, (low, mean, high) in ((accuracy, own.accuracy), (gap, own.gap)):
            axes.plot(mean, marker="." * (len(mean) == 1), **style)
            if row.title in colours:
                axes.fill_between(
                    range(len(mean)), low, high, color=style["color"], alpha=0.15, lw=0
                )
    gap.axhline(rows[0].budget, color="0.4", linestyle=":", label="the budget")
    accuracy.set(ylabel="balanced accuracy", xmargin=0.01)
    gap.set(ylabel=f"corrected {rows[0].criterion.words}", ylim=(0, None))
    orders = {tuple(one["order"][skipped:]) for row in rows for one in row.records.values()}
    names = min(orders) if len(orders) == 1 else range(1 + skipped, 1 + skipped + len(min(orders)))
    at = range(0, len(names), -(-len(names) // _MOST_NAMES))
    is_long = max(len(str(name)) for name in names) > 6
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_long else {}
    gap.set_xticks(at, [literal(names[one], 22) for one in at], fontsize=9, **slant)
    unit = "task" if skipped else "all tasks up to"
    gap.set(xlabel=unit if len(orders) == 1 else "step")
    legend_below(figure, columns=4 if max(len(row.title) for row in rows) <= _SHORT_TITLE else 2)
    return figure


def _colours(rows: Sequence[BoardRow], focus: Focus) -> dict[str, str]:
    """For the rows that are picked out, and then for others from the best to the worst."""
    ranked = [row for row in rows if row.kind != UPPER_BOUND]
    titles = [row.title for row in sorted(ranked, key=lambda r: -np.nan_to_num(r.area.value))]
    picked = [title for title in titles if title in focus.titles][: len(_COLOURS)]
    others = [title for title in titles if title not in picked]
    room = min(len(others), len(_COLOURS) - len(picked))
    picked += [others[at] for at in np.linspace(0, len(others) - 1, room).round().astype(int)]
    return dict(zip(sorted(picked, key=titles.index), _COLOURS, strict=False))
