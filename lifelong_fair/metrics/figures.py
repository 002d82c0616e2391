"""Figures from task x group x label x prediction counts. NaN stands for undefined.

The label axis has a place for each class, and a last one for no label. A function that gives
arrays also takes several runs' counts, stacked along a first axis.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifelong_fair.metrics.criteria import CRITERIA, ODDS, PARITY, Criterion, with_parity

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Kept = Sequence[int] | Counts
"""The positions of some seeds. As a matrix it has a column for each of several such sets."""

CHANCE, COIN_TOSS = "chance", 0.5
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


def labelled_rows(counts: Counts) -> Counts:
    return task_rows(counts[..., :-1, :])


def weights_of(counts: Counts, figure: str, criterion: Criterion = PARITY) -> Counts:
    """Of each task in a figure's mean, or in one derived from it: the rows that measure it."""
    rows = labelled_rows(counts) if figure.endswith(("accuracy", "auc")) else task_rows(counts)
    if of := [one for one in (criterion, *CRITERIA.values()) if figure.endswith(one.gap)]:
        rows = np.asarray(sum(map(task_rows, by_set(counts, of[0]))))
    return rows.clip(max=1) if criterion.by_steps else rows


def group_rows(counts: Counts) -> Counts:
    rows: Counts = counts.sum(axis=(-2, -1))
    return rows


def rows_by_task(task: Counts, n_tasks: int = 0) -> list[Counts]:
    """The positions of each task's rows."""
    ends = np.bincount(task, minlength=n_tasks).cumsum()
    return np.split(task.argsort(kind="stable"), ends[:-1])


def compared_classes(n_classes: int) -> range:
    """Each is taken for the positive one in turn. Of two, the first only mirrors the second."""
    return range(1 if n_classes == 2 else 0, n_classes)


def positives(counts: Counts) -> Counts:
    """How many rows are predicted to be of each compared class, by class, and then as `counts`."""
    predicted = counts.take(compared_classes(counts.shape[-1]), axis=-1).sum(axis=-2)
    return np.asarray(np.moveaxis(predicted, -1, 0))


def given(counts: Counts, outcome: int) -> Counts:
    """How many rows of each task and group are predicted to be of one class."""
    return np.asarray(counts[..., outcome].sum(axis=-1))


def class_last(by_class: np.ndarray) -> np.ndarray:
    """As records have it. With two classes, they have no such axis."""
    return np.moveaxis(by_class, 0, -1) if len(by_class) > 1 else np.asarray(by_class[0])


def class_rates(counts: Counts) -> Floats:
    """`positives`, as shares of their task's group."""
    return share(positives(counts), group_rows(counts))


def positive_rates(counts: Counts) -> Floats:
    """The share of rows predicted 1, per task and group; of many classes, the share of each."""
    return class_last(class_rates(counts))


def task_rates(counts: Counts, outcome: int) -> Floats:
    """The share of each task's rows that is predicted to be of one class."""
    return share(given(counts, outcome).sum(axis=-1), task_rows(counts))


def task_positive_rates(counts: Counts) -> Floats:
    """The share of each task's rows predicted 1. Of many classes, none is the positive one."""
    rates = task_rates(counts, 1)
    return rates if counts.shape[-1] == 2 else np.full_like(rates, np.nan)


def near_constant(counts: Counts) -> NDArray[np.bool_]:
    """The tasks whose predictions are nearly all alike, among those with rows enough to tell."""
    rows = task_rows(counts)
    others = rows - counts.sum(axis=(-3, -2)).max(axis=-1)
    flagged: NDArray[np.bool_] = share(others, rows) < NEAR_CONSTANT
    return flagged & (rows >= ROWS_TO_TELL)


def means_over_tasks(values: Floats, weights: Counts) -> Floats:
    """The weighted mean of the tasks where the figure is defined. Tasks are the last axis."""
    defined = ~np.isnan(values) & (weights > 0)
    total = (np.where(defined, values, 0) * weights).sum(axis=-1)
    return share(total, (defined * weights).sum(axis=-1))


def mean_over_tasks(values: Floats, weights: Counts) -> float:
    return float(means_over_tasks(values, weights))


def _confusion(counts: Counts) -> Counts:
    confusion: Counts = counts[..., :-1, :].sum(axis=-3)
    return confusion


