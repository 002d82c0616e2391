"""Figures from task x group x label x prediction counts. NaN stands for undefined.

A function that gives arrays also takes several runs' counts, stacked along a first axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifelong_fair.objectives.criteria import (
    CRITERIA,
    NEGATIVE,
    NO_LABEL,
    ODDS,
    PARITY,
    POSITIVE,
    Criterion,
)

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]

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


def rows_with(counts: Counts, labels: Sequence[int] = (NEGATIVE, POSITIVE)) -> Counts:
    """How many rows of each task have one of these true labels."""
    return task_rows(counts.take(labels, axis=-2))


def weights_of(counts: Counts, figure: str) -> Counts:
    """How many rows of each task measure a figure, or one that is derived from it."""
    for criterion in CRITERIA.values():
        if figure.endswith(criterion.gap):
            return rows_with(counts, [label for labels in criterion.among for label in labels])
    return rows_with(counts) if figure.endswith(("accuracy", "auc")) else task_rows(counts)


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


def mean_over_seeds(values: Floats | Sequence[Floats]) -> Floats:
    """Along the first axis, over the seeds where a figure is defined."""
    defined = ~np.isnan(values)
    return share(np.where(defined, values, 0).sum(axis=0), defined.sum(axis=0))


def per_task(counts: Counts, criterion: Criterion = PARITY) -> dict[str, Floats]:
    """Each figure that has one value per task."""
    confusion = counts[..., :NO_LABEL, :].sum(axis=-3)
    lowest, highest = extremes(positive_rates(counts), group_rows(counts) >= MIN_GROUP_ROWS)
    others = (one for one in dict.fromkeys((ODDS, criterion)) if one is not PARITY)
    return {
        "accuracy": share(confusion.trace(axis1=-2, axis2=-1), confusion.sum(axis=(-2, -1))),
        "balanced_accuracy": balanced_accuracies(counts),
        "dp_gap": highest - lowest,
        "dp_ratio": share(lowest, highest),
        **{one.gap: task_gaps(counts, one) for one in others},
    }


def task_gaps(counts: Counts, criterion: Criterion) -> Floats:
    """Uncorrected. It is undefined if any set's is: the others could pass for perfect fairness."""
    counted = group_rows(counts) >= MIN_GROUP_ROWS
    ends = [extremes(positive_rates(part), counted) for part in _sets(counts, criterion)]
    gaps: Floats = np.max([highest - lowest for lowest, highest in ends], axis=0)
    return gaps


def _sets(counts: Counts, criterion: Criterion) -> list[Counts]:
    return [counts.take(labels, axis=-2) for labels in criterion.among]


