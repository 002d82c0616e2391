"""The order that a strategy chose, the divergences behind it, and its named series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.store.compact import series_of
from lifelong_fair.tracking.plotting import literal, name_ticks, new_figure

_MOST_WRITTEN = 13


def order_and_series(record: Mapping[str, Any]) -> Figure | None:
    steps = record["steps"]
    series = series_of(record) if len(steps) > 1 else {}
    has_order = any(step["divergences"] for step in steps)
    if not (widths := [3] * has_order + [2] * len(series)):
        return None
    figure = new_figure(1 + 1.9 * sum(widths), 2.4 + 0.14 * min(len(steps), 24))
    panels = figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0]
    if has_order:
        _divergences(panels[0], record)
    for axes, (name, values) in zip(panels[int(has_order) :], series.items(), strict=True):
        _series(axes, name, values)
    for axes in panels:
        axes.set(xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _series(axes: Axes, name: str, values: np.ndarray) -> None:
    """Shares of a whole are stacked, and anything else is a line for each part."""
    steps, parts = (np.arange(size) + 1 for size in values.shape)
    axes.set_prop_cycle(color=colormaps["viridis"](np.linspace(0, 1, len(parts))))
    if values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=0.01):
        axes.stackplot(steps, values.T, labels=list(map(str, parts)))
        axes.set(ylim=(0, 1))
    else:
        axes.plot(steps, values, label=list(map(str, parts)))
    axes.set(title=literal(name.replace("_", " ")), xmargin=0)
    if 1 < len(parts) <= _MOST_WRITTEN:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)


def _divergences(axes: Axes, record: Mapping[str, Any]) -> None:
    order, steps = record["order"], record["steps"]
    values = np.array([[step["divergences"].get(task) for step in steps] for task in order], float)
    extent = (0.5, len(steps) + 0.5, len(order) - 0.5, -0.5)
    image = axes.imshow(values, "Blues", aspect="auto", extent=extent, interpolation="none")
    for row, column in np.argwhere(~np.isnan(values)) if len(order) <= _MOST_WRITTEN else ():
        colour = (
            "white"
            if values[row, column] > np.average(image.get_clim(), weights=(2, 3))
            else "black"
        )
        text = f"{values[row, column]:.2f}"
        axes.text(column + 1, row, text, ha="center", va="center", fontsize=7, color=colour)
    at = np.arange(len(order))
    axes.plot(at + 0.6, at, "o", color="#D55E00", markersize=min(4, 90 / len(order)))
    axes.figure.colorbar(image)
    name_ticks(axes, order)
    axes.set(title="divergence of each pending task")