def _mean_over_classes(recalls: Floats, present: NDArray[np.bool_]) -> Floats:
    """One class alone has no balance to strike."""
    classes = present.sum(axis=-1)
    return share(np.where(present, recalls, 0).sum(axis=-1), classes * (classes > 1))


def balanced_accuracies(counts: Counts) -> Floats:
    """Per task, the mean recall of the classes that it holds."""
    confusion = _confusion(counts)
    sizes = confusion.sum(axis=-1)
    return _mean_over_classes(share(confusion.diagonal(axis1=-2, axis2=-1), sizes), sizes > 0)


def chance(counts: Counts, criterion: Criterion = PARITY) -> Floats:
    """The balanced accuracy, over all tasks, of the best constant: one class, or one per task."""
    weights, own = weights_of(counts, "accuracy", criterion), task_chances(counts, criterion)
    if criterion.task_is_told:
        best = means_over_tasks(own, weights)
    else:
        present = _confusion(counts).sum(axis=-1) > 0
        best = means_over_tasks(np.moveaxis(present, -1, 0) * own, weights).max(axis=0)
    return np.asarray(np.nan_to_num(best, nan=1 / counts.shape[-1]))


def task_chances(counts: Counts, criterion: Criterion) -> Floats:
    """`chance` of each task, or of each step."""
    sizes = _confusion(counts).sum(axis=-1)
    recalled = np.ones(sizes.shape[:-1])
    if criterion.by_steps and criterion.task_is_told:
        # Each step adds one task's rows to the last one's, and each task gets a class of its own.
        totals = sizes.sum(axis=-1)
        added = np.diff(np.take_along_axis(sizes, totals.argsort()[..., None], -2), 1, -2, 0)
        best = np.nan_to_num(share(added[..., None, :, :], sizes[..., None, :])).max(axis=-1)
        recalled = (best * (np.sort(totals)[..., None, :] <= totals[..., None])).sum(axis=-1)
    classes = (sizes > 0).sum(axis=-1)
    return share(recalled, classes * (classes > 1))


def mean_over_seeds(values: Floats | Sequence[Floats]) -> Floats:
    """Along the first axis, over the seeds where a figure is defined."""
    defined = ~np.isnan(values)
    return share(np.where(defined, values, 0).sum(axis=0), defined.sum(axis=0))


def per_task(counts: Counts, criterion: Criterion = PARITY) -> dict[str, Floats]:
    """Each figure that has one value per task."""
    confusion = _confusion(counts)
    counted = group_rows(counts) >= MIN_GROUP_ROWS
    lowest, highest = extremes(class_rates(counts), counted)
    ratios = share(lowest, highest)
    if criterion.favourable is not None:
        rates = share(given(counts, criterion.favourable), group_rows(counts))
        ratios = share(*extremes(rates[None], counted))
    others = {one.gap: one for one in (ODDS, criterion) if one.needs_labels}.values()
    return {
        "accuracy": share(confusion.trace(axis1=-2, axis2=-1), confusion.sum(axis=(-2, -1))),
        "balanced_accuracy": balanced_accuracies(counts),
        "dp_gap": (highest - lowest).max(axis=0),
        "dp_ratio": np.fmin.reduce(ratios, axis=0),
        **{one.gap: task_gaps(counts, one) for one in others},
    }


def task_gaps(counts: Counts, criterion: Criterion) -> Floats:
    """Uncorrected."""
    counted = group_rows(counts) >= MIN_GROUP_ROWS
    ends = [extremes(rates, counted) for _, rates in _compared(counts, criterion)]
    gaps = np.stack([(high - low).max(axis=0) for low, high in ends], axis=-1)
    if criterion.compares_recalls(counts.shape[-1]):
        return means_over_tasks(gaps, np.ones(1, dtype=np.int64))
    return _largest_of_sets(gaps)


def by_set(counts: Counts, criterion: Criterion) -> list[Counts]:
    """The counts of each set of rows that the criterion compares among."""
    return [counts.take(labels, axis=-2) for labels in criterion.sets(counts.shape[-1])]


