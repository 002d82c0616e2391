"""The README's picture: every score with its interval."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.ranking.boards import Board
from lifelong_fair.ranking.entry import BLIND, FLOOR, SEES_GROUP, UPPER_BOUND
from lifelong_fair.report.display import HEADINGS
from lifelong_fair.reporting.plotting import PALETTE, legend_below, new_figure

from .tables import lines_of

_COLOURS = {BLIND: PALETTE[0], SEES_GROUP: PALETTE[1], UPPER_BOUND: PALETTE[2], FLOOR: "0.5"}


def intervals(boards: Sequence[Board]) -> Figure:
    lines = lines_of(boards)
    columns = {"mean": [line.mean for line in lines]} | {
        board.benchmark: [line.entries[at].score for line in lines]
        for at, board in enumerate(boards)
    }
    figure = new_figure(2 + 1.35 * len(columns), 1.4 + 0.23 * len(lines))
    panels = figure.subplots(1, len(columns), sharex=True, sharey=True)
    for axes, (title, scores) in zip(panels, columns.items(), strict=True):
        for at, (line, score) in enumerate(zip(lines, scores, strict=True)):
            kind, (value, low, high) = line.entries[0].kind, score.ends
            axes.plot([low, high], [at, at], color=_COLOURS[kind], linewidth=1.3)
            axes.plot(value, at, "o", color=_COLOURS[kind], markersize=4, label=HEADINGS[kind])
        axes.set_title(title, fontsize=10, fontweight="bold" if title == "mean" else "normal")
        axes.grid(color="0.92")
        axes.tick_params(labelsize=8, left=False)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panels[0].set_yticks(range(len(lines)), [line.entries[0].title for line in lines], fontsize=9)
    panels[0].set_ylim(len(lines) - 0.4, -0.6)
    legend_below(figure, columns=4)
    figure.suptitle("Fair accuracy with one labelled task, and its 95% interval", fontsize=11)
    return figure
