"""The paper's two figures, with its numbers beside ours."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lifelong_fair.tracking.plotting import PALETTE, legend_below, literal, new_figure

_AXES = {"err": "ERR (% of the label's range)", "fair": "FAIR"}
# The selection, the column's prefix, the legend's text, the colour and the offset.
_SERIES = (
    ("two_step", "paper_", "the paper", "0.45", -0.24),
    ("two_step", "", "ours, chosen in two steps", PALETTE[0], 0.0),
    ("error", "", "ours, chosen by error", PALETTE[1], 0.24),
)


def figure_1(table: pd.DataFrame) -> Figure:
    rows = table.query("group_input == 'out'")
    rows = rows[rows["method"].isin(["STL constrained", "MTL hard", "MTL soft"])]
    named = rows.assign(name=rows["method"] + ", " + rows["tasks"] + " tasks")
    return _panels(named, "Figure 1: constrained single-task and multitask learning, group out")


def figure_2(table: pd.DataFrame) -> Figure:
    rows = table.query("group_input == 'out' and tasks == 'new'")
    names = {"M1": "M1: outputs", "M2": "M2: laftr", "M3": "M3: alfr", "MTL hard": "M4: MTL hard"}
    named = rows.assign(name=rows["method"].replace(names))
    return _panels(named, "Figure 2: fair methods on new tasks, group out")


def _panels(rows: pd.DataFrame, title: str) -> Figure:
    benchmarks = list(rows["benchmark"].unique())
    figure = new_figure(9, 1 + 2.9 * len(benchmarks))
    grid = figure.subplots(len(benchmarks), 2, sharey=True, squeeze=False)
    for benchmark, pair in zip(benchmarks, grid, strict=True):
        for (measure, label), axes in zip(_AXES.items(), pair, strict=True):
            _panel(axes, rows[rows["benchmark"] == benchmark], measure)
            axes.set(title=literal(benchmark), xlabel=label)
    grid[0, 0].invert_yaxis()
    legend_below(figure, columns=4)
    figure.suptitle(f"{title} (mean ± sd; lower is better)")
    return figure


def _panel(axes: Axes, rows: pd.DataFrame, measure: str) -> None:
    names = list(rows["name"].unique())
    for selection, prefix, label, colour, offset in _SERIES:
        part = rows[rows["selection"] == selection].dropna(subset=prefix + measure)
        if part.empty:
            continue
        at, values = part["name"].map(names.index) + offset, part[prefix + measure]
        spread = part[f"{prefix}{measure}_sd"].fillna(0)
        axes.errorbar(values, at, xerr=spread, fmt="o", color=colour, label=label, markersize=5)
        if measure == "fair" and not prefix:
            axes.plot(part["fair_shuffled"], at, "k|", label="ours, groups shuffled", zorder=3)
    axes.set_yticks(range(len(names)), names)
    axes.grid(axis="x", color="0.9")