def _compared(counts: Counts, criterion: Criterion) -> Iterator[tuple[Counts, Floats]]:
    """Each set's counts, and the `class_rates` that are compared in it."""
    is_recall = criterion.compares_recalls(counts.shape[-1])
    for label, part in enumerate(by_set(counts, criterion)):
        yield part, class_rates(part)[[label] if is_recall else slice(None)]


def _largest_of_sets(gaps: Floats) -> Floats:
    """Of two sets, both must have a gap: one alone could pass for perfect fairness.

    Of many, those that have one count, since a task may lack some classes.
    """
    largest: Floats = (np.maximum if gaps.shape[-1] <= 2 else np.fmax).reduce(gaps, axis=-1)
    return largest


def extremes(rates: Floats, counted: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The lowest and highest rate of each task, where two or more groups have one."""
    rates = np.where(counted, rates, np.nan)
    comparable = (~np.isnan(rates)).sum(axis=-1, keepdims=True) >= 2
    rates = np.where(comparable, rates, np.nan)
    return np.fmin.reduce(rates, axis=-1), np.fmax.reduce(rates, axis=-1)


@dataclass(frozen=True)
class PairGaps:
    """For each pair of groups, an unbiased estimate of the squared gap, and its noise.

    Both are NaN for a pair that shares no task. Their last axis runs over a criterion's `sets` of
    rows, in each over the pairs, and in each over the compared classes. Any axes before it hold
    separate cases, such as settings. With `recalls`, a set compares only its own class, and a
    pair's gap is the mean over the sets.
    """

    squared: Floats
    noise: Floats
    sets: int = 1
    recalls: bool = False

    @classmethod
    def of(cls, squared: Floats, noise: Floats, criterion: Criterion, classes: int) -> "PairGaps":
        return cls(
            squared, noise, len(criterion.sets(classes)), criterion.compares_recalls(classes)
        )

    @classmethod
    def from_counts(cls, counts: Counts, criterion: Criterion = PARITY) -> "PairGaps":
        """Over all tasks, each weighted by its rows in the set."""
        squared, variance, rows = pair_terms(counts, criterion)
        absent = np.isnan(squared)
        weights = np.where(absent, 0, rows.clip(max=1) if criterion.by_steps else rows)
        weights = share(weights, weights.sum(axis=-2, keepdims=True))
        noise = np.sqrt(2 * ((weights * np.where(absent, 0, variance)) ** 2).sum(axis=-2))
        pooled = (weights * np.where(absent, 0, squared)).sum(axis=-2)
        return cls.of(pooled, noise, criterion, counts.shape[-1])

    def pooled(self, seeds: slice | Counts) -> "PairGaps":
        """The mean of some cases of the first axis."""
        squared, noise = (mean_over_seeds(values[seeds]) for values in (self.squared, self.noise))
        return replace(self, squared=squared, noise=noise)

    def _by_set(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], self.sets, values.shape[-1] // self.sets)

    def _mean_of_sets(self, values: Floats) -> Floats:
        return mean_over_seeds(np.moveaxis(self._by_set(values), -2, 0))

    @property
    def _judged_noise(self) -> Floats:
        """A pair's recalls count together or not at all."""
        return np.tile(self._mean_of_sets(self.noise), self.sets) if self.recalls else self.noise

    def resolved(self, budget: float) -> NDArray[np.bool_]:
        """The pairs with enough rows to tell a gap of `budget` from noise."""
        return self._judged_noise < budget**2

    def scored(self, budget: float) -> NDArray[np.bool_]:
        """In each set, the resolved pairs or, failing any, the least noisy."""
        resolved, noise = self._by_set(self.resolved(budget)), self._by_set(self._judged_noise)
        least = np.fmin.reduce(noise, axis=-1, keepdims=True, initial=np.inf)
        # All of a tie, so that the groups' names cannot choose between them.
        is_least = noise <= least * (1 + 1e-12)
        scored = np.where(resolved.any(axis=-1, keepdims=True), resolved, is_least)
        if self.sets > 2:
            # Or the noise of the rarest of many classes would be the gap.
            scored &= resolved | (noise <= 2 * np.fmin.reduce(least, axis=-2, keepdims=True))
        return scored.reshape(self.noise.shape)

    def noisy(self, budget: float) -> NDArray[np.bool_]:
        """The cases in which a pair is scored though it is not resolved."""
        return np.asarray((self.scored(budget) & ~self.resolved(budget)).any(axis=-1))

    def largest_squared(self, budget: float) -> Floats:
        """Among the scored pairs of each case. It may be under 0."""
        scored = np.where(self.scored(budget), self.squared, np.nan)
        if self.recalls:
            gaps = self._mean_of_sets(np.sqrt(np.maximum(scored, 0)))
            return np.asarray(np.fmax.reduce(gaps, axis=-1, initial=np.nan) ** 2)
        return _largest_of_sets(np.fmax.reduce(self._by_set(scored), axis=-1, initial=np.nan))

    def corrected_gaps(self, budget: float) -> Floats:
        return np.sqrt(np.maximum(self.largest_squared(budget), 0))


@cache
def pairs_of(groups: int) -> tuple[Counts, ...]:
    return np.triu_indices(groups, k=1)


def pair_terms(counts: Counts, criterion: Criterion) -> list[Floats]:
    """Per task, as in `PairGaps`: the estimate q, the gap's variance at rates of 0.5, the rows."""
    (a, b), terms = pairs_of(counts.shape[-3]), []
    for part, p in _compared(counts, criterion):
        sizes = group_rows(part)
        n = np.where(sizes >= MIN_GROUP_ROWS, sizes, np.nan)
        variance = p * (1 - p) / (n - 1)
        q = (p[..., a] - p[..., b]) ** 2 - variance[..., a] - variance[..., b]
        q = np.moveaxis(q, 0, -1).reshape(*q.shape[1:-1], len(a) * len(p))
        rows = np.broadcast_to(task_rows(part)[..., None], q.shape)
        terms.append((q, (0.25 / n[..., a] + 0.25 / n[..., b]).repeat(len(p), axis=-1), rows))
    return [np.concatenate(term, axis=-1) for term in zip(*terms, strict=True)]


def scores_per_task(
    counts: Counts, budget: float, criterion: Criterion = PARITY
) -> dict[str, Floats]:
    """`per_task`, with the positive rate, corrected gap and score of each task on its own."""
    figures = per_task(counts, criterion)
    figures["positive_rate"] = task_positive_rates(counts)
    for one in with_parity(criterion):
        squared, variance, _ = pair_terms(counts, one)
        pairs = PairGaps.of(squared, 2**0.5 * variance, one, counts.shape[-1])
        figures[one.corrected] = gaps = pairs.corrected_gaps(budget)
    by_chance = task_chances(counts, criterion)
    score = fair_accuracy(figures["balanced_accuracy"], gaps, budget, by_chance)
    return figures | {"fair_accuracy": score}


def fair_accuracy(
    balanced_accuracy: ArrayLike, gap: ArrayLike, budget: float, chance: ArrayLike = COIN_TOSS
) -> Floats:
    """The balanced accuracy that a model can deliver with its gap held inside `budget`."""
    lead = np.subtract(balanced_accuracy, chance) * budget / np.maximum(budget, gap)
    scores: Floats = np.minimum(balanced_accuracy, np.add(chance, lead))
    return scores


def summaries(counts: Counts, budget: float, criterion: Criterion = PARITY) -> dict[str, Floats]:
    """Every figure that follows from counts, over all tasks. Parity's are always among them."""
    by_task, together = per_task(counts, criterion), counts.sum(axis=-4)
    figures = {
        name: means_over_tasks(values, weights_of(counts, name, criterion))
        for name, values in by_task.items()
    }
    for one in with_parity(criterion):
        figures[one.corrected] = gap = PairGaps.from_counts(counts, one).corrected_gaps(budget)
        figures[one.worst] = np.fmax.reduce(by_task[one.gap], axis=-1)
    if counts.shape[-1] > 2 or criterion.by_steps:
        figures[CHANCE] = chance(counts, criterion)
    score = fair_accuracy(figures["balanced_accuracy"], gap, budget, figures.get(CHANCE, COIN_TOSS))
    return {"fair_accuracy": score, **figures, "dp_gap_pooled": task_gaps(together, PARITY)}


def summarise(counts: Counts, budget: float, criterion: Criterion = PARITY) -> dict[str, float]:
    """`summaries` of one run."""
    return {name: float(value) for name, value in summaries(counts, budget, criterion).items()}
