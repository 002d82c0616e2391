"""A metric after each step, on each task."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from lifelong_fair.objectives.binary import Binary
from lifelong_fair.objectives.kinds import objective_of
from lifelong_fair.tracking.plotting import literal, name_ticks, new_figure

METRICS = Binary.pictured
_PER_ROW = 4
Record = Mapping[str, Any]


def by_strategy(records: Mapping[str, Record], metric: str) -> Figure:
    """On one scale of colour."""
    columns = min(_PER_ROW, len(records))
    rows, tasks = math.ceil(len(records) / columns), next(iter(records.values()))["tasks"]
    figure = new_figure(2.6 + 2.1 * columns, 0.5 + rows * _height(tasks))
    grid = figure.subplots(rows, columns, squeeze=False)
    values = np.concatenate([np.array(r["matrices"][metric], float) for r in records.values()])
    known = values[~np.isnan(values)]
    scale = {"vmin": known.min(), "vmax": known.max()} if known.size else {}
    for at, (axes, (title, record)) in enumerate(zip(grid.flat, records.items(), strict=False)):
        image = _panel(axes, record, metric, at % columns == 0, **scale)
        axes.set_title(literal(title, 26), fontsize=10)
    for axes in grid.flat[len(records) :]:
        axes.remove()
    figure.colorbar(
        image, ax=figure.axes, label=METRICS[metric], shrink=min(1, 1.6 / rows), aspect=30
    )
    figure.supxlabel("step", fontsize=10)
    return figure


def of_run(record: Record) -> Figure:
    figure = new_figure(9, 1 + _height(record["tasks"]))
    metrics = objective_of(record).pictured
    for at, (axes, metric) in enumerate(zip(figure.subplots(1, 2), metrics, strict=True)):
        figure.colorbar(_panel(axes, record, metric, at == 0))
        axes.set(title=metrics[metric], xlabel="step")
    return figure


def _height(tasks: list[str]) -> float:
    return 0.9 + 0.12 * min(max(len(tasks), 7), 24)


def _panel(axes: Axes, record: Record, metric: str, named: bool, **scale: Any) -> AxesImage:
    tasks, values = record["tasks"], np.array(record["matrices"][metric], dtype=float)
    colours = colormaps["viridis" if "accuracy" in metric else "magma_r"].with_extremes(bad="0.85")
    extent = (0.5, len(values) + 0.5, len(tasks) - 0.5, -0.5)
    image = axes.imshow(
        values.T, colours, aspect="auto", extent=extent, interpolation="none", **scale
    )
    learned = [(at + 1, tasks.index(t)) for at, s in enumerate(record["steps"]) for t in s["tasks"]]
    size = min(4, 90 / len(tasks))
    axes.plot(*np.transpose(learned), "wo", markersize=size, mec="k", mew=size / 8)
    name_ticks(axes, tasks if named else [])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=8)
    return image
