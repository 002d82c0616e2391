"""Figures that compare a board's strategies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.objectives.figures import fair_accuracies
from lifelong_fair.ranking.entry import UPPER_BOUND, Entry
from lifelong_fair.tracking.plotting import PALETTE, legend_below, literal, new_figure

_MARKERS = "osD^vPX"
_GAP_TICKS = (0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)


def _style(entries: Sequence[Entry], entry: Entry) -> dict[str, Any]:
    """By name, so that a strategy looks the same on boards with the same field."""
    turn, at = divmod(sorted(one.title for one in entries).index(entry.title), len(PALETTE))
    return {"color": PALETTE[at], "marker": _MARKERS[turn % len(_MARKERS)]}


def tradeoff(entries: Sequence[Entry]) -> Figure:
    figure, budget = new_figure(9, 5.6), entries[0].budget
    axes = figure.subplots()
    for entry in entries:
        style: dict[str, Any] = _style(entries, entry) | {"linestyle": "", "clip_on": False}
        settings = np.reshape(list(entry.search.points.values()), (-1, 2))
        axes.plot(*settings.T, markersize=3.5, alpha=0.6, **style)
        names = entry.criterion.corrected, "balanced_accuracy"
        chosen = [[entry.estimates[name].ends[0]] if entry.is_comparable else [] for name in names]
        if entry.kind == UPPER_BOUND:
            style["markerfacecolor"] = "white"
        axes.plot(*chosen, label=literal(entry.title), markersize=9, mew=1.6, zorder=3, **style)
    (low, high), right = axes.get_ylim(), min(1, max(axes.get_xlim()[1], 2 * budget))
    gaps = np.union1d(np.linspace(0, right**0.5, 80) ** 2, [budget])
    accuracies = np.linspace(low, high, 60)
    scores = fair_accuracies(accuracies[:, None], gaps, budget)
    lines = axes.contour(gaps, accuracies, scores, 6, colors="0.8", linewidths=0.7, zorder=0)
    axes.axvline(budget, color="0.4", linestyle=":", label="budget")
    # The contest is among the small gaps.
    axes.set_xscale("function", functions=(lambda gap: np.sqrt(np.maximum(gap, 0)), np.square))
    ticks = [tick for tick in _GAP_TICKS if tick <= right]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(0, right), xlabel=f"corrected {entry.criterion.words} (square-root scale)")
    axes.set(ylabel="balanced accuracy")
    axes.clabel(lines, fontsize=7, colors="0.55")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def along_the_stream(entries: Sequence[Entry]) -> Figure:
    figure = new_figure(10, 4.2 + 0.06 * len(entries))
    panels = {"balanced_accuracy": "balanced accuracy", "dp_gap": "parity gap, uncorrected"}
    for axes, (metric, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for entry in entries:
            steps = [[s["metrics"][metric] for s in one["steps"]] for one in entry.records.values()]
            means, style = pd.DataFrame(steps, dtype=float).mean(), _style(entries, entry)
            if entry.cell.needs["offline"]:
                last = len(next(iter(entry.records.values()))["tasks"])
                means = pd.Series(means[0], index=[0, last - 1])
                style |= {"linestyle": "--", "markerfacecolor": "white"}
            style |= {"markevery": max(1, len(means) // 12), "markersize": 4, "linewidth": 1.2}
            axes.plot(means.index + 1, means, label=literal(entry.title), **style)
        axes.set(xlabel="tasks learned", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_below(figure, columns=4)
    return figure
