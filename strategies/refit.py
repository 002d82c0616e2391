"""The first thing to try on a drifting stream: fit again, and correct each new task."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from lifelong_fair import Fit, Rows, Schema, Step, fit_once

from .common.gaps import BUDGET_SHARE
from .common.memory import Memory, shed_rows
from .corrections.newest_shift import UNITS, NewestShift, Rule
from .scikit_learn.strategy import ScikitLearn

_MOST_ROWS, _RIDGE = 100_000, 10.0


class Refit(NewestShift):
    """Fits a scikit-learn classifier afresh whenever labels come.

    Parameters
    ----------
    window
        How many of the latest labelled tasks it is fitted to. None takes them all.
    memory
        The most rows kept from earlier tasks.
    """

    # Each process would only repeat the fit, and store it in other bytes.
    needs = replace(NewestShift.needs, ddp=False)

    def __init__(
        self, window: PositiveInt | None = None, memory: PositiveInt = _MOST_ROWS, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.window, self.memory = window, memory

    def estimator(self) -> Any:
        """Unfitted. If it draws random numbers, it must have a seed of its own."""
        raise NotImplementedError

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.scorer = ScikitLearn(self.estimator())
        self.scorer.build(schema)
        # Rows are kept here and not by the scorer, whose fit a grid's settings share.
        self.scorer.labelled.limit = 0
        self.labelled = Memory(schema.n_features, self.memory)
        self.taught: list[int] = []

    def learn_labels(self, step: Step, features: Tensor, fit: Fit) -> Rule:
        step, kept = step.completed(), self.labelled
        if len((new := step.rows.labelled()).y.unique()) < 2:
            return {}
        kept.keep(kept.rows.task != step.task)
        rows = Rows.concat([kept.rows, new])

        def fitted() -> np.ndarray:
            self.scorer.learn(replace(step, rows=rows), fit)
            return self.scorer.fitted

        inputs = rows, self.estimator().get_params()
        self.scorer.fitted = fit_once(fitted, self.scorer, inputs, batches=0)
        kept.add(new)
        if self.window:
            order = [*(task for task in self.taught if task != step.task), step.task]
            # One fewer, since the next labels will fill the window.
            self.taught = order[::-1][: self.window - 1][::-1]
            kept.keep(torch.isin(kept.rows.task, torch.tensor(self.taught)))
        return {}

    def log_odds(self, x: Tensor, features: Tensor, rule: Rule) -> Tensor:
        return self.scorer.forward(x)

    def label_log_odds(self, rows: Rows) -> Tensor:
        return self.scorer.forward(rows.x)

    def make_room(self, excess: int) -> None:
        shed_rows(self, excess)

    def exportable_state(self, state: Mapping[str, Any]) -> dict[str, Any]:
        fitted = self.scorer.exportable_state({"fitted": state["scorer.fitted"]})["fitted"]
        return super().exportable_state(state) | {"scorer.fitted": fitted}


class RefitLinear(Refit):
    """A corrected logistic regression, fitted again to all the labels so far.

    Parameters
    ----------
    ridge
        The penalty on the squared weights, which is 1 over scikit-learn's C.
    """

    version = 2

    def __init__(self, ridge: PositiveFloat = _RIDGE, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ridge = ridge

    def estimator(self) -> Any:
        return LogisticRegression(C=1 / self.ridge, solver="newton-cholesky")


class RefitTrees(Refit):
    """Corrected boosted trees, fitted again to all the labels so far.

    Parameters
    ----------
    iterations
        The number of trees.
    depth
        The most splits from a tree's root to a leaf.
    """

    version = 2

    def __init__(self, iterations: PositiveInt = 50, depth: PositiveInt = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.iterations, self.depth = iterations, depth

    def estimator(self) -> Any:
        return HistGradientBoostingClassifier(
            max_iter=self.iterations,
            max_depth=self.depth,
            learning_rate=0.12,
            l2_regularization=30,
            min_samples_leaf=5,
            max_features=0.3,
            early_stopping=False,
            random_state=0,
        )


class WindowLinear(RefitLinear):
    """A corrected logistic regression, fitted to the last labelled task alone."""

    version = 2

    def __init__(self, window: PositiveInt = 1, **kwargs: Any) -> None:
        super().__init__(window=window, **kwargs)


class WindowTrees(RefitTrees):
    """Corrected boosted trees, fitted to the last two labelled tasks."""

    version = 2

    def __init__(self, window: PositiveInt = 2, **kwargs: Any) -> None:
        super().__init__(window=window, **kwargs)


class FrozenLinear(WindowLinear):
    """A logistic regression that learns the first task alone, and is corrected on every task."""

    version = 2
    needs = replace(Refit.needs, later_labels="unused")

    def __init__(
        self,
        ridge: PositiveFloat = _RIDGE,
        budget_share: NonNegativeFloat = BUDGET_SHARE,
        units: NonNegativeInt = UNITS,
    ) -> None:
        super().__init__(ridge=ridge, budget_share=budget_share, units=units)
