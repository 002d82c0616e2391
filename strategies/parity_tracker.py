"""Follows a drifting stream from late labels without keeping a row, and its upper bound."""

from dataclasses import replace
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from lifelong_fair import Fit, Report, Schema, Step

from .common.drifting import AHEAD, PRESENT, DriftingLogistic
from .common.gaps import BUDGET_SHARE
from .corrections.newest_shift import UNITS, NewestShift, Rule


class ParityTracker(NewestShift):
    """Forgets as fast as the stream changes, and closes each task's gap before its labels come.

    Parameters
    ----------
    by_task
        Keep a rule for each task, and be told a row's task. An approval rate needs this.
    """

    version = 2
    needs = replace(NewestShift.needs, approval_rate=True, series=("trust",))
    experts = AHEAD

    def __init__(self, by_task: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.by_task = by_task
        vars(self)["needs"] = replace(self.needs, task_at_prediction=by_task)

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.label_model = DriftingLogistic(self.expansion.width, self.experts)

    def learn(self, step: Step, fit: Fit) -> Report:
        return {**(super().learn(step, fit) or {}), "trust": self.label_model.trust}

    def learn_labels(self, step: Step, features: Tensor, fit: Fit) -> Rule:
        self.label_model.learn(features, step.rows.y)
        return {"labels": self.label_model.weights}

    def log_odds(self, x: Tensor, features: Tensor, rule: Rule) -> Tensor:
        logits: Tensor = features @ rule["labels"]
        return logits


class TrackerBound(ParityTracker):
    """An upper bound: `parity_tracker`, with each task's own labels before it decides the task."""

    version = 2
    needs = replace(NewestShift.needs, offline=True, task_at_prediction=True)
    experts = PRESENT

    def __init__(
        self, budget_share: NonNegativeFloat = BUDGET_SHARE, units: NonNegativeInt = UNITS
    ) -> None:
        super().__init__(by_task=True, budget_share=budget_share, units=units)

    def learn(self, step: Step, fit: Fit) -> Report:
        for task in step.tasks:
            own = step.rows[step.rows.task == task]
            super().learn(replace(step, tasks=(task,), rows=own), fit)
        return {}
