"""How far apart the groups' distributions of a numeric prediction are, within each task."""

import numpy as np

from lifelong_fair.objectives import figures
from lifelong_fair.objectives.figures import Counts, Floats, mean_over_tasks, rows_by_task


def ks_gaps(predictions: Floats, group: Counts, task: Counts, n_tasks: int = 0) -> Floats:
    """Per task, the largest ``dp_gap`` that any threshold would give (Kolmogorov-Smirnov)."""
    gaps = []
    for index in rows_by_task(task, n_tasks):
        thresholds = np.unique(predictions[index])
        lowest, highest = np.ones(len(thresholds)), np.zeros(len(thresholds))
        groups = _counted_groups(predictions[index], group[index])
        for values in groups:
            below = np.searchsorted(np.sort(values), thresholds, side="right") / len(values)
            lowest, highest = np.minimum(lowest, below), np.maximum(highest, below)
        gaps.append((highest - lowest).max() if len(groups) > 1 else np.nan)
    return np.array(gaps)


def output_gaps(
    predictions: Floats, group: Counts, task: Counts, levels: Floats, n_tasks: int = 0
) -> Floats:
    """`output_gap` of each task; NaN for all if there are no `levels`."""
    levels = np.sort(levels)
    nearest = np.searchsorted((levels[:-1] + levels[1:]) / 2, predictions)
    gaps = []
    for index in rows_by_task(task, n_tasks):
        groups = _counted_groups(nearest[index], group[index]) if len(levels) else []
        shares = [np.bincount(values, minlength=len(levels)) / len(values) for values in groups]
        gaps.append(np.ptp(shares, axis=0).mean() if len(groups) > 1 else np.nan)
    return np.array(gaps)


def output_gap(predictions: Floats, group: Counts, task: Counts, levels: Floats) -> float:
    """Oneto et al.'s difference of demographic parity over a finite set of outputs.

    Each prediction is rounded to the nearest of `levels`. A task's gap is the mean over levels of
    the highest minus the lowest share of a group at that level; tasks are weighted by their rows.
    Groups and tasks are numbers from 0.

    Examples
    --------
    >>> group, task = np.array([0, 0, 1, 1]), np.zeros(4, dtype=int)
    >>> output_gap(np.array([1.2, 1.9, 2.1, 2.2]), group, task, levels=np.array([1, 2, 3, 4]))
    0.25
    """
    return mean_over_tasks(output_gaps(predictions, group, task, levels), np.bincount(task))


def _counted_groups(values: np.ndarray, group: Counts) -> list[np.ndarray]:
    return [
        values[group == code]
        for code in np.flatnonzero(np.bincount(group) >= figures.MIN_GROUP_ROWS)
    ]
