"""The fair multitask representation of Oneto et al., in NumPy and as scikit-learn estimators.

It departs from the paper in these ways, where c is the difference of a task's group means:

- Each task has an unpenalised intercept, so the representation spends no direction on it.
- Every row weighs the same. The paper assumes tasks of equal size.
- With more than two groups, c is a set of orthonormal contrasts. A task with one group has no c.
"""

from .bounds import Bounds
from .estimators import FairMultitaskClassifier, FairMultitaskRegressor
from .linear import NothingToLearnWarning
from .selection import paper_scores, two_step_refit

__all__ = [
    "Bounds",
    "FairMultitaskClassifier",
    "FairMultitaskRegressor",
    "NothingToLearnWarning",
    "paper_scores",
    "two_step_refit",
]
