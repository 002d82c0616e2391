"""The order that a strategy chose, the divergences behind it, and its hedge weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lifelong_fair.tracking.plotting import name_ticks, new_figure

_MOST_WRITTEN = 13


def order_and_weights(record: Mapping[str, Any]) -> Figure | None:
    """For any strategy that records ``divergences``, or reports ``hedge_weights``."""
    steps, weights = record["steps"], _hedge_weights(record)
    has_order = any(step["divergences"] for step in steps)
    if not has_order and weights is None:
        return None
    widths = [3] * has_order + [2] * (weights is not None)
    figure = new_figure(1 + 1.9 * sum(widths), 2.4 + 0.14 * min(len(steps), 24))
    panels = figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0]
    if has_order:
        _divergences(panels[0], record)
    if weights is not None:
        layers = [f"layer {number + 1}" for number in range(weights.shape[1])]
        colours = colormaps["viridis"](np.linspace(0, 1, len(layers)))
        panels[-1].stackplot(np.arange(len(steps)) + 1, weights.T, labels=layers, colors=colours)
        panels[-1].set(title="hedge weights", ylim=(0, 1), xmargin=0)
        panels[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)
    for axes in panels:
        axes.set(xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _hedge_weights(record: Mapping[str, Any]) -> np.ndarray | None:
    try:
        weights = np.array([step["report"]["hedge_weights"] for step in record["steps"]], float)
    except (KeyError, TypeError, ValueError):
        return None
    return weights if weights.ndim == 2 and len(weights) > 1 and weights.size else None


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
