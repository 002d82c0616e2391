"""`FairClassifier`: scikit-learn's interface to a `Trainee`."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lifelong_fair import limits
from lifelong_fair.config import Settings, strategy_config
from lifelong_fair.data.rarity import withheld
from lifelong_fair.data.stated_outcome import refuse_unstated
from lifelong_fair.deploy.classifier import inputs
from lifelong_fair.deploy.classifier.fitted import Fitted
from lifelong_fair.deploy.classifier.inputs import Features, InputError
from lifelong_fair.deploy.classifier.parameters import nested_parameters, with_parameters
from lifelong_fair.deploy.classifier.pickling import PICKLE_FORMAT, restored, stored
from lifelong_fair.errors import ConfigError, LifelongFairError, listed
from lifelong_fair.json_values import check_format
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.criteria import DEFAULT_BUDGET, PARITY, Target
from lifelong_fair.options import instantiate
from lifelong_fair.runner.preparation import Method
from lifelong_fair.store.migrations.classifiers import migrated_classifier
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.rows import Rows, Schema

_ROUTED = {"sensitive_features": True, "task": True}
_EVERYONE = "everyone"


class FairClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier over any strategy. It trains on all the rows that it is given.

    `fit` learns the labelled task, and `partial_fit` each later one. ``task`` is one name for all
    the rows, or a name for each. In ``y``, NaN or None is no label.

    Parameters
    ----------
    strategy
        A name, a class, an object (which is copied), or ``{"name": ..., option: value}``.
    criterion, budget
        What counts as fair, and the gap that is allowed. Only for a strategy that reads them.
    approval_rate
        The share of each task that gets the favourable class. Only for the corrections.
    favourable
        The class that people want. An approval rate needs it. Without it, equal opportunity of
        two classes is about ``classes_[1]``.
    probability
        Offer `predict_proba`. It doubles the time to train.
    random_state
        The seed of everything random in training.
    accelerator, threads
        As for `run`.
    vouch
        The columns of X that may give the label or the group away; True for any.
    allow_drift
        Take new rows in which a column looks to be in another unit, or is blank or of unseen
        values in nearly every row. It may be set after `fit`.

    Attributes
    ----------
    classes_ : array
    groups_, tasks_ : list of str
        The groups that it knows, and the tasks that it has met.
    strategy_ : Strategy
        The trained strategy.

    Examples
    --------
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]] * 5, ["no", "no", "yes", "yes"] * 5
    >>> sex = ["F", "M"] * 10
    >>> model = FairClassifier("fair_projection").fit(X, y, sensitive_features=sex)
    >>> model.predict([[3.0]]).tolist()
    ['yes']
    """

    _fitted: Fitted
    _features: Features
    _fitted_with: dict[str, Any]
    _sensitive_names: Sequence[str]
    # Pickles name this, and must outlive any move of the file.
    __module__ = "lifelong_fair"
    __metadata_request__fit = __metadata_request__partial_fit = _ROUTED
    __metadata_request__predict = __metadata_request__predict_proba = _ROUTED
    __metadata_request__decision_function = __metadata_request__score = _ROUTED

    def __init__(
        self,
        strategy: Any = "blind_shift",
        *,
        criterion: str = PARITY.name,
        budget: float = DEFAULT_BUDGET,
        approval_rate: float | None = None,
        favourable: Any = None,
        probability: bool = True,
        random_state: Any = 0,
        accelerator: str = "cpu",
        threads: int = 1,
        vouch: Any = (),
        allow_drift: bool = False,
    ) -> None:
        self.strategy, self.criterion, self.budget = strategy, criterion, budget
        self.approval_rate, self.favourable = approval_rate, favourable
        self.probability, self.random_state = probability, random_state
        self.accelerator, self.threads, self.vouch = accelerator, threads, vouch
        self.allow_drift = allow_drift

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        with suppress(LifelongFairError):  # A bad strategy is for `fit` to report.
            tags.classifier_tags.multi_class = self._serves_many_classes()
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key != "_features"}
        fitted = {"_fitted": stored(self._fitted, self._features)} if "_fitted" in state else {}
        return state | fitted | {"format_version": PICKLE_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrated_classifier(state)
        check_format(state, PICKLE_FORMAT, "The pickled classifier")
        self.__dict__.update({key: one for key, one in state.items() if key != "format_version"})
        if "_fitted" in state:
            self._fitted, self._features = restored(state["_fitted"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def strategy_(self) -> Strategy:
        check_is_fitted(self)
        return self._fitted.trainee.strategy

    @property
    def tasks_(self) -> list[str]:
        check_is_fitted(self)
        return list(self._fitted.tasks)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also the options that the strategy and its scorer were given."""
        own: dict[str, Any] = super().get_params(deep=False)
        return own | (nested_parameters({"strategy": self.strategy}) if deep else {})

    def set_params(self, **params: Any) -> Self:
        """``strategy__NAME`` sets its option, and ``strategy__scorer__NAME`` its scorer's."""
        nested = [key for key in params if key.startswith("strategy__")]
        options = {key.removeprefix("strategy__"): params.pop(key) for key in nested}
        super().set_params(**params)
        if options:
            self.strategy = with_parameters(self.strategy, options)
        return self

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None, task: Any = None) -> Self:
        """Start afresh. Of several tasks, the one with most labels is learned first."""
        return self._begin(X, y, sensitive_features, task, classes=None)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        *,
        sensitive_features: Any = None,
        task: Any = None,
        same_task: bool = False,
    ) -> Self:
        """Learn further tasks, with or without labels. One that it has met must bring labels.

        Without a `task`, the rows are a new one. `classes` are for a first call, in place of `fit`.
        `same_task` says that rows stand for the met task of their name, though not recognised.
        """
        if not self.__sklearn_is_fitted__():
            return self._begin(X, y, sensitive_features, task, classes)
        now = self.get_params(deep=False)
        del now["allow_drift"]
        if changed := [name for name in now if now[name] != self._fitted_with[name]]:
            raise ConfigError(f"Changed since fit: {listed(changed)}. Call fit again.")
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"`classes` differs from the first call's: {listed(self.classes_)}.")
        frame = self._frame(X, reset=False)
        if task is None:
            task = next(n for n in map(str, count(len(self.tasks_))) if n not in self.tasks_)
        labels, tasks = inputs.labels_of(y, frame), inputs.tasks_of(task, frame)
        features = self._features.read(frame, tasks.codes, self.allow_drift)
        self._fitted.learn(*self._encoded(features, labels, sensitive_features), tasks, same_task)
        self._features = self._features.having_learned(features, tasks.codes)
        return self

    def decision_function(
        self, X: Any, *, sensitive_features: Any = None, task: Any = None
    ) -> np.ndarray:
        """The fair score: above 0 predicts ``classes_[1]``; of many classes, the largest.

        The group and the task are read only if the strategy predicts from them.
        """
        return self._scores(X, sensitive_features, task)[0].double().numpy()

    def predict(self, X: Any, *, sensitive_features: Any = None, task: Any = None) -> np.ndarray:
        """The fair decision."""
        scores, _ = self._scores(X, sensitive_features, task)
        return np.asarray(self.classes_[self._fitted.trainee.objective.decide(scores).numpy()])

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(
        self, X: Any, *, sensitive_features: Any = None, task: Any = None
    ) -> np.ndarray:
        """How often each class is the label, among labelled rows with such a fair score.

        `predict` is not "the likeliest class". In each task it cuts these probabilities at the one
        level that is fair, which is seldom 0.5, and cutting them anywhere else reopens the gap.
        """
        scored = self._scores(X, sensitive_features, task)
        if self._fitted.calibration is None:
            raise ConfigError("It was fitted with probability=False. Call fit again.")
        return self._fitted.calibration(*scored)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        task: Any = None,
    ) -> float:
        """Plain accuracy, on the rows that have a label. Strategies aim at balanced accuracy."""
        predicted = self.predict(X, sensitive_features=sensitive_features, task=task)
        known = pd.notna(labels := inputs.labels_of(y, predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(
            accuracy_score(inputs.known_labels(labels), predicted[known], sample_weight=weights)
        )

    def without_rows(self) -> Self:
        """A copy to hand over: it holds no kept rows and no rare value, and cannot go on.

        It predicts the same, but takes a category that few people have for one it has not seen.
        """
        check_is_fitted(self)
        other, rare = copy(self), self._fitted.rare_values(self._features.encoding)
        other._features = replace(self._features, encoding=rare.encoding(self._features.encoding))
        other._fitted = self._fitted.without_rows(other._features.encoding, rare)
        other.groups_ = withheld(self.groups_, rare.groups)
        if rare.classes:
            other.classes_ = np.array(withheld(self.classes_.tolist(), rare.classes), object)
        return other

    def _serves_many_classes(self) -> bool:
        if self.__sklearn_is_fitted__():
            return Classes.target in self._fitted.needs.targets
        strategy = Method.of(strategy_config({"strategy": self.strategy}), 0).strategy
        return Classes.target in strategy.needs.targets

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        frame = inputs.frame_of(X, self)
        named = X if hasattr(X, "columns") else frame.to_numpy()
        validate_data(self, named, reset=reset, skip_check_array=True)
        return frame

    def _begin(self, X: Any, y: Any, sensitive: Any, task: Any, classes: Any) -> Self:
        if self.__sklearn_is_fitted__():
            del self._fitted
        if y is None:
            raise InputError("The first task requires y to be passed, but the target y is None.")
        frame = self._frame(X, reset=True)
        labels = inputs.labels_of(y, frame)
        tasks = inputs.tasks_of(0 if task is None else task, frame)
        first = tasks[pd.notna(labels)].value_counts().idxmax()
        tasks = tasks.reorder_categories(list(dict.fromkeys([first, *tasks.categories])))
        self.classes_ = _classes(labels, labels[tasks == first], classes)
        if len(self.classes_) > 2 and not self._serves_many_classes():
            raise InputError(
                f"Only binary classification is supported by this strategy, and y holds "
                f"{len(self.classes_)} classes. `lifelong-fair list` shows those that serve more."
            )
        self.groups_ = _groups_in(sensitive, frame)
        self._sensitive_names = inputs.column_names(sensitive)
        self._features = Features.fit(frame, labels, tasks.codes, sensitive, self.vouch)
        choice, settings = strategy_config({"strategy": self.strategy}), self._settings()
        fitted = Fitted.new(choice, self._schema(settings), settings, self.probability)
        if self.favourable is None and settings.approval_rate is not None:
            refuse_unstated("An approval rate", self.classes_.tolist(), "favourable=")
        features = self._features.read(frame, tasks.codes, allow_drift=True)
        fitted.learn(*self._encoded(features, labels, sensitive), tasks)
        self._fitted, self._fitted_with = fitted, self.get_params(deep=False)
        return self

    def _settings(self) -> Settings:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        names = "criterion", "budget", "approval_rate", "accelerator", "threads"
        given = {name: getattr(self, name) for name in names}
        return instantiate(Settings, given | {"seed": int(seed), "labelled": "all"})

    def _schema(self, settings: Settings) -> Schema:
        classes, favourable = self.classes_.tolist(), None
        if self.favourable is not None:
            if self.favourable not in classes:
                raise InputError(f"favourable={self.favourable!r} is none of: {classes}.")
            favourable = classes.index(self.favourable)
        many = tuple(map(str, classes)) if len(classes) > 2 else ()
        # Strategies count on two groups, though a task may hold one.
        groups = (*self.groups_, "")[: max(2, len(self.groups_))]
        goal: tuple[Target, str, float]
        goal = "classes" if many else "binary", settings.criterion, settings.budget
        outcome = favourable, settings.approval_rate
        return Schema(self._features.encoding.outputs, groups, *goal, many, (), *outcome)

    def _groups(self, sensitive: Any, frame: pd.DataFrame) -> torch.Tensor:
        if sensitive is not None:
            sensitive = inputs.in_order(sensitive, self._sensitive_names)
            groups = inputs.groups_of(sensitive, frame, self.groups_)
            return inputs.numbers_in(
                self.groups_, groups, "The group {} was not in the first call."
            )
        if len(self.groups_) > 1:
            raise InputError("Each row's group is needed here: give sensitive_features.")
        return torch.zeros(len(frame), dtype=torch.long)

    def _encoded(
        self, features: pd.DataFrame, labels: np.ndarray, sensitive: Any
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        y, group = inputs.classes_of(labels, self.classes_), self._groups(sensitive, features)
        return self._features.encode(features), y, group

    def _scores(self, X: Any, sensitive: Any, task: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """And the task's number, which is 0 unless the strategy predicts from it."""
        check_is_fitted(self)
        fitted, frame = self._fitted, self._frame(X, reset=False)
        encoding = self._features.encoding
        group = number = torch.zeros(len(frame), dtype=torch.long)
        if fitted.needs.group_at_prediction:
            group = self._groups(sensitive, frame)
        if fitted.needs.task_at_prediction and task is not None:
            refusal = "The task {} has not been learned. Call partial_fit on its rows first."
            number = inputs.numbers_in(fitted.tasks, inputs.tasks_of(task, frame), refusal)
        elif fitted.needs.task_at_prediction and len(fitted.tasks) > 1:
            raise InputError(f"{fitted.name} needs task=, as one of: {listed(fitted.tasks)}.")
        # One that noted nothing of its rows is older than this rule, and decides as it did.
        elif task is not None and fitted.trainee.schema.approval_rate and encoding.usual:
            refusal = (
                "The approval rate does not hold in the task {}, which has not been learned. "
                "For several tasks, use strategy='parity_shift'."
            )
            inputs.numbers_in(fitted.tasks, inputs.tasks_of(task, frame), refusal)
        features = self._features.read(frame, number.numpy(), self.allow_drift)
        x, no_labels = self._features.encode(features), torch.full((len(frame),), torch.nan)
        return fitted.trainee.predict(Rows(x, no_labels, group, number))[0], number


def _classes(labels: np.ndarray, of_first_task: np.ndarray, declared: Any) -> np.ndarray:
    if not len(known := inputs.known_labels(labels)):
        raise InputError("Input y contains NaN in every row, and the first task needs labels.")
    check_classification_targets(known)
    if len(np.unique(inputs.known_labels(of_first_task))) < 2:
        raise InputError("The first task's labels are of one class, and learning needs two.")
    classes = np.unique(known if declared is None else declared)
    limits.require_at_most(len(classes), limits.CLASSES, "Classes", "Merge some.")
    return np.asarray(classes)


def _groups_in(sensitive: Any, frame: pd.DataFrame) -> list[str]:
    groups = [_EVERYONE] if sensitive is None else inputs.groups_of(sensitive, frame).categories
    if len(groups) < 2:
        why = "No sensitive_features were given" if sensitive is None else "There is one group"
        warnings.warn(f"{why}, so nothing is made fair.", UserWarning, stacklevel=4)
    return list(groups)
