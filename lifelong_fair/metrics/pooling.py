"""The figures of several seeds of one setting, taken together."""

from collections.abc import Mapping, Sequence

import numpy as np

from lifelong_fair.metrics import regression
from lifelong_fair.metrics.estimates import SQUARED_GAP, Pooled
from lifelong_fair.metrics.figures import Counts, Floats, PairGaps, fair_accuracy, share, summarise

Figures = Mapping[str, float]


def pooled_counts(
    counts: Sequence[Counts], budget: float, others: Sequence[Figures] = ()
) -> Pooled:
    """The signed squared gap and the balanced accuracy are averaged, then clipped and scored.

    A mean of per-seed scores is biased by up to 0.03. `others` are per-seed figures that counts
    cannot give, and are averaged.
    """
    figures = [summarise(one, budget) for one in counts]
    gaps = [PairGaps.from_counts(one) for one in counts]

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        means = _means(others, kept) | _means(figures, kept)
        squared = _mean([gaps[k].squared for k in kept])
        noise = _mean([gaps[k].noise for k in kept])
        pairs = PairGaps(gaps[0].pairs, squared, noise)
        gap = pairs.corrected_gap(budget)
        return means | {
            SQUARED_GAP: float(np.fmax.reduce(squared[pairs.scored(budget)], initial=np.nan)),
            "dp_gap_corrected": gap,
            "fair_accuracy": fair_accuracy(means["balanced_accuracy"], gap, budget),
        }

    return pooled


def pooled_sums(sums: Sequence[Floats], others: Sequence[Figures] = ()) -> Pooled:
    """`pooled_counts` for a numeric label."""
    figures = [regression.summarise(one) for one in sums]
    gaps = [regression.squared_gaps(one) for one in sums]

    def pooled(kept: Sequence[int]) -> dict[str, float]:
        gap = regression.corrected_gap(_mean([gaps[k] for k in kept]))
        return _means(others, kept) | _means(figures, kept) | {"mean_gap_corrected": gap}

    return pooled


def _means(figures: Sequence[Figures], kept: Sequence[int]) -> dict[str, float]:
    names = figures[0] if figures else ()
    return {name: float(_mean([figures[k][name] for k in kept])) for name in names}


def _mean(values: Sequence[float] | Sequence[Floats]) -> Floats:
    """The mean over the seeds where a figure is defined."""
    stacked = np.asarray(values, dtype=float)
    return share(np.nansum(stacked, axis=0), (~np.isnan(stacked)).sum(axis=0))
