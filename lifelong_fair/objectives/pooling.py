"""The figures of several seeds of one setting, taken together."""

from collections.abc import Mapping, Sequence

import numpy as np

from lifelong_fair.json_values import rows_of
from lifelong_fair.objectives.criteria import PARITY, Criterion
from lifelong_fair.objectives.estimates import SCORE, SQUARED_GAP, Pooled
from lifelong_fair.objectives.figures import (
    Counts,
    PairGaps,
    fair_accuracy,
    mean_over_seeds,
    summaries,
)

Figures = Mapping[str, float]


def pooled_counts(
    counts: Sequence[Counts],
    budget: float,
    others: Sequence[Figures] = (),
    criterion: Criterion = PARITY,
) -> Pooled:
    """The signed squared gap and the balanced accuracy are averaged, then clipped and scored.

    A mean of per-seed scores is biased by up to 0.03. `others` are per-seed figures that counts
    cannot give, and are averaged.
    """
    stacked, others = np.array(counts), others or [{}] * len(counts)
    by_seed = zip(others, rows_of(summaries(stacked, budget, criterion)), strict=True)
    means_of = pooled_means([{**other, **own} for other, own in by_seed])
    gaps = {one.corrected: PairGaps.from_counts(stacked, one) for one in (PARITY, criterion)}

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        figures = means_of(kept)
        for name, pairs in gaps.items():
            squared = float(pairs.pooled(list(kept)).largest_squared(budget))
            figures |= {name: float(np.sqrt(np.maximum(squared, 0))), name + SQUARED_GAP: squared}
        score = fair_accuracy(figures["balanced_accuracy"], figures[criterion.corrected], budget)
        return figures | {SCORE: score, SCORE + SQUARED_GAP: squared}

    return pooled


def pooled_means(by_seed: Sequence[Figures]) -> Pooled:
    names = list(by_seed[0])
    values = np.array([[seed[name] for name in names] for seed in by_seed], dtype=float)
    return lambda kept: dict(zip(names, mean_over_seeds(values[list(kept)]).tolist(), strict=True))
