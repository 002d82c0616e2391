"""Figures for a numeric label, from sums by task and group. NaN stands for undefined."""

from enum import IntEnum

import numpy as np

from lifelong_fair.objectives.figures import (
    MIN_GROUP_ROWS,
    ROWS_TO_TELL,
    Counts,
    Floats,
    extremes,
    mean_over_tasks,
    share,
)

_ROUNDING = 1e-6


class Sum(IntEnum):
    """The last axis of a task x group x sum array."""

    ROWS = 0
    PREDICTIONS = 1
    SQUARED_PREDICTIONS = 2
    LABELLED_ROWS = 3
    ABSOLUTE_ERRORS = 4
    SQUARED_ERRORS = 5


def prediction_sums(
    prediction: Floats, label: Floats, group: Counts, task: Counts, shape: tuple[int, ...] = ()
) -> Floats:
    """The task x group x sum array of some rows. `label` is NaN where there is none."""
    value, known = prediction.astype(float), ~np.isnan(label)
    error = np.where(known, value - label, 0)
    sums = np.zeros(shape or (task.max() + 1, group.max() + 1, len(Sum)))
    terms = [np.ones_like(value), value, value**2, known, np.abs(error), error**2]
    np.add.at(sums, (task, group), np.stack(terms, axis=1))
    return sums


def group_rows(sums: Floats) -> Counts:
    return sums[..., Sum.ROWS].round().astype(np.int64)


def group_means(sums: Floats) -> Floats:
    """The mean prediction, per task and group."""
    return share(sums[..., Sum.PREDICTIONS], sums[..., Sum.ROWS])


def variances_of_means(sums: Floats) -> Floats:
    rows, means = sums[..., Sum.ROWS], group_means(sums)
    return share((share(sums[..., Sum.SQUARED_PREDICTIONS], rows) - means**2).clip(0), rows - 1)


def constant(sums: Floats) -> np.ndarray:
    """The tasks whose predictions differ only by rounding, among those with rows enough to tell."""
    totals = sums.sum(axis=1)
    rows = totals[:, Sum.ROWS]
    alike = variances_of_means(totals) * rows <= (_ROUNDING * group_means(totals)) ** 2
    flagged: np.ndarray = alike & (rows >= ROWS_TO_TELL)
    return flagged


def per_task(sums: Floats) -> dict[str, Floats]:
    totals = sums.sum(axis=1)
    labelled = totals[:, Sum.LABELLED_ROWS]
    lowest, highest = extremes(group_means(sums), group_rows(sums) >= MIN_GROUP_ROWS)
    return {
        "mae": share(totals[:, Sum.ABSOLUTE_ERRORS], labelled),
        "rmse": np.sqrt(share(totals[:, Sum.SQUARED_ERRORS], labelled)),
        "mean_gap": highest - lowest,
    }


def squared_gaps(sums: Floats) -> Floats:
    """Per pair of groups, the mean over tasks of an unbiased estimate of the squared mean gap."""
    means, variances = group_means(sums), variances_of_means(sums)
    a, b = np.triu_indices(sums.shape[1], k=1)
    q = (means[:, a] - means[:, b]) ** 2 - variances[:, a] - variances[:, b]
    weights = group_rows(sums).sum(axis=1)
    return np.array([mean_over_tasks(pair, weights) for pair in q.T])


def corrected_gap(squared: Floats) -> float:
    return float(np.sqrt(np.maximum(np.fmax.reduce(squared), 0)))


def summarise(sums: Floats) -> dict[str, float]:
    """Every figure that follows from sums, over all tasks."""
    by_task, weights = per_task(sums), group_rows(sums).sum(axis=1)
    return {name: mean_over_tasks(values, weights) for name, values in by_task.items()} | {
        "mean_gap_corrected": corrected_gap(squared_gaps(sums)),
        "mean_gap_worst_task": float(np.fmax.reduce(by_task["mean_gap"])),
        "mean_gap_pooled": float(per_task(sums.sum(axis=0, keepdims=True))["mean_gap"][0]),
    }
