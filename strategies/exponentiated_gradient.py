"""Agarwal, Beygelzimer, Dudik, Langford and Wallach (2018), by fairlearn's own code."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from fairlearn import reductions
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from sklearn.linear_model import Ridge
from torch import Tensor

from lifelong_fair import Criterion, Fit, Needs, Report, Rows, Schema, Step

from .common import Memory
from .common.gaps import BUDGET_SHARE, BUDGET_SHARES, MIN_GROUP_ROWS
from .common.memory import KEPT_ROWS, shed_rows
from .common.pools import MOST_UNPOOLED, POOLS, PoolsTasks, alike_tasks

# A row's draw goes from 0 to 1 and back about this often, as its features move by one unit.
_DRAWS_PER_UNIT = 20


class LeastSquares(Ridge):  # type: ignore[misc]
    """scikit-learn's RidgeClassifier, less the checks on labels that take half of its time."""

    def fit(self, X: np.ndarray, y: pd.Series, sample_weight: pd.Series) -> Any:
        return super().fit(X, 2.0 * y.to_numpy() - 1, sample_weight.to_numpy())

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.where(X @ self.coef_ + self.intercept_ > 0, 1, 0)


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
        if self.criterion.needs_labels:
            compared = [label for (label,) in self.criterion.sets(2)]
            event = (event + "," + y.astype(str)).where(y.isin(compared))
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


class ExponentiatedGradient(PoolsTasks):
    """fairlearn's mixture of linear classifiers, with each task's gap as a constraint.

    Parameters
    ----------
    budget_share
        The gap that its constraints allow, in budgets.
    memory
        The most labelled rows kept.
    gap_memory
        The most unlabelled rows kept, spread over tasks and groups. With 0, only labelled tasks
        are constrained.
    iterations
        The most rounds of the game, which is played afresh at each task.
    ridge
        The ridge penalty of the least-squares classifiers.
    """

    version = 1
    needs = Needs(objective=True, pixels=False, weights=("classifiers", "mixture", "direction"))
    search_space = {"budget_share": BUDGET_SHARES}
    answers_at_random = True

    def __init__(
        self,
        budget_share: PositiveFloat = BUDGET_SHARE,
        memory: Annotated[int, Field(ge=2)] = KEPT_ROWS,
        gap_memory: NonNegativeInt = KEPT_ROWS,
        iterations: PositiveInt = 15,
        ridge: PositiveFloat = 30.0,
    ) -> None:
        super().__init__()
        self.budget_share, self.memory, self.gap_memory = budget_share, memory, gap_memory
        self.iterations, self.ridge = iterations, ridge

    def build(self, schema: Schema) -> None:
        goal = schema.objective
        self.criterion, self.aim = goal.criterion, self.budget_share * goal.budget
        self.n_groups = schema.n_groups
        self.labelled = Memory(schema.n_features, self.memory)
        self.unlabelled = Memory(schema.n_features, self.gap_memory, by_group=True)
        self.direction = torch.randn(schema.n_features, dtype=torch.double)

    def learn(self, step: Step, fit: Fit) -> Report:
        step = step.completed()
        new = step.rows.labelled()
        self.labelled.make_way_for(step)
        if step.again:
            self.unlabelled.keep(self.unlabelled.rows.task != step.task)
        self.labelled.add(new)
        # Error rates need labels, and fairlearn takes no soft ones.
        if self.gap_memory and not self.criterion.needs_labels:
            self.unlabelled.add(step.rows[~step.rows.has_label])
        if step.labelled or len(self.unlabelled.rows):
            self._play(
                Rows.concat([self.labelled.rows if step.index else new, self.unlabelled.rows])
            )
        return {"classifiers": len(self.mixture)}

    def make_room(self, excess: int) -> None:
        shed_rows(self, excess)

    def _play(self, rows: Rows) -> None:
        if rows.task.max() >= MOST_UNPOOLED:
            rows = replace(rows, task=alike_tasks(rows, self.n_groups, POOLS)[rows.task])
        cell = rows.task * self.n_groups + rows.group
        rows = rows[rows.has_label | (cell.bincount()[cell] >= MIN_GROUP_ROWS)]
        # Its bound is on a group's distance from the overall rate, half a gap for equal groups.
        game = reductions.ExponentiatedGradient(
            LeastSquares(self.ridge, solver="cholesky"),
            TaskParity(self.criterion, self.aim / 2),
            objective=BalancedError(rows.y.numpy()),
            max_iter=self.iterations,
        )
        game.fit(
            rows.x.numpy(),
            rows.y.nan_to_num().long().numpy(),
            sensitive_features=rows.group.numpy(),
            control_features=rows.task.numpy(),
        )
        used = game.weights_[game.weights_ > 0]
        self.mixture = torch.tensor(used.to_numpy() / used.sum())
        self.classifiers = torch.tensor(
            np.array([_affine(game.predictors_[n]) for n in used.index])
        )

    def acceptance(self, x: Tensor) -> Tensor:
        """The probability with which the mixture accepts each row."""
        votes = x.double() @ self.classifiers[:, :-1].T + self.classifiers[:, -1] > 0
        return votes.double() @ self.mixture

    def forward(self, x: Tensor) -> Tensor:
        # The mixture answers at random. A draw that follows from the row makes that repeatable.
        phase = _DRAWS_PER_UNIT * x.double() @ self.direction
        draw = (2 * (phase % 1) - 1).abs().clamp(1e-6, 1 - 1e-6)
        return self.acceptance(x) - draw


def _affine(classifier: Any) -> np.ndarray:
    """Its weights, and then its intercept. Where one answer is best for all, that is a constant."""
    if isinstance(classifier, LeastSquares):
        return np.append(classifier.coef_, classifier.intercept_).astype(float)
    return np.append(np.zeros(classifier.n_features_in_), classifier.constant - 0.5)
