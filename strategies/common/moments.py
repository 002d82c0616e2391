"""The objective and the constraints that fairlearn's reduction is given."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import reductions

from lifelong_fair.metrics.criteria import Criterion


class BalancedError(reductions.ErrorRate):  # type: ignore[misc]
    """The mean error of the two classes. A row without a label counts for nothing."""

    def __init__(self, labels: np.ndarray) -> None:
        super().__init__()
        self.costs = sum((labels == label) / (labels == label).mean() / 2 for label in (0, 1))

    def gamma(self, predictor: Callable[..., Any]) -> pd.Series:
        wrong = np.abs(self.tags["label"] - np.ravel(predictor(self.X)))
        return pd.Series((self.costs * wrong).mean(), self.index)

    def signed_weights(self, lambda_vec: pd.Series | None = None) -> pd.Series:
        weights = self.costs * (2 * self.tags["label"] - 1)
        return weights if lambda_vec is None else lambda_vec["all"] * weights


class TaskParity(reductions.UtilityParity):  # type: ignore[misc]
    """Equal rates among the rows that a criterion compares, in each task.

    Given tasks, fairlearn's own TruePositiveRateParity constrains the other rows too.
    """

    def __init__(self, criterion: Criterion, bound: float) -> None:
        super().__init__(difference_bound=bound)
        self.criterion = criterion

    def load_data(self, X: Any, y: Any, *, sensitive_features: Any, control_features: Any) -> None:
        y, event = pd.Series(y), pd.Series(control_features).astype(str)
        if self.criterion.is_among_the_favourable:
            event = event.where(y == self.criterion.outcome(2))
        elif self.criterion.needs_labels:
            event += "," + y.astype(str)
        super().load_data(X, y, sensitive_features=pd.Series(sensitive_features), event=event)

    @cached_property
    def _groups_of_events(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each event, where its groups' multipliers are, and the groups' shares of it."""
        joint = self.prob_group_event.to_numpy()
        places = self.prob_group_event.groupby(level="event").indices.values()
        return [(own, joint[own] / joint[own].sum()) for own in places]

    def project_lambda(self, lambda_vec: pd.Series) -> pd.Series:
        """The smallest multipliers that weigh every classifier the same.

        fairlearn's gives the same by pandas lookups, which take half of a run's time.
        """
        above, below = lambda_vec.reindex(self.index).to_numpy(float).reshape(2, -1)
        net = above - below
        for own, shares in self._groups_of_events:
            median = np.quantile(net[own] / shares, 0.5, weights=shares, method="inverted_cdf")
            net[own] -= median * shares
        return pd.Series(np.concatenate([net, -net]).clip(min=0), self.index)
