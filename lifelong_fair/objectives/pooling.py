"""The figures of several seeds of one setting, taken together."""

from collections.abc import Mapping, Sequence

import numpy as np

from lifelong_fair.objectives import regression
from lifelong_fair.objectives.estimates import SQUARED_GAP, Pooled
from lifelong_fair.objectives.figures import (
    Counts,
    Floats,
    PairGaps,
    fair_accuracy,
    share,
    summaries,
)

Figures = Mapping[str, float]


def pooled_counts(
    counts: Sequence[Counts], budget: float, others: Sequence[Figures] = ()
) -> Pooled:
    """The signed squared gap and the balanced accuracy are averaged, then clipped and scored.

    A mean of per-seed scores is biased by up to 0.03. `others` are per-seed figures that counts
    cannot give, and are averaged.
    """
    stacked = np.array(counts)
    means_of, gaps = _means(summaries(stacked, budget), others), PairGaps.from_counts(stacked)

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        means, own = means_of(kept), list(kept)
        pairs = PairGaps((), mean_over_seeds(gaps.squared[own]), mean_over_seeds(gaps.noise[own]))
        gap = pairs.corrected_gap(budget)
        return means | {
            SQUARED_GAP: float(pairs.largest_squared(budget)),
            "dp_gap_corrected": gap,
            "fair_accuracy": fair_accuracy(means["balanced_accuracy"], gap, budget),
        }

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


def mean_over_seeds(values: Floats | Sequence[Floats]) -> Floats:
    """Along the first axis, over the seeds where a figure is defined."""
    defined = ~np.isnan(values)
    return share(np.where(defined, values, 0).sum(axis=0), defined.sum(axis=0))
