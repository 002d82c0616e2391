"""The objective for a label with two values. Its tallies count rows by label and prediction."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from lifelong_fair.json_values import rows_of, unstacked
from lifelong_fair.objectives import estimates, figures
from lifelong_fair.objectives.base import Columns, Objective, Record, Scores
from lifelong_fair.objectives.criteria import PARITY
from lifelong_fair.objectives.estimates import SCORE, SQUARED_GAP, Figures, Pooled
from lifelong_fair.objectives.figures import Counts, Floats, PairGaps, share

FOUR_FIFTHS = 0.8


class Binary(Objective):
    target, has_classes, tally_key, group_figure = "binary", True, "counts", "positive_rate"
    pictured = {"balanced_accuracy": "balanced accuracy", "dp_gap": "parity gap"}
    constant = f"near-constant (over {1 - figures.NEAR_CONSTANT:.0%} alike)"

    @property
    def columns(self) -> dict[str, str]:
        rates = {"accuracy": "acc.", "balanced_accuracy": "bal. acc.", "auc": "auc"}
        gaps = {name: name for name in ("dp_gap", "dp_ratio", "eo_gap", self.criterion.gap)}
        return rates | {"positive_rate": "pos. rate"} | gaps

    @property
    def headlines(self) -> tuple[str, str, str]:
        return SCORE, self.criterion.corrected, self.criterion.worst

    def decide(self, scores: Scores) -> Scores:
        return (scores > 0).long()

    def tally(self, rows: Columns, n_groups: int, n_tasks: int) -> Counts:
        # Imported late, here and below: a ranking needs no torch.
        from lifelong_fair.objectives.accumulators import OutcomeCounts

        metric = OutcomeCounts(n_groups, n_tasks, sync_on_compute=False)
        metric.update(self.decide(rows[0]), *rows[1:])
        return np.asarray(metric.compute().numpy())

    def per_task(self, rows: Columns, counts: Counts, labels: Sequence[str]) -> dict[str, Any]:
        from lifelong_fair.objectives.accumulators import TaskAUC

        (scores, y, _, task), auc = rows, TaskAUC(len(counts), sync_on_compute=False)
        auc.update(scores, y, task)
        by_counts = figures.scores_per_task(counts, self.budget, self.criterion)
        return by_counts | {"auc": auc.compute().numpy().reshape(-1)}

    def weights(self, counts: Counts, figure: str) -> Counts:
        return figures.weights_of(counts, figure)

    def summarise(self, counts: Counts) -> dict[str, float]:
        return figures.summarise(counts, self.budget, self.criterion)

    def squared_gaps(self, counts: Counts) -> Floats:
        return PairGaps.from_counts(counts, self.criterion).squared

    def by_group(self, counts: Counts) -> dict[str, Any]:
        """Each ratio is to the task's highest rate."""
        rows, rates = figures.group_rows(counts), figures.positive_rates(counts)
        positives = counts[..., 1].sum(axis=2)
        counted = rows >= figures.MIN_GROUP_ROWS
        best = np.where(counted, rates, -1).argmax(axis=1, keepdims=True)
        best_positives, best_rows = (np.take_along_axis(a, best, axis=1) for a in (positives, rows))
        comparable = counted & (counted.sum(axis=1, keepdims=True) >= 2) & (best_positives > 0)
        # In whole numbers, so that a ratio of exactly 0.8 is not flagged by rounding.
        ratio = np.where(comparable, share(positives * best_rows, rows * best_positives), np.nan)
        is_other = comparable & (np.arange(rows.shape[1]) != best)
        ratio_ends = estimates.ratio_interval(positives, rows, best_positives, best_rows)
        rate_ends = estimates.wilson_interval(positives, rows)
        return {
            "rows": rows,
            "positives": positives,
            "positive_rate": rates,
            "rate_low": rate_ends[0],
            "rate_high": rate_ends[1],
            "ratio": ratio,
            "ratio_low": np.where(is_other, ratio_ends[0], np.nan),
            "ratio_high": np.where(is_other, ratio_ends[1], np.nan),
            "flagged": np.where(np.isnan(ratio), np.array(None), ratio < FOUR_FIFTHS),
        }

    def facts(self, tallies: Mapping[str, Counts], header: Record) -> dict[str, Any]:
        return self.facts_of_runs({part: one[None] for part, one in tallies.items()}, header)[0]

    def facts_of_runs(self, counts: Mapping[str, Counts], header: Record) -> list[dict[str, Any]]:
        """`facts` of runs that are stacked along a first axis, which is far quicker for many."""
        gaps, budget = PairGaps.from_counts(counts["test"], self.criterion), self.budget
        names = np.array(header["groups"])[np.transpose(figures.pairs_of(len(header["groups"])))]
        fixed = {"groups": names.tolist() * gaps.sets}
        if self.criterion.needs_labels:
            fixed["labels"] = [list(labels) for labels in self.criterion.among for _ in names]
        roots = np.sqrt(np.maximum(gaps.squared, 0))
        pairs = {"gap": roots, "squared_gap": gaps.squared, "noise": gaps.noise}
        flags = {"resolved": gaps.resolved(budget), "scored": gaps.scored(budget)}
        validation = figures.summaries(counts["validation"], budget, self.criterion)
        constant = figures.near_constant(counts["test"])
        return rows_of(
            {
                "validation_metrics": unstacked(validation),
                "near_constant_tasks": [list(compress(header["tasks"], run)) for run in constant],
                "gap_is_noisy": gaps.noisy(budget).tolist(),
                "group_pairs": [rows_of(fixed | run) for run in unstacked(pairs | flags)],
            }
        )

    def pooled(self, tallies: Sequence[Counts], others: Sequence[Figures] = ()) -> Pooled:
        """The signed squared gap and the balanced accuracy are averaged, then clipped and scored.

        A mean of per-seed scores is biased by up to 0.03.
        """
        counts, budget, criterion = np.array(tallies), self.budget, self.criterion
        summaries = rows_of(figures.summaries(counts, budget, criterion))
        by_seed = zip(others or [{}] * len(counts), summaries, strict=True)
        means_of = estimates.pooled_means([{**other, **own} for other, own in by_seed])
        criteria = dict.fromkeys((PARITY, criterion))
        gaps = {one.corrected: PairGaps.from_counts(counts, one) for one in criteria}

        def pooled(kept: Sequence[int]) -> dict[str, float]:
            found = means_of(kept)
            for name, pairs in gaps.items():
                squared = float(pairs.pooled(list(kept)).largest_squared(budget))
                found |= {name: float(np.sqrt(np.maximum(squared, 0))), name + SQUARED_GAP: squared}
            accuracy, gap = found["balanced_accuracy"], found[criterion.corrected]
            score = float(figures.fair_accuracy(accuracy, gap, budget))
            return found | {SCORE: score, SCORE + SQUARED_GAP: squared}

        return pooled
