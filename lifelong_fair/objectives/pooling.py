"""The figures of several seeds of one setting, taken together."""

from collections.abc import Mapping, Sequence

import numpy as np

from lifelong_fair.objectives import regression
from lifelong_fair.objectives.criteria import PARITY, Criterion
from lifelong_fair.objectives.estimates import SCORE, SQUARED_GAP, Pooled
from lifelong_fair.objectives.figures import (
    Counts,
    Floats,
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
    stacked = np.array(counts)
    means_of = _means(summaries(stacked, budget, criterion), others)
    gaps = {one.corrected: PairGaps.from_counts(stacked, one) for one in (PARITY, criterion)}

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        figures = means_of(kept)
        for name, by_seed in gaps.items():
            squared = float(by_seed.pooled(list(kept)).largest_squared(budget))
            figures |= {name: float(np.sqrt(np.maximum(squared, 0))), name + SQUARED_GAP: squared}
        score = fair_accuracy(figures["balanced_accuracy"], figures[criterion.corrected], budget)
        return figures | {SCORE: score, SCORE + SQUARED_GAP: squared}

    return pooled


def pooled_sums(sums: Sequence[Floats], others: Sequence[Figures] = ()) -> Pooled:
    """`pooled_counts` for a numeric label."""
    means_of = _means(_by_name([regression.summarise(one) for one in sums]), others)
    gaps = [regression.squared_gaps(one) for one in sums]

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        gap = regression.corrected_gap(mean_over_seeds([gaps[k] for k in kept]))
        return means_of(kept) | {"mean_gap_corrected": gap}

    return pooled


def _by_name(by_seed: Sequence[Figures]) -> dict[str, Floats]:
    names = by_seed[0] if by_seed else ()
    return {name: np.array([seed[name] for seed in by_seed], dtype=float) for name in names}


def _means(figures: Mapping[str, Floats], others: Sequence[Figures]) -> Pooled:
    columns = {**_by_name(others), **figures}
    names, values = list(columns), np.transpose(list(columns.values()))
    return lambda kept: dict(zip(names, mean_over_seeds(values[list(kept)]).tolist(), strict=True))
