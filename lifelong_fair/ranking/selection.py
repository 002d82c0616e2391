"""Which setting stands for a strategy on one seed. Only validation counts are given to it."""

from collections.abc import Mapping

import numpy as np

from lifelong_fair.metrics.figures import NO_LABEL, Counts, near_constant, summarise


def select(validation: Mapping[int, Counts], budget: float) -> int:
    """The key of the best ``fair_accuracy``; of equal ones, the first."""

    def merit(key: int) -> tuple[bool, float]:
        score = summarise(validation[key], budget)["fair_accuracy"]
        return not has_collapsed(validation[key]), float(np.nan_to_num(score, nan=-np.inf))

    return max(validation, key=merit)


def has_collapsed(counts: Counts) -> bool:
    """Near-constant on most unlabelled tasks, where no accuracy could show what that costs."""
    unlabelled = counts[:, :, :NO_LABEL].sum(axis=(1, 2, 3)) == 0
    return bool(2 * near_constant(counts)[unlabelled].sum() > unlabelled.sum())
