"""A run, step by step: its metrics on each task, the order that it chose, and its named series."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.store.compact import series_of
from lifelong_fair.store.matrices import SHORT_STREAM, dense
from lifelong_fair.tracking.plotting import literal, name_ticks, new_figure

_PER_ROW = 4
_MOST_WRITTEN = 13
Record = Mapping[str, Any]


def heat_maps_by_strategy(records: Mapping[str, Record], metric: str) -> Figure:
    """On one scale of colour."""
    columns = min(_PER_ROW, len(records))
    rows, tasks = math.ceil(len(records) / columns), next(iter(records.values()))["tasks"]
    figure = new_figure(2.6 + 2.1 * columns, 0.5 + rows * _height(tasks))
    grid = figure.subplots(rows, columns, squeeze=False)
    values = np.concatenate([_in_blocks(one, metric) for one in records.values()])
    known = values[~np.isnan(values)]
    scale = {"vmin": known.min(), "vmax": known.max()} if known.size else {}
    for at, (axes, (title, record)) in enumerate(zip(grid.flat, records.items(), strict=False)):
        image = _panel(axes, record, metric, at % columns == 0, **scale)
        axes.set_title(literal(title, 26), fontsize=10)
    for axes in grid.flat[len(records) :]:
        axes.remove()
    label = Classes.pictured[metric]
    figure.colorbar(image, ax=figure.axes, label=label, shrink=min(1, 1.6 / rows), aspect=30)
    figure.supxlabel(_step_label(tasks), fontsize=10)
    return figure


def heat_maps(record: Record) -> Figure:
    figure = new_figure(9, 1 + _height(record["tasks"]))
    metrics = objective_of(record).pictured
    for at, (axes, metric) in enumerate(zip(figure.subplots(1, 2), metrics, strict=True)):
        figure.colorbar(_panel(axes, record, metric, at == 0))
        axes.set(title=metrics[metric], xlabel=_step_label(record["tasks"]))
    return figure


def _height(tasks: list[str]) -> float:
    return 0.9 + 0.12 * min(max(len(tasks), 7), 24)


def _block(tasks: list[str]) -> int:
    """The side of a square of steps and tasks that is drawn as one."""
    return math.ceil(len(tasks) / SHORT_STREAM)


def _step_label(tasks: list[str]) -> str:
    side = _block(tasks)
    return "step" if side == 1 else f"step (means over squares of {side} steps by {side} tasks)"


def _in_blocks(record: Record, metric: str) -> np.ndarray:
    """Step x task. Of a long stream so little is measured that single cells would not show."""
    tasks, side = record["tasks"], _block(record["tasks"])
    values = pd.DataFrame(dense(record["matrices"][metric], len(tasks)))
    for _ in range(2):
        values = values.groupby(np.arange(len(values)) // side).mean().T
    return np.asarray(values)


def _tasks_by_step(axes: Axes, values: np.ndarray, side: int = 1, **colours: Any) -> AxesImage:
    extent = (0.5, side * values.shape[1] + 0.5, side * len(values) - 0.5, -0.5)
    return axes.imshow(values, aspect="auto", extent=extent, interpolation="none", **colours)


def _panel(axes: Axes, record: Record, metric: str, named: bool, **scale: Any) -> AxesImage:
    tasks, values = record["tasks"], _in_blocks(record, metric)
    colours = colormaps["viridis" if "accuracy" in metric else "magma_r"].with_extremes(bad="0.85")
    image = _tasks_by_step(axes, values.T, _block(tasks), cmap=colours, **scale)
    learned = [(at + 1, tasks.index(t)) for at, s in enumerate(record["steps"]) for t in s["tasks"]]
    size = min(4, 90 / len(tasks))
    axes.plot(*np.transpose(learned), "wo", markersize=size, mec="k", mew=size / 8)
    axes.set(xlim=(0.5, len(record["steps"]) + 0.5), ylim=(len(tasks) - 0.5, -0.5))
    name_ticks(axes, tasks if named else [])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=8)
    return image


def order_and_series(record: Record) -> Figure | None:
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


def _divergences(axes: Axes, record: Record) -> None:
    order, steps = record["order"], record["steps"]
    values = np.array([[step["divergences"].get(task) for step in steps] for task in order], float)
    image = _tasks_by_step(axes, values, cmap="Blues")
    dark = np.average(image.get_clim(), weights=(2, 3))
    for row, column in np.argwhere(~np.isnan(values)) if len(order) <= _MOST_WRITTEN else ():
        colour = "white" if values[row, column] > dark else "black"
        text = f"{values[row, column]:.2f}"
        axes.text(column + 1, row, text, ha="center", va="center", fontsize=7, color=colour)
    learned = [(at + 0.6, order.index(t)) for at, step in enumerate(steps) for t in step["tasks"]]
    axes.plot(*np.transpose(learned), "o", color="#D55E00", markersize=min(4, 90 / len(order)))
    axes.figure.colorbar(image)
    name_ticks(axes, order)
    axes.set(title="divergence of each pending task")
