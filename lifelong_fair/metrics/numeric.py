"""The objective for a label that is a number. Its tallies are sums of predictions and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import stdtrit

from lifelong_fair.errors import ConfigError
from lifelong_fair.metrics import figures
from lifelong_fair.metrics.figures import Counts, Floats, mean_over_tasks, rows_by_task, share
from lifelong_fair.metrics.intervals import Figures, Pooled, pooled_means
from lifelong_fair.metrics.objective import Columns, Objective, Record, Scores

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


def weights_of(sums: Floats, figure: str) -> Counts:
    """How many rows of each task measure a figure, or one that is derived from it."""
    counted = Sum.LABELLED_ROWS if figure.endswith(("mae", "rmse")) else Sum.ROWS
    rows: Counts = sums[..., counted].round().astype(np.int64).sum(axis=1)
    return rows


def group_means(sums: Floats) -> Floats:
    """The mean prediction, per task and group."""
    return share(sums[..., Sum.PREDICTIONS], sums[..., Sum.ROWS])


def variances_of_means(sums: Floats) -> Floats:
    rows, means = sums[..., Sum.ROWS], group_means(sums)
    return share((share(sums[..., Sum.SQUARED_PREDICTIONS], rows) - means**2).clip(0), rows - 1)


def is_constant(sums: Floats) -> np.ndarray:
    """The tasks whose predictions differ only by rounding, among those with rows enough to tell."""
    totals = sums.sum(axis=1)
    rows = totals[:, Sum.ROWS]
    alike = variances_of_means(totals) * rows <= (_ROUNDING * group_means(totals)) ** 2
    flagged: np.ndarray = alike & (rows >= figures.ROWS_TO_TELL)
    return flagged


def per_task(sums: Floats) -> dict[str, Floats]:
    totals = sums.sum(axis=1)
    labelled = totals[:, Sum.LABELLED_ROWS]
    lowest, highest = figures.extremes(
        group_means(sums), group_rows(sums) >= figures.MIN_GROUP_ROWS
    )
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
    by_task = per_task(sums)
    return {name: mean_over_tasks(v, weights_of(sums, name)) for name, v in by_task.items()} | {
        "mean_gap_corrected": corrected_gap(squared_gaps(sums)),
        "mean_gap_worst_task": float(np.fmax.reduce(by_task["mean_gap"])),
        "mean_gap_pooled": float(per_task(sums.sum(axis=0, keepdims=True))["mean_gap"][0]),
    }


@dataclass(frozen=True)
class Numeric(Objective):
    target, has_classes, tally_key, group_figure = "numeric", False, "sums", "mean_prediction"
    words = "a numeric label"
    pictured, constant = {"mae": "MAE", "mean_gap": "mean gap"}, "constant"
    columns = {name: name for name in ("mae", "rmse", "mean_gap", "ks_gap", "output_gap")}
    headlines = "mae", "mean_gap_corrected", "mean_gap_worst_task"

    group_rows = staticmethod(group_rows)
    tallied_per_task = staticmethod(per_task)
    weights = staticmethod(weights_of)
    summarise = staticmethod(summarise)
    squared_gaps = staticmethod(squared_gaps)

    def __post_init__(self) -> None:
        if self.criterion.needs_labels:
            raise ConfigError(
                f"--criterion {self.criterion.name} divides rows by their class, and the label is "
                "numeric. Leave it out."
            )
        if self.approval_rate is not None:
            raise ConfigError("--approval-rate is the rate of a class, and the label is numeric.")

    def decide(self, scores: Scores) -> Scores:
        return scores

    def tally(self, rows: Columns, n_groups: int, n_tasks: int) -> Floats:
        scores, y, group, task = (column.numpy() for column in rows)
        return prediction_sums(scores, y, group, task, (n_tasks, n_groups, len(Sum)))

    def per_task(self, rows: Columns, sums: Floats, labels: Sequence[str]) -> dict[str, Any]:
        scores, _, group, task = rows
        cells = scores.double().numpy(), group.numpy(), task.numpy()
        return per_task(sums) | {
            "ks_gap": ks_gaps(*cells, len(sums)),
            "output_gap": output_gaps(*cells, np.array(labels, dtype=float), len(sums)),
        }

    def by_group(self, sums: Floats) -> dict[str, Any]:
        rows, means = group_rows(sums), group_means(sums)
        half = stdtrit(rows - 1, 0.975) * np.sqrt(variances_of_means(sums))
        _, highest = figures.extremes(means, rows >= figures.MIN_GROUP_ROWS)
        return {
            "rows": rows,
            "mean_prediction": means,
            "mean_low": means - half,
            "mean_high": means + half,
            "difference": np.where(
                rows >= figures.MIN_GROUP_ROWS, means - highest[:, None], np.nan
            ),
            "mae": share(sums[..., Sum.ABSOLUTE_ERRORS], sums[..., Sum.LABELLED_ROWS]),
        }

    def facts(self, tallies: Mapping[str, Floats], header: Record) -> dict[str, Any]:
        flagged = compress(header["tasks"], is_constant(tallies["test"]))
        validation = self.summarise(tallies["validation"])
        return {"validation_metrics": validation, "near_constant_tasks": list(flagged)}

    def pooled(self, sums: Sequence[Floats], others: Sequence[Figures]) -> Pooled:
        by_seed = zip(others, map(summarise, sums), strict=True)
        means_of = pooled_means([{**other, **own} for other, own in by_seed])
        gaps = np.array([squared_gaps(one) for one in sums])

        def pooled(kept: figures.Kept) -> dict[str, Any]:
            squared = figures.mean_over_seeds(gaps[np.array(kept)])
            gap = list(map(corrected_gap, squared)) if squared.ndim > 1 else corrected_gap(squared)
            return means_of(kept) | {"mean_gap_corrected": gap}

        return pooled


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
