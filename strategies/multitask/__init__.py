"""The fair multitask representation of Oneto et al., in NumPy and as scikit-learn estimators."""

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
