"""The supplement's trend figures, and the differences behind its claims."""

import math

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.boards.ranking.columns import OVERALL
from lifelong_fair.metrics.intervals import SCORE
from lifelong_fair.tracking.plotting import PALETTE, legend_below, literal, new_figure

from .paper import CLAIMED, FAIR_MTL, FARTHEST, FARULI, RANDOM, RIVALS, UNFAIRL

LABELS = {
    "accuracy": "accuracy",
    "dp_gap": "parity gap",
    "balanced_accuracy": "balanced accuracy",
    SCORE: "fair accuracy",
}
_COLOURS = dict(
    zip(
        (FARULI, UNFAIRL, FARTHEST, RANDOM, "adversarial_debiasing", "fairl", FAIR_MTL),
        PALETTE,
        strict=True,
    )
) | {"constant": "0.6"}


def trend(trends: pd.DataFrame, metric: str) -> Figure:
    boards = list(trends.groupby("benchmark", sort=False))
    columns = min(3, len(boards))
    rows = math.ceil(len(boards) / columns)
    figure = new_figure(max(7, 3.5 * columns), 1.1 + 2.6 * rows)
    for at, (benchmark, board) in enumerate(boards):
        axes = figure.add_subplot(rows, columns, at + 1)
        for method, colour in _COLOURS.items():
            line = board[board["method"] == method]
            if line.empty:
                continue
            if method in (FAIR_MTL, "constant"):
                axes.axhline(line[metric].iloc[-1], color=colour, ls="--", lw=1, label=method)
            else:
                width = 2.2 if method == FARULI else 1.1
                axes.plot(line["tasks"], line[metric], color=colour, lw=width, label=method)
        axes.set(title=literal(benchmark), xlabel="tasks learned")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_below(figure, columns=4)
    figure.suptitle(f"{LABELS[metric].capitalize()} over all tasks, after each step")
    return figure


def differences(table: pd.DataFrame) -> Figure:
    """Of the orders alone: fair_mtl's would dwarf them."""
    names = list(table["benchmark"].unique())
    figure = new_figure(11, 1.7 + 0.42 * len(names))
    panels = figure.subplots(1, len(LABELS), sharey=True)
    for axes, (metric, label) in zip(panels, LABELS.items(), strict=True):
        for at, rival in enumerate(one for one in RIVALS if one != FAIR_MTL):
            rows = table[(table["metric"] == metric) & (table["rival"] == rival)]
            places, colour = rows["benchmark"].map(names.index) + 0.22 * (at - 1), _COLOURS[rival]
            axes.hlines(places, rows["difference_low"], rows["difference_high"], color=colour)
            axes.plot(rows["difference"], places, "o", color=colour, ms=4, label=f"less {rival}")
        if metric in CLAIMED and OVERALL in names:
            axes.plot(CLAIMED[metric], names.index(OVERALL) - 0.22, "kx", label="claimed")
        axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)
        axes.locator_params(axis="x", nbins=4)
        axes.set(xlabel=label + " (less is better)" * (metric == "dp_gap"))
    panels[0].set_yticks(range(len(names)), [literal(name) for name in names])
    panels[0].invert_yaxis()
    legend_below(figure, columns=4)
    figure.suptitle("FaRULi less the same method in another order, with 95% intervals")
    return figure