def extremes(rates: Floats, counted: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The lowest and highest rate of each task, where two or more groups have one."""
    rates = np.where(counted, rates, np.nan)
    comparable = (~np.isnan(rates)).sum(axis=-1, keepdims=True) >= 2
    rates = np.where(comparable, rates, np.nan)
    return np.fmin.reduce(rates, axis=-1), np.fmax.reduce(rates, axis=-1)


@dataclass(frozen=True)
class PairGaps:
    """For each pair of groups, an unbiased estimate of the squared gap, and its noise.

    Both are NaN for a pair that shares no task. Their last axis holds the pairs of each of a
    criterion's `sets` of rows in turn; any axes before it hold separate cases, such as settings.
    """

    squared: Floats
    noise: Floats
    sets: int = 1

    @classmethod
    def from_counts(cls, counts: Counts, criterion: Criterion = PARITY) -> "PairGaps":
        """Over all tasks, each weighted by its rows in the set."""
        squared, variance, rows = pair_terms(counts, criterion)
        absent = np.isnan(squared)
        weights = np.where(absent, 0, rows)
        weights = share(weights, weights.sum(axis=-2, keepdims=True))
        return cls(
            squared=(weights * np.where(absent, 0, squared)).sum(axis=-2),
            noise=np.sqrt(2 * ((weights * np.where(absent, 0, variance)) ** 2).sum(axis=-2)),
            sets=len(criterion.among),
        )

    def pooled(self, seeds: slice | list[int]) -> "PairGaps":
        """The mean of some cases of the first axis."""
        squared, noise = (mean_over_seeds(values[seeds]) for values in (self.squared, self.noise))
        return replace(self, squared=squared, noise=noise)

    def _by_set(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], self.sets, values.shape[-1] // self.sets)

    def resolved(self, budget: float) -> NDArray[np.bool_]:
        """The pairs with enough rows to tell a gap of `budget` from noise."""
        return self.noise < budget**2

    def scored(self, budget: float) -> NDArray[np.bool_]:
        """In each set, the resolved pairs or, failing any, the least noisy."""
        resolved, noise = self._by_set(self.resolved(budget)), self._by_set(self.noise)
        least = np.fmin.reduce(noise, axis=-1, keepdims=True, initial=np.inf)
        # All of a tie, so that the groups' names cannot choose between them.
        is_least = noise <= least * (1 + 1e-12)
        scored = np.where(resolved.any(axis=-1, keepdims=True), resolved, is_least)
        return scored.reshape(self.noise.shape)

    def noisy(self, budget: float) -> NDArray[np.bool_]:
        """The cases in which a pair is scored though it is not resolved."""
        return np.asarray((self.scored(budget) & ~self.resolved(budget)).any(axis=-1))

    def largest_squared(self, budget: float) -> Floats:
        """Among the scored pairs of each case. It may be under 0, and is NaN if any set's is."""
        scored = self._by_set(np.where(self.scored(budget), self.squared, np.nan))
        largest: Floats = np.fmax.reduce(scored, axis=-1, initial=np.nan).max(axis=-1)
        return largest

    def corrected_gaps(self, budget: float) -> Floats:
        return np.sqrt(np.maximum(self.largest_squared(budget), 0))


@cache
def pairs_of(groups: int) -> tuple[Counts, ...]:
    return np.triu_indices(groups, k=1)


def pair_terms(counts: Counts, criterion: Criterion) -> list[Floats]:
    """Per task, set and pair: the estimate q, the gap's variance at rates of 0.5, and the rows."""
    (a, b), terms = pairs_of(counts.shape[-3]), []
    for part in _sets(counts, criterion):
        sizes, p = group_rows(part), positive_rates(part)
        n = np.where(sizes >= MIN_GROUP_ROWS, sizes, np.nan)
        variance = p * (1 - p) / (n - 1)
        q = (p[..., a] - p[..., b]) ** 2 - variance[..., a] - variance[..., b]
        rows = np.broadcast_to(task_rows(part)[..., None], q.shape)
        terms.append((q, 0.25 / n[..., a] + 0.25 / n[..., b], rows))
    return [np.concatenate(term, axis=-1) for term in zip(*terms, strict=True)]


def scores_per_task(
    counts: Counts, budget: float, criterion: Criterion = PARITY
) -> dict[str, Floats]:
    """`per_task`, with the positive rate, corrected gap and score of each task on its own."""
    figures = per_task(counts, criterion)
    figures["positive_rate"] = share(counts[..., 1].sum(axis=(-2, -1)), task_rows(counts))
    for one in dict.fromkeys((PARITY, criterion)):
        squared, variance, _ = pair_terms(counts, one)
        gaps = PairGaps(squared, 2**0.5 * variance, len(one.among)).corrected_gaps(budget)
        figures[one.corrected] = gaps
    return figures | {"fair_accuracy": fair_accuracy(figures["balanced_accuracy"], gaps, budget)}


def fair_accuracy(balanced_accuracy: ArrayLike, gap: ArrayLike, budget: float) -> Floats:
    """The balanced accuracy that a model can deliver with its gap held inside `budget`."""
    shrunk = 0.5 + np.subtract(balanced_accuracy, 0.5) * budget / np.maximum(budget, gap)
    scores: Floats = np.minimum(balanced_accuracy, shrunk)
    return scores


def summaries(counts: Counts, budget: float, criterion: Criterion = PARITY) -> dict[str, Floats]:
    """Every figure that follows from counts, over all tasks. Parity's are always among them."""
    by_task, together = per_task(counts, criterion), counts.sum(axis=-4)
    figures = {name: means_over_tasks(v, weights_of(counts, name)) for name, v in by_task.items()}
    for one in dict.fromkeys((PARITY, criterion)):
        figures[one.corrected] = gap = PairGaps.from_counts(counts, one).corrected_gaps(budget)
        figures[one.worst] = np.fmax.reduce(by_task[one.gap], axis=-1)
    score = fair_accuracy(figures["balanced_accuracy"], gap, budget)
    return {"fair_accuracy": score, **figures, "dp_gap_pooled": task_gaps(together, PARITY)}


def summarise(counts: Counts, budget: float, criterion: Criterion = PARITY) -> dict[str, float]:
    """`summaries` of one run."""
    return {name: float(value) for name, value in summaries(counts, budget, criterion).items()}
