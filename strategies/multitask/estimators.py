"""The linear method as scikit-learn estimators, on DataFrames that hold the task and the group."""

import inspect
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from lifelong_fair import DataError, check_arguments

from .bounds import Bounds, Theorem
from .frames import Design, require_columns, row_codes
from .linear import (
    MAX_ITERATIONS,
    TOLERANCE,
    Constraint,
    LinearModel,
    fit_multitask,
    fit_single_task,
)
from .moments import Codes, Floats, Moments, Sample


class _FairMultitask(BaseEstimator):  # type: ignore[misc]
    """Linear models of several tasks, on one representation whose group means are equal in each.

    Parameters
    ----------
    task
        The column of X that holds each row's task.
    sensitive
        The column of groups. Several are crossed. Predicting does not need it.
    constraint
        hard: A^T c = 0 for every task. soft: a penalty on it. outputs: only each task's own
        predictions have equal means. none: plain multitask learning.
    fairness_weight
        The soft penalty's weight.
    regularization
        The paper's lambda.
    rank
        The representation's width. None leaves it to the trace norm.
    multitask
        If false, each task is a ridge regression of its own, with any constraint on its outputs.
    sensitive_input
        Make the group a feature too.
    fit_intercept
        Give each task an unpenalised intercept.
    standardise
        Scale the encoded features, and a numeric label, to unit variance.
    max_iter, tol
        The alternation stops when the objective falls by less than the share `tol`.

    Attributes
    ----------
    coef_, intercept_
        A row and a number per task, on the encoded features and the scaled label.
    components_
        A, with a row per encoded feature.
    objective_
        The objective after each iteration.
    """

    def __init__(
        self,
        task: str | int = "task",
        sensitive: str | int | Sequence[str | int] = "group",
        *,
        constraint: Constraint | None = "hard",
        fairness_weight: NonNegativeFloat = 1.0,
        regularization: PositiveFloat = 0.01,
        rank: PositiveInt | None = None,
        multitask: bool = True,
        sensitive_input: bool = False,
        fit_intercept: bool = True,
        standardise: bool = True,
        max_iter: PositiveInt = MAX_ITERATIONS,
        tol: Annotated[float, Field(ge=0)] = TOLERANCE,
    ) -> None:
        self.task, self.sensitive = task, sensitive
        self.constraint, self.fairness_weight = constraint, fairness_weight
        self.regularization, self.rank, self.multitask = regularization, rank, multitask
        self.sensitive_input, self.fit_intercept = sensitive_input, fit_intercept
        self.standardise, self.max_iter, self.tol = standardise, max_iter, tol

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Rows whose label is missing count for the constraint alone."""
        check_arguments(type(self), self.get_params())
        require_columns(X, [self.task, *self._group_columns])
        label = _label_series(X, y)
        self._fit_label(label.dropna())
        hidden = [self.task, *([] if self.sensitive_input else self._group_columns)]
        self.design_ = Design.fit(X.drop(columns=hidden), self._group_columns, self.standardise)
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        tasks, moments = self._moments(X, label)
        constraint = self.constraint or "none"
        if self.multitask:
            settings = self.rank, self.fairness_weight, self.max_iter, self.tol
            model = fit_multitask(moments, constraint, self.regularization, *settings)
        else:
            model = fit_single_task(moments, constraint != "none", self.regularization)
        self.objective_, self.n_iter_ = model.objective, max(0, len(model.objective) - 1)
        return self._holding(tasks, model)

    def transfer(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """A copy that also predicts the new tasks in X, by ridge on the frozen representation."""
        check_is_fitted(self)
        tasks, moments = self._moments(X, _label_series(X, y))
        if len(known := tasks.intersection(self.tasks_)):
            raise DataError(f"The task {known[0]!r} is fitted already. Give new tasks' rows only.")
        old, new = self.model_, self.model_.transferred(moments)
        both = replace(
            old,
            weights=np.concatenate([old.weights, new.weights]),
            intercepts=np.concatenate([old.intercepts, new.intercepts]),
        )
        return copy(self)._holding(self.tasks_.append(tasks), both)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The fair representation A^T x. It needs neither a fitted task nor the task column."""
        check_is_fitted(self)
        z = self.design_.transform(X) @ self.model_.representation
        return pd.DataFrame(z, index=X.index).add_prefix("z")

    def bounds(self, X: pd.DataFrame, y: ArrayLike, delta: float = 0.05) -> Bounds:
        """Theorem 1's two bounds, from the rows that were fitted."""
        check_is_fitted(self)
        return Theorem(self.model_, self._sample(X, _label_series(X, y))).bounds(delta)

    def tasks_and_groups(self, X: pd.DataFrame) -> tuple[Codes, Codes]:
        """A number for each row's task, in order of first appearance, and for its group."""
        return row_codes(X, [self.task]), row_codes(X, self._group_columns)

    @property
    def _group_columns(self) -> list[Any]:
        return [self.sensitive] if isinstance(self.sensitive, str | int) else list(self.sensitive)

    def _sample(self, X: pd.DataFrame, label: pd.Series) -> Sample:
        task, group = self.tasks_and_groups(X)
        return Sample(self.design_.transform(X), self._encode_label(label), group, task)

    def _moments(self, X: pd.DataFrame, label: pd.Series) -> tuple[pd.Index, Moments]:
        sample = self._sample(X, label)
        tasks = pd.Index(list(X[self.task].unique()), name=self.task)
        if len(blank := tasks[np.bincount(sample.task, label.notna()) == 0]):
            raise DataError(f"The task {blank[0]!r} has no label, and every task needs some.")
        balanced = getattr(self, "balanced", False)
        return tasks, Moments.of(sample, intercept=self.fit_intercept, balanced=balanced)

    def _holding(self, tasks: pd.Index, model: LinearModel) -> Self:
        self.tasks_: pd.Index = tasks
        self.model_: LinearModel = model
        names = self.design_.names
        self.coef_ = pd.DataFrame(model.weights, tasks, names)
        self.intercept_ = pd.Series(model.intercepts, tasks)
        self.components_ = pd.DataFrame(model.representation, names).add_prefix("z")
        return self

    def _scores(self, X: pd.DataFrame) -> Floats:
        check_is_fitted(self)
        require_columns(X, [self.task])
        task = self.tasks_.get_indexer(X[self.task])
        if (task < 0).any():
            raise DataError(
                f"The task {X[self.task].iloc[task.argmin()]!r} was not fitted. "
                "Give some of its labelled rows to transfer(X, y) first."
            )
        return self.model_.predict(self.design_.transform(X), task)

    def _fit_label(self, label: pd.Series) -> None:
        raise NotImplementedError

    def _encode_label(self, label: pd.Series) -> Floats:
        raise NotImplementedError


