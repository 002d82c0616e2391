"""The objectives for a label that is a class. Their tallies count rows by label and prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lifelong_fair.errors import ConfigError
from lifelong_fair.json_values import rows_of, unstacked
from lifelong_fair.metrics import figures, intervals
from lifelong_fair.metrics.criteria import Target, with_parity
from lifelong_fair.metrics.figures import CHANCE, COIN_TOSS, Counts, Floats, Kept, PairGaps, share
from lifelong_fair.metrics.intervals import SCORE, SQUARED_GAP, Figures, Pooled
from lifelong_fair.metrics.objective import Columns, Objective, Record, Scores

FOUR_FIFTHS = 0.8
_ABOUT_THE_FAVOURABLE = "ratio", "ratio_low", "ratio_high", "flagged"


@dataclass(frozen=True)
class Classes(Objective):
    """Whatever reads counts takes the number of classes from them, so one can rank any boards."""

    target: ClassVar[Target] = "classes"
    words = "--target classes"
    has_classes, tally_key, group_figure = True, "counts", "positive_rate"
    pictured = {"balanced_accuracy": "balanced accuracy", "dp_gap": "parity gap"}
    constant = f"near-constant (over {1 - figures.NEAR_CONSTANT:.0%} alike)"

    def __post_init__(self) -> None:
        self.criterion.sets(self.n_classes)  # Refuses one that does not suit them.
        if self.approval_rate is not None and self.favourable is None:
            raise ConfigError(
                f"--approval-rate is the rate of the favourable class, and of {self.n_classes} "
                "classes none is that. Name it with --favourable."
            )

    @property
    def favourable(self) -> int | None:
        return self.criterion.outcome(self.n_classes)

    @property
    def n_classes(self) -> int:
        return len(self.classes) or 2

    @property
    def score_shape(self) -> tuple[int, ...]:
        return (self.n_classes,)

    def score_columns(self, scores: Scores) -> dict[str, np.ndarray]:
        names = (f"score_{name}" for name in self.classes)
        return dict(zip(names, scores.numpy().T, strict=True))

    @property
    def columns(self) -> dict[str, str]:
        rates = {"accuracy": "acc.", "balanced_accuracy": "bal. acc.", "auc": "auc"}
        gaps = {name: name for name in ("dp_gap", "dp_ratio", "eo_gap", self.criterion.gap)}
        return rates | ({"positive_rate": "pos. rate"} if self.n_classes == 2 else {}) | gaps

    @property
    def headlines(self) -> tuple[str, str, str]:
        return SCORE, self.criterion.corrected, self.criterion.worst

    def decide(self, scores: Scores) -> Scores:
        return scores.argmax(1)

    def tally(self, rows: Columns, n_groups: int, n_tasks: int) -> Counts:
        # Imported late, here and below: a ranking needs no torch.
        from lifelong_fair.metrics.accumulators import OutcomeCounts

        metric = OutcomeCounts(n_groups, n_tasks, self.n_classes, sync_on_compute=False)
        metric.update(self.decide(rows[0]), *rows[1:])
        return np.asarray(metric.compute().numpy())

    def per_task(self, rows: Columns, counts: Counts, labels: Sequence[str]) -> dict[str, Any]:
        from lifelong_fair.metrics.accumulators import TaskAUC

        (scores, y, _, task), aucs = rows, []
        compared = figures.compared_classes(self.n_classes)
        for label, ranking in zip(compared, self._rankings(scores).T, strict=True):
            auc = TaskAUC(len(counts), sync_on_compute=False)
            auc.update(ranking, y.where(y.isnan(), y == label), task)
            aucs.append(auc.compute().numpy().reshape(-1))
        return self.tallied_per_task(counts) | {"auc": figures.mean_over_seeds(aucs)}

    def tallied_per_task(self, counts: Counts) -> dict[str, Any]:
        return figures.scores_per_task(counts, self.budget, self.criterion)

    def _rankings(self, scores: Scores) -> Any:
        """A column for each compared class, which is higher where that is likelier."""
        from lifelong_fair.metrics.accumulators import log_odds

        return log_odds(scores.double())[:, figures.compared_classes(self.n_classes)]

    def group_rows(self, counts: Counts) -> Counts:
        return figures.group_rows(counts)

    def weights(self, counts: Counts, figure: str) -> Counts:
        return figures.weights_of(counts, figure, self.criterion)

    def summarise(self, counts: Counts) -> dict[str, float]:
        return figures.summarise(counts, self.budget, self.criterion)

    def squared_gaps(self, counts: Counts) -> Floats:
        gaps = PairGaps.from_counts(counts, self.criterion)
        return np.asarray(_by_pair(gaps.squared, gaps, counts).max(axis=-1))

    def summarise_together(self, counts: Counts) -> dict[str, float]:
        found = super().summarise_together(counts)
        found[CHANCE] = float(figures.task_chances(counts.cumsum(axis=0), self.criterion)[-1])
        accuracy, gap = found["balanced_accuracy"], found[self.criterion.corrected]
        score = figures.fair_accuracy(accuracy, gap, self.budget, found[CHANCE])
        return found | {SCORE: float(score)}

    def by_group(self, counts: Counts) -> dict[str, Any]:
        """Each ratio is to the task's highest rate. Of many classes, each has its own."""
        by_class = [self.rates_of(counts, positives) for positives in figures.positives(counts)]
        if len(by_class) > 1:
            # A low rate harms a group only if the class is one that people want.
            for label in set(range(len(by_class))) - {self.favourable}:
                by_class[label]["flagged"][:] = None
        elif (named := self.criterion.favourable) is not None:
            wanted = self.rates_of(counts, figures.given(counts, named))
            by_class[0] |= {name: wanted[name] for name in _ABOUT_THE_FAVOURABLE}
            by_class[0]["favourable_rate"] = wanted["positive_rate"]
        columns = {name: np.array([one[name] for one in by_class]) for name in by_class[0]}
        by_cell = {name: figures.class_last(values) for name, values in columns.items()}
        return {"rows": figures.group_rows(counts), **by_cell}

    @staticmethod
    def rates_of(counts: Counts, positives: Counts) -> dict[str, Any]:
        """The rate and the ratio of one class, which `positives` counts by task and group."""
        rows = figures.group_rows(counts)
        rates, counted = share(positives, rows), rows >= figures.MIN_GROUP_ROWS
        best = np.where(counted, rates, -1).argmax(axis=1, keepdims=True)
        best_positives, best_rows = (np.take_along_axis(a, best, axis=1) for a in (positives, rows))
        comparable = counted & (counted.sum(axis=1, keepdims=True) >= 2) & (best_positives > 0)
        # In whole numbers, so that a ratio of exactly 0.8 is not flagged by rounding.
        ratio = np.where(comparable, share(positives * best_rows, rows * best_positives), np.nan)
        is_other = comparable & (np.arange(rows.shape[1]) != best)
        ratio_ends = intervals.ratio_interval(positives, rows, best_positives, best_rows)
        rate_ends = intervals.wilson_interval(positives, rows)
        return {
            "positives": positives,
            "positive_rate": rates,
            "rate_low": rate_ends[0],
            "rate_high": rate_ends[1],
            "ratio": ratio,
            "ratio_low": np.where(is_other, ratio_ends[0], np.nan),
            "ratio_high": np.where(is_other, ratio_ends[1], np.nan),
            "flagged": np.where(np.isnan(ratio), np.array(None), ratio < FOUR_FIFTHS),
        }

    def misses_the_rate(self, counts: Counts) -> NDArray[np.bool_]:
        """The tasks that are too far from the approval rate, by more than chance explains."""
        if self.approval_rate is None or self.favourable is None:
            return np.zeros(len(counts), dtype=bool)
        approved = figures.given(counts, self.favourable).sum(axis=-1)
        low, high = intervals.wilson_interval(approved, figures.task_rows(counts))
        distance = np.maximum(low - self.approval_rate, self.approval_rate - high)
        return np.asarray(distance > self.rate_tolerance)

    def facts(self, tallies: Mapping[str, Counts], header: Record) -> dict[str, Any]:
        return self.facts_of_runs({part: one[None] for part, one in tallies.items()}, header)[0]

    def facts_of_runs(self, counts: Mapping[str, Counts], header: Record) -> list[dict[str, Any]]:
        """`facts` of runs that are stacked along a first axis, which is far quicker for many."""
        gaps, budget = PairGaps.from_counts(counts["test"], self.criterion), self.budget
        names = np.array(header["groups"])[np.transpose(figures.pairs_of(len(header["groups"])))]
        fixed = {"groups": names.tolist() * gaps.sets}
        if self.criterion.needs_labels:
            sets = self.criterion.sets(self.n_classes)
            fixed["labels"] = [list(labels) for labels in sets for _ in names]
        squared = _by_pair(gaps.squared, gaps, counts["test"])
        largest = squared.max(axis=-1)
        pairs = {"gap": np.sqrt(np.maximum(largest, 0)), "squared_gap": largest}
        # These are the same for every class.
        alike = {"noise": gaps.noise, "resolved": gaps.resolved(budget)}
        alike["scored"] = gaps.scored(budget)
        pairs |= {name: _by_pair(v, gaps, counts["test"])[..., 0] for name, v in alike.items()}
        if self.n_classes > 2 and not gaps.recalls:
            pairs["class"] = np.where(np.isnan(largest), np.array(None), squared.argmax(axis=-1))
        validation = figures.summaries(counts["validation"], budget, self.criterion)
        constant = figures.near_constant(counts["test"])
        return rows_of(
            {
                "validation_metrics": unstacked(validation),
                "near_constant_tasks": [list(compress(header["tasks"], run)) for run in constant],
                "gap_is_noisy": gaps.noisy(budget).tolist(),
                "group_pairs": [rows_of(fixed | run) for run in unstacked(pairs)],
            }
        )

    def pooled(self, tallies: Sequence[Counts], others: Sequence[Figures] = ()) -> Pooled:
        """The signed squared gap and the balanced accuracy are averaged, then clipped and scored.

        A mean of per-seed scores is biased by up to 0.03.
        """
        counts, budget, criterion = np.array(tallies), self.budget, self.criterion
        summaries = rows_of(figures.summaries(counts, budget, criterion))
        by_seed = zip(others or [{}] * len(counts), summaries, strict=True)
        means_of = intervals.pooled_means([{**other, **own} for other, own in by_seed])
        criteria = with_parity(criterion)
        gaps = {one.corrected: PairGaps.from_counts(counts, one) for one in criteria}

        def pooled(kept: Kept) -> dict[str, Any]:
            found, own = means_of(kept), dict[str, Floats]()
            for name, pairs in gaps.items():
                squared = pairs.pooled(np.array(kept)).largest_squared(budget)
                own |= {name: np.sqrt(np.maximum(squared, 0)), name + SQUARED_GAP: squared}
            accuracy, gap = found["balanced_accuracy"], own[criterion.corrected]
            score = figures.fair_accuracy(accuracy, gap, budget, found.get(CHANCE, COIN_TOSS))
            own |= {SCORE: score, SCORE + SQUARED_GAP: squared}
            return found | {name: values.tolist() for name, values in own.items()}

        return pooled


def _by_pair(values: np.ndarray, gaps: PairGaps, counts: Counts) -> np.ndarray:
    """Those of `gaps`, with the compared classes on an axis of their own."""
    classes = 1 if gaps.recalls else len(figures.compared_classes(counts.shape[-1]))
    return values.reshape(*values.shape[:-1], -1, classes)


class Binary(Classes):
    target, words, score_shape = "binary", "a binary label", ()
    score_columns = Objective.score_columns

    def decide(self, scores: Scores) -> Scores:
        return (scores > 0).long()

    def _rankings(self, scores: Scores) -> Any:
        return scores.unsqueeze(1)
