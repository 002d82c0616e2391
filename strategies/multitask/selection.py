"""The paper's two-step choice of settings: accurate enough first, then the fairest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lifelong_fair import output_gap

SHORTLIST_SHARE = 0.9


def two_step_choice(errors: ArrayLike, gaps: ArrayLike, share: float = SHORTLIST_SHARE) -> int:
    """The fairest of the settings whose error the best one's is at least `share` of.

    A tie in the gap, or no gap at all, goes to the smaller error.
    """
    error, gap = (np.nan_to_num(np.asarray(v, dtype=float), nan=np.inf) for v in (errors, gaps))
    passed_over = share * error > error.min()
    return int(np.lexsort((error, gap, passed_over))[0])


def paper_scores(estimator: Any, frame: pd.DataFrame, y: ArrayLike) -> dict[str, float]:
    """For ``GridSearchCV(scoring=)``: the mean absolute error or error rate, and the output gap."""
    predictions, (task, group) = estimator.predict(frame), estimator.tasks_and_groups(frame)
    if hasattr(estimator, "classes_"):
        errors, predictions = predictions != np.asarray(y), predictions == estimator.classes_[1]
        levels = np.array([0.0, 1.0])
    else:
        errors, levels = np.abs(predictions - np.asarray(y)), estimator.label_values_
    gap = output_gap(predictions.astype(float), group, task, levels)
    return {"neg_error": -float(errors.mean()), "neg_gap": -gap}


def two_step_refit(results: Mapping[str, Any]) -> int:
    """For ``GridSearchCV(scoring=paper_scores, refit=)``."""
    return two_step_choice(-results["mean_test_neg_error"], -results["mean_test_neg_gap"])