def _label_series(X: pd.DataFrame, y: Any) -> pd.Series:
    if np.ndim(y) != 1 or len(y) != len(X):
        raise DataError(f"y must hold one label for each of the {len(X):,} rows of X.")
    label = pd.Series(y).infer_objects()
    if label.isna().all():
        raise DataError("y holds no label.")
    return label


class FairMultitaskRegressor(RegressorMixin, _FairMultitask):  # type: ignore[misc]
    __doc__ = _FairMultitask.__doc__

    def predict(self, X: pd.DataFrame) -> Floats:
        return self._scores(X) * self.label_scale_ + self.label_mean_

    def _fit_label(self, label: pd.Series) -> None:
        values = _numbers(label)
        self.label_values_ = np.unique(values)
        self.label_mean_ = float(values.mean()) if self.standardise else 0.0
        self.label_scale_ = (float(values.std()) or 1.0) if self.standardise else 1.0

    def _encode_label(self, label: pd.Series) -> Floats:
        return (_numbers(label) - self.label_mean_) / self.label_scale_


def _numbers(label: pd.Series) -> Floats:
    if not pd.api.types.is_numeric_dtype(label):
        raise DataError("y must hold numbers. For two classes, use FairMultitaskClassifier.")
    values: Floats = label.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise DataError("y holds an infinite value.")
    return values


class FairMultitaskClassifier(ClassifierMixin, _FairMultitask):  # type: ignore[misc]
    """`FairMultitaskRegressor` on labels of -1 and 1, with its parameters and one more.

    Parameters
    ----------
    balanced
        Weigh the two classes equally within each task, which suits balanced accuracy.
    """

    def __init__(
        self,
        task: str | int = "task",
        sensitive: str | int | Sequence[str | int] = "group",
        *,
        balanced: bool = False,
        **parameters: Any,
    ) -> None:
        super().__init__(task, sensitive, **parameters)
        self.balanced = balanced

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        # scikit-learn does not follow **parameters into the parent.
        names = sorted(["balanced", *inspect.signature(_FairMultitask).parameters])
        return {name: getattr(self, name) for name in names}

    def decision_function(self, X: pd.DataFrame) -> Floats:
        """Above 0 predicts ``classes_[1]``."""
        return self._scores(X)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        predictions: np.ndarray = self.classes_[(self._scores(X) > 0).astype(int)]
        return predictions

    def _fit_label(self, label: pd.Series) -> None:
        self.classes_ = np.unique(label.to_numpy())
        if len(self.classes_) != 2:
            raise DataError(
                f"y has {len(self.classes_):,} different value(s), and must have two. "
                "For numbers, use FairMultitaskRegressor."
            )

    def _encode_label(self, label: pd.Series) -> Floats:
        position = pd.Index(self.classes_).get_indexer(label)
        if (unseen := (position < 0) & label.notna()).any():
            raise DataError(f"y holds {label[unseen].iloc[0]!r}, which is neither fitted class.")
        signs: Floats = np.array([-1, 1, np.nan])[position]
        return signs
