"""Makes a strategy of a scikit-learn classifier."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, is_classifier
from torch import Tensor

from lifelong_fair import (
    ConfigError,
    Fit,
    Needs,
    Rows,
    Schema,
    Scorer,
    Step,
    Strategy,
    StrategyError,
    build_scorer,
)

from ..common.decisions import ANY_CLASSES
from ..common.memory import KEPT_ROWS, Memory, shed_rows
from .stored import from_bytes, holder_of_rows, to_bytes, with_coarse_bins

# A tree's leaf may claim certainty.
_LEAST_PROBABILITY = 1e-4


class ScikitLearn(Strategy):
    """Fits `estimator` afresh to each labelled task, and to kept rows of the earlier ones.

    Its scores are not class-balanced, so it is meant to be calibrated by a correction.
    """

    version = 1
    needs = Needs(targets=ANY_CLASSES, pixels=False)

    def __init__(self, estimator: Scorer) -> None:
        super().__init__()
        # Made again by the constructor, so a checkpoint can change neither it nor what is trusted.
        self.new_estimator = partial(build_scorer, estimator)
        if not is_classifier(example := self.new_estimator()):
            raise ConfigError(
                f"{type(example).__name__} cannot be a scorer, which must be a classifier."
            )
        self.trusted = partial(_classes_in, example)

    def build(self, schema: Schema) -> None:
        self.n_classes = schema.n_classes
        self.labelled = Memory(schema.n_features, KEPT_ROWS)

    def learn(self, step: Step, fit: Fit) -> None:
        step = step.completed()
        if not step.labelled:
            return
        self.labelled.make_way_for(step)
        rows, estimator = (
            Rows.concat([self.labelled.rows, step.rows.labelled()]),
            self.new_estimator(),
        )
        name = type(estimator).__name__
        try:
            # It draws from NumPy's generator, which the runner seeds.
            estimator.fit(rows.x.numpy(), rows.y.long().numpy())
        except (TypeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise StrategyError(f"{name} could not be fitted: {reason}") from error
        # Some, such as a stack, have these only once they are fitted.
        if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
            advice = " Give it voting='soft'." * hasattr(estimator, "voting")
            raise ConfigError(
                f"{name} cannot be a scorer without predict_proba or decision_function.{advice}"
            )
        self.fitted = to_bytes(estimator, self.trusted())
        self.labelled.add(step.rows.labelled())

    def make_room(self, excess: int) -> None:
        shed_rows(self, excess)

    def exportable_state(self, state: Mapping[str, Any]) -> dict[str, Any]:
        trusted = self.trusted()
        estimator = from_bytes(state["fitted"].tobytes(), self.labelled.rows.x.shape[1], trusted)
        if holder := holder_of_rows(estimator):
            raise StrategyError(
                f"{holder} holds training rows, or a figure for each, so it cannot be exported."
            )
        fitted = to_bytes(with_coarse_bins(estimator), trusted)
        return super().exportable_state(state) | {"fitted": fitted}

    def forward(self, x: Tensor) -> Tensor:
        estimator = from_bytes(self.fitted.tobytes(), x.shape[1], self.trusted())
        features = x.cpu().numpy()
        if hasattr(estimator, "predict_proba"):
            known = np.log(estimator.predict_proba(features).clip(_LEAST_PROBABILITY))
        else:
            known = estimator.decision_function(features)
            known = np.column_stack([np.zeros_like(known), known]) if known.ndim == 1 else known
        scores = np.tile(known.min(axis=1, keepdims=True), self.n_classes)
        scores[:, estimator.classes_] = known
        scores = scores[:, 1] - scores[:, 0] if self.n_classes == 2 else scores
        return torch.from_numpy(scores).to(x)


def _classes_in(estimator: Any) -> tuple[str, ...]:
    """They have been imported and made already, so loading them risks nothing more."""
    parts = (type(one) for one in (estimator, *estimator.get_params().values()))
    return tuple(f"{c.__module__}.{c.__qualname__}" for c in parts if issubclass(c, BaseEstimator))
