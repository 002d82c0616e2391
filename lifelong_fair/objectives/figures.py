"""Figures from task x group x label x prediction counts. NaN stands for undefined.

A function that gives arrays also takes several runs' counts, stacked along a first axis.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]

NO_LABEL = 2
MIN_GROUP_ROWS = 2
NEAR_CONSTANT = 0.02
ROWS_TO_TELL = 10
PROBE_METRICS = ("probe_auc", "probe_auc_linear", "probe_auc_nonlinear")


def share(part: Counts | Floats, whole: Counts | Floats) -> Floats:
    """part / whole, and NaN where whole is 0."""
    quotient: Floats = part / np.where(whole > 0, whole, np.nan)
    return quotient


def task_rows(counts: Counts) -> Counts:
    rows: Counts = counts.sum(axis=(-3, -2, -1))
    return rows


def group_rows(counts: Counts) -> Counts:
    rows: Counts = counts.sum(axis=(-2, -1))
    return rows


def rows_by_task(task: Counts, n_tasks: int = 0) -> list[Counts]:
    """The positions of each task's rows."""
    ends = np.bincount(task, minlength=n_tasks).cumsum()
    return np.split(task.argsort(kind="stable"), ends[:-1])


def positive_rates(counts: Counts) -> Floats:
    """The share of rows predicted 1, per task and group."""
    return share(counts[..., 1].sum(axis=-1), group_rows(counts))


def near_constant(counts: Counts) -> NDArray[np.bool_]:
    """The tasks whose predictions are nearly all alike, among those with rows enough to tell."""
    rarer = counts.sum(axis=(-3, -2)).min(axis=-1)
    flagged: NDArray[np.bool_] = share(rarer, task_rows(counts)) < NEAR_CONSTANT
    return flagged & (task_rows(counts) >= ROWS_TO_TELL)


def means_over_tasks(values: Floats, weights: Counts) -> Floats:
    """The weighted mean of the tasks where the figure is defined. Tasks are the last axis."""
    defined = ~np.isnan(values) & (weights > 0)
    total = (np.where(defined, values, 0) * weights).sum(axis=-1)
    return share(total, (defined * weights).sum(axis=-1))


def mean_over_tasks(values: Floats, weights: Counts) -> float:
    return float(means_over_tasks(values, weights))


def balanced_accuracies(counts: Counts) -> Floats:
    """Per task."""
    confusion = counts[..., :NO_LABEL, :].sum(axis=-3)
    recalls = share(confusion.diagonal(axis1=-2, axis2=-1), confusion.sum(axis=-1))
    return (recalls[..., 0] + recalls[..., 1]) / 2


def per_task(counts: Counts) -> dict[str, Floats]:
    """Each figure that has one value per task."""
    confusion = counts[..., :NO_LABEL, :].sum(axis=-3)
    counted = group_rows(counts) >= MIN_GROUP_ROWS
    lowest, highest = extremes(positive_rates(counts), counted)
    rates_by_label = share(counts[..., 1], counts.sum(axis=-1))
    fpr, tpr = (extremes(rates_by_label[..., label], counted) for label in (0, 1))
    return {
        "accuracy": share(confusion.trace(axis1=-2, axis2=-1), confusion.sum(axis=(-2, -1))),
        "balanced_accuracy": balanced_accuracies(counts),
        "dp_gap": highest - lowest,
        "dp_ratio": share(lowest, highest),
        # Undefined if either part is: the other alone could pass for perfect fairness.
        "eo_gap": np.maximum(tpr[1] - tpr[0], fpr[1] - fpr[0]),
    }


