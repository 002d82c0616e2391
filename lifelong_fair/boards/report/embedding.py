"""A picture of how the tasks' rows lie."""

import math
from functools import lru_cache

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.split import split_tasks
from lifelong_fair.data.stream import encode_rows
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.strategy.layers import thumbnails
from lifelong_fair.tracking.plotting import PALETTE, literal, new_figure

POINTS = 900
MOST_TASKS = 24
_PER_ROW = 6


def tasks(table: TaskTable) -> Figure:
    (x, y), task = _embedded(table)
    count = min(len(table.tasks), MOST_TASKS)
    columns = min(count, _PER_ROW)
    rows = math.ceil(count / columns)
    figure = new_figure(1.75 * max(columns, 3), 0.2 + 1.85 * rows)
    for at in range(count):
        axes = figure.add_subplot(rows, columns, at + 1)
        axes.scatter(x, y, s=3, color="0.85", linewidths=0, rasterized=True)
        axes.scatter(x[task == at], y[task == at], s=6, color=PALETTE[at == 0], linewidths=0)
        axes.set_title(literal(table.tasks[at], 20) + " (first)" * (at == 0), fontsize=9)
        axes.set_axis_off()
    if count < len(table.tasks):
        figure.suptitle(f"The first {count} of {len(table.tasks)} tasks")
    return figure


@lru_cache(maxsize=16)
def _embedded(table: TaskTable) -> tuple[np.ndarray, np.ndarray]:
    splits, random = split_tasks(table, seed=0)[:MOST_TASKS], np.random.default_rng(0)
    each = POINTS // len(splits)
    chosen = np.concatenate([random.permutation(split.train)[:each] for split in splits])
    encoding = Encoding.fit(table.features, splits[0].train, [], table.media)
    rows = encode_rows(table, encoding, chosen)
    x = rows.map(lambda x: thumbnails(x, encoding.image_shape)).numpy()
    perplexity = min(30, (len(x) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0)
    return tsne.fit_transform(x).T, table.task.codes[chosen]
