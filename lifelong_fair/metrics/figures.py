"""Figures from task x group x label x prediction counts. NaN stands for undefined."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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
    rows: Counts = counts.sum(axis=(1, 2, 3))
    return rows


def group_rows(counts: Counts) -> Counts:
    rows: Counts = counts.sum(axis=(2, 3))
    return rows


def rows_by_task(task: Counts, n_tasks: int = 0) -> list[Counts]:
    """The positions of each task's rows."""
    ends = np.bincount(task, minlength=n_tasks).cumsum()
    return np.split(task.argsort(kind="stable"), ends[:-1])


def positive_rates(counts: Counts) -> Floats:
    """The share of rows predicted 1, per task and group."""
    return share(counts[..., 1].sum(axis=2), group_rows(counts))


def near_constant(counts: Counts) -> NDArray[np.bool_]:
    """The tasks whose predictions are nearly all alike, among those with rows enough to tell."""
    rarer = counts.sum(axis=(1, 2)).min(axis=1)
    flagged: NDArray[np.bool_] = share(rarer, task_rows(counts)) < NEAR_CONSTANT
    return flagged & (task_rows(counts) >= ROWS_TO_TELL)


def mean_over_tasks(values: Floats, weights: Counts) -> float:
    """The weighted mean of the tasks where the figure is defined."""
    defined = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[defined], weights=weights[defined])) if defined.any() else np.nan


def per_task(counts: Counts) -> dict[str, Floats]:
    """Each figure that has one value per task."""
    confusion = counts[:, :, :NO_LABEL].sum(axis=1)
    correct = confusion.diagonal(axis1=1, axis2=2)
    counted = group_rows(counts) >= MIN_GROUP_ROWS
    lowest, highest = extremes(positive_rates(counts), counted)
    rates_by_label = share(counts[..., 1], counts.sum(axis=3))
    fpr, tpr = (extremes(rates_by_label[..., label], counted) for label in (0, 1))
    return {
        "accuracy": share(correct.sum(axis=1), confusion.sum(axis=(1, 2))),
        "balanced_accuracy": share(correct, confusion.sum(axis=2)).mean(axis=1),
        "dp_gap": highest - lowest,
        "dp_ratio": share(lowest, highest),
        # Undefined if either part is: the other alone could pass for perfect fairness.
        "eo_gap": np.maximum(tpr[1] - tpr[0], fpr[1] - fpr[0]),
    }


def extremes(rates: Floats, counted: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The lowest and highest rate of each task, where two or more groups have one."""
    rates = np.where(counted, rates, np.nan)
    comparable = (~np.isnan(rates)).sum(axis=1, keepdims=True) >= 2
    rates = np.where(comparable, rates, np.nan)
    return np.fmin.reduce(rates, axis=1), np.fmax.reduce(rates, axis=1)


@dataclass(frozen=True)
class PairGaps:
    """For each pair of groups, an unbiased estimate of the squared gap, and its noise.

    Both are NaN for a pair that shares no task.
    """

    pairs: tuple[tuple[int, int], ...]
    squared: Floats
    noise: Floats

    @classmethod
    def from_counts(cls, counts: Counts) -> "PairGaps":
        squared, worst_variance = _pair_terms(counts)
        weights = np.where(np.isnan(squared), 0, task_rows(counts)[:, None])
        weights = share(weights, weights.sum(axis=0))
        first, second = np.triu_indices(counts.shape[1], k=1)
        return cls(
            pairs=tuple(zip(first.tolist(), second.tolist(), strict=True)),
            squared=(weights * np.nan_to_num(squared)).sum(axis=0),
            noise=np.sqrt(2 * ((weights * np.nan_to_num(worst_variance)) ** 2).sum(axis=0)),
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
        if resolved.any() or np.isnan(self.noise).all():
            return resolved
        # All of a tie, so that the groups' names cannot choose between them.
        return np.isclose(self.noise, np.nanmin(self.noise), rtol=1e-12, atol=0)

    def noisy(self, budget: float) -> bool:
        return bool(self.scored(budget).any() and not self.resolved(budget).any())

    def corrected_gap(self, budget: float) -> float:
        scored = self.scored(budget)
        return float(self.gaps[scored].max()) if scored.any() else np.nan


def _pair_terms(counts: Counts) -> tuple[Floats, Floats]:
    """Per task and pair: the estimate q, and the variance of the gap if both rates were 0.5."""
    sizes = group_rows(counts)
    n = np.where(sizes >= MIN_GROUP_ROWS, sizes, np.nan)
    p = positive_rates(counts)
    variance = p * (1 - p) / (n - 1)
    a, b = np.triu_indices(counts.shape[1], k=1)
    q = (p[:, a] - p[:, b]) ** 2 - variance[:, a] - variance[:, b]
    return q, 0.25 / n[:, a] + 0.25 / n[:, b]


def scores_per_task(counts: Counts, budget: float) -> dict[str, Floats]:
    """`per_task`, with the positive rate, corrected gap and score of each task on its own."""
    figures = per_task(counts)
    terms = zip(*_pair_terms(counts), strict=True)
    gaps = np.array([PairGaps((), q, 2**0.5 * v).corrected_gap(budget) for q, v in terms])
    scores = [
        fair_accuracy(b, g, budget) for b, g in zip(figures["balanced_accuracy"], gaps, strict=True)
    ]
    return figures | {
        "positive_rate": share(counts[..., 1].sum(axis=(1, 2)), task_rows(counts)),
        "dp_gap_corrected": gaps,
        "fair_accuracy": np.array(scores),
    }


def fair_accuracy(balanced_accuracy: float, gap: float, budget: float) -> float:
    """The balanced accuracy that a model can deliver with its gap held inside `budget`."""
    shrunk = 0.5 + (balanced_accuracy - 0.5) * budget / np.maximum(budget, gap)
    return float(np.minimum(balanced_accuracy, shrunk))


def summarise(counts: Counts, budget: float) -> dict[str, float]:
    """Every figure that follows from counts, over all tasks."""
    by_task = per_task(counts)
    means = {name: mean_over_tasks(values, task_rows(counts)) for name, values in by_task.items()}
    gap = PairGaps.from_counts(counts).corrected_gap(budget)
    return {
        "fair_accuracy": fair_accuracy(means["balanced_accuracy"], gap, budget),
        **means,
        "dp_gap_corrected": gap,
        "dp_gap_worst_task": float(np.fmax.reduce(by_task["dp_gap"])),
        "dp_gap_pooled": float(per_task(counts.sum(axis=0, keepdims=True))["dp_gap"][0]),
    }