def extremes(rates: Floats, counted: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The lowest and highest rate of each task, where two or more groups have one."""
    rates = np.where(counted, rates, np.nan)
    comparable = (~np.isnan(rates)).sum(axis=-1, keepdims=True) >= 2
    rates = np.where(comparable, rates, np.nan)
    return np.fmin.reduce(rates, axis=-1), np.fmax.reduce(rates, axis=-1)


@dataclass(frozen=True)
class PairGaps:
    """For each pair of groups, an unbiased estimate of the squared gap, and its noise.

    Both are NaN for a pair that shares no task. Pairs are their last axis; any axes before it
    hold separate cases, such as tasks or settings.
    """

    pairs: tuple[tuple[int, int], ...]
    squared: Floats
    noise: Floats

    @classmethod
    def from_counts(cls, counts: Counts) -> "PairGaps":
        squared, worst_variance = _pair_terms(counts)
        absent = np.isnan(squared)
        weights = np.where(absent, 0, task_rows(counts)[..., None])
        weights = share(weights, weights.sum(axis=-2, keepdims=True))
        first, second = _pairs_of(counts.shape[-3])
        return cls(
            pairs=tuple(zip(first.tolist(), second.tolist(), strict=True)),
            squared=(weights * np.where(absent, 0, squared)).sum(axis=-2),
            noise=np.sqrt(2 * ((weights * np.where(absent, 0, worst_variance)) ** 2).sum(axis=-2)),
        )

    @property
    def gaps(self) -> Floats:
        return np.sqrt(np.maximum(self.squared, 0))

    def resolved(self, budget: float) -> NDArray[np.bool_]:
        """The pairs with enough rows to tell a gap of `budget` from noise."""
        return self.noise < budget**2

    def scored(self, budget: float) -> NDArray[np.bool_]:
        """The resolved pairs or, failing any, the least noisy."""
        resolved = self.resolved(budget)
        least = np.fmin.reduce(self.noise, axis=-1, keepdims=True, initial=np.inf)
        # All of a tie, so that the groups' names cannot choose between them.
        is_least = self.noise <= least * (1 + 1e-12)
        return np.where(resolved.any(axis=-1, keepdims=True), resolved, is_least)

    def noisy(self, budget: float) -> NDArray[np.bool_]:
        """The cases in which a pair is scored though none is resolved."""
        return np.asarray(self.scored(budget).any(axis=-1) & ~self.resolved(budget).any(axis=-1))

    def largest_squared(self, budget: float) -> Floats:
        """Among the scored pairs of each case. It may be under 0."""
        scored = np.where(self.scored(budget), self.squared, np.nan)
        largest: Floats = np.fmax.reduce(scored, axis=-1, initial=np.nan)
        return largest

    def corrected_gaps(self, budget: float) -> Floats:
        return np.sqrt(np.maximum(self.largest_squared(budget), 0))

    def corrected_gap(self, budget: float) -> float:
        return float(self.corrected_gaps(budget))


@cache
def _pairs_of(groups: int) -> tuple[Counts, ...]:
    return np.triu_indices(groups, k=1)


def _pair_terms(counts: Counts) -> tuple[Floats, Floats]:
    """Per task and pair: the estimate q, and the variance of the gap if both rates were 0.5."""
    sizes = group_rows(counts)
    n = np.where(sizes >= MIN_GROUP_ROWS, sizes, np.nan)
    p = positive_rates(counts)
    variance = p * (1 - p) / (n - 1)
    a, b = _pairs_of(counts.shape[-3])
    q = (p[..., a] - p[..., b]) ** 2 - variance[..., a] - variance[..., b]
    return q, 0.25 / n[..., a] + 0.25 / n[..., b]


def scores_per_task(counts: Counts, budget: float) -> dict[str, Floats]:
    """`per_task`, with the positive rate, corrected gap and score of each task on its own."""
    figures = per_task(counts)
    squared, worst_variance = _pair_terms(counts)
    gaps = PairGaps((), squared, 2**0.5 * worst_variance).corrected_gaps(budget)
    return figures | {
        "positive_rate": share(counts[..., 1].sum(axis=(-2, -1)), task_rows(counts)),
        "dp_gap_corrected": gaps,
        "fair_accuracy": fair_accuracies(figures["balanced_accuracy"], gaps, budget),
    }


def fair_accuracies(balanced_accuracy: ArrayLike, gap: ArrayLike, budget: float) -> Floats:
    shrunk = 0.5 + np.subtract(balanced_accuracy, 0.5) * budget / np.maximum(budget, gap)
    scores: Floats = np.minimum(balanced_accuracy, shrunk)
    return scores


def fair_accuracy(balanced_accuracy: float, gap: float, budget: float) -> float:
    """The balanced accuracy that a model can deliver with its gap held inside `budget`."""
    return float(fair_accuracies(balanced_accuracy, gap, budget))


def positive_rate(counts: Counts) -> float:
    """The share of all rows that is predicted 1."""
    return float(share(counts[..., 1].sum(), counts.sum()))


def summaries(counts: Counts, budget: float) -> dict[str, Floats]:
    """Every figure that follows from counts, over all tasks."""
    by_task, rows = per_task(counts), task_rows(counts)
    means = {name: means_over_tasks(values, rows) for name, values in by_task.items()}
    gap, together = PairGaps.from_counts(counts).corrected_gaps(budget), counts.sum(axis=-4)
    lowest, highest = extremes(positive_rates(together), group_rows(together) >= MIN_GROUP_ROWS)
    return {
        "fair_accuracy": fair_accuracies(means["balanced_accuracy"], gap, budget),
        **means,
        "dp_gap_corrected": gap,
        "dp_gap_worst_task": np.fmax.reduce(by_task["dp_gap"], axis=-1),
        "dp_gap_pooled": highest - lowest,
    }


def summarise(counts: Counts, budget: float) -> dict[str, float]:
    """`summaries` of one run."""
    return {name: float(value) for name, value in summaries(counts, budget).items()}
