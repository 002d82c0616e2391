"""Which setting stands for a strategy. Only validation counts are given to it."""

from collections.abc import Mapping, Sequence

import numpy as np

from lifelong_fair.objectives.base import Objective
from lifelong_fair.objectives.criteria import NO_LABEL
from lifelong_fair.objectives.figures import Counts, fair_accuracies, near_constant
from lifelong_fair.objectives.frontier_area import Measurements

BySetting = Mapping[int, Counts]
"""One seed's counts, by the setting's position among the candidates."""


def select(validation: BySetting, objective: Objective) -> int:
    """On one seed."""
    return select_over_seeds([validation], objective)


def select_over_seeds(validation: Sequence[BySetting], objective: Objective) -> int:
    """The key of the best pooled ``fair_accuracy``; of equal ones, the first."""
    keys = working(validation) or list(validation[0])
    counts, budget = [[seed[key] for key in keys] for seed in validation], objective.budget
    points = Measurements.of(counts, objective.criterion).points(budget)
    gaps, accuracies = np.transpose(points)
    scores = fair_accuracies(accuracies, gaps, budget)
    return keys[int(np.where(np.isnan(scores), -np.inf, scores).argmax())]


def working(counts: Sequence[BySetting]) -> list[int]:
    """The settings that have not collapsed on most seeds."""
    return [k for k in counts[0] if 2 * sum(has_collapsed(s[k]) for s in counts) <= len(counts)]


def has_collapsed(counts: Counts) -> bool:
    """Near-constant on most unlabelled tasks, where no accuracy could show what that costs."""
    unlabelled = counts[:, :, :NO_LABEL].sum(axis=(1, 2, 3)) == 0
    return bool(unlabelled.any() and 2 * near_constant(counts)[unlabelled].sum() > unlabelled.sum())
