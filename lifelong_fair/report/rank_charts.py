"""A track's areas with their intervals, and which ranks cannot be told apart."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.objectives.frontier_area import AREA
from lifelong_fair.ranking.columns import Row
from lifelong_fair.ranking.entry import BLIND
from lifelong_fair.ranking.named_rows import Focus
from lifelong_fair.ranking.noise_tests import BETTER, WORSE
from lifelong_fair.report.display import View, has_area
from lifelong_fair.tracking.plotting import PALETTE, literal, new_figure


def ties(view: View, focus: Focus) -> Figure | None:
    if not (rows := list(filter(has_area, view.rows))):
        return None
    figure = new_figure(9.5, 1.1 + 0.27 * max(len(rows), 4))
    areas, ranks = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    areas.set_yticks(range(len(rows)), map(_name, rows), fontsize=9)
    ranked = [row for row in rows if row["frontier_rank"]]
    for at, (row, label) in enumerate(zip(rows, areas.get_yticklabels(), strict=True)):
        is_picked = row["strategy"] in focus.titles
        colour = PALETTE[is_picked]
        label.set(**{"color": colour, "fontweight": "bold"} if is_picked else {})
        areas.plot([row[f"{AREA}_low"], row[f"{AREA}_high"]], [at, at], color=colour)
        areas.plot(row[AREA], at, "o", color=colour, markersize=5)
        if row["frontier_rank"]:
            rivals = (other for other in ranked if other["kind"] == row["kind"])
            alike = [other for other in rivals if view.verdict(row, other) not in (BETTER, WORSE)]
            held = sorted({other["frontier_rank"] for other in alike})
            ranks.bar(held, 0.7, 0.92, at - 0.35, color=colour, alpha=0.28, linewidth=0)
            ranks.plot(row["frontier_rank"], at, "o", color=colour, markersize=5)
    areas.set(ylim=(len(rows) - 0.4, -0.6), xlabel="frontier area, with its 95% interval")
    last = max([2, *(row["frontier_rank"] for row in ranked)])
    ranks.set(xlim=(0.4, last + 0.6), xlabel="its rank, and those within noise of it")
    ranks.xaxis.set_major_locator(MaxNLocator(16, integer=True))
    for axes in (areas, ranks):
        _rule(axes, rows)
    return figure


def _name(row: Row) -> str:
    return literal(row["strategy"], 32) + ("" if row["kind"] == BLIND else f" ({row['kind']})")


def _rule(axes: Axes, rows: list[Row]) -> None:
    """With a line between kinds, which are ranked apart."""
    axes.set_axisbelow(True)
    axes.grid(color="0.93")
    axes.tick_params(left=False)
    for at in range(1, len(rows)):
        if rows[at]["kind"] != rows[at - 1]["kind"]:
            axes.axhline(at - 0.5, color="0.6", linewidth=0.7)
