"""The correction for a stream that drifts: it closes the gap of the task that came last."""

from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, one_hot

from lifelong_fair import Fit, Needs, Report, Rows, Schema, Step, Strategy

from ..common.drifting import DriftingLogistic, Expansion
from ..common.gaps import BUDGET_SHARE
from ..common.soft_labels import in_sets, known_or, of_own_group
from .calibration import TILT, gains
from .quick_solver import closing_shifts
from .quota import Quota

Rule = dict[str, Any]
UNITS = 128
_LEAST_RATE = 1e-4


class NewestShift(Strategy):
    """Shifts each score by the row's likely group. A subclass supplies the model of the label.

    Parameters
    ----------
    budget_share
        The gap to aim for on new rows, in budgets.
    units
        Random ReLU units beside the features, in each model that follows the drift.
    """

    needs = Needs(objective=True, pixels=False, weights=("expansion", "rules"))
    search_space = {"budget_share": (0.0, 0.7, 1.3, 2.0)}

    def __init__(
        self, budget_share: NonNegativeFloat = BUDGET_SHARE, units: NonNegativeInt = UNITS
    ) -> None:
        super().__init__()
        self.budget_share, self.units = budget_share, units

    def build(self, schema: Schema) -> None:
        goal, self.n_groups = schema.objective, schema.n_groups
        self.criterion, self.quota = goal.criterion, Quota.of(goal)
        self.aim = self.budget_share * goal.budget
        self.expansion = Expansion(schema.n_features, self.units)
        width, models = self.expansion.width, 1 if self.n_groups == 2 else self.n_groups
        # Each group against the rest.
        self.group_models = nn.ModuleList(DriftingLogistic(width) for _ in range(models))
        if self.criterion.needs_labels:
            self.soft_labels = DriftingLogistic(width + self.n_groups)
        # By task if it is told the task, and otherwise only the last.
        self.rules: dict[int, Rule] = {}

    def learn_labels(self, step: Step, features: Tensor, fit: Fit) -> Rule:
        """Learn any labels of the step. Gives what `log_odds` will need to find in the rule."""
        raise NotImplementedError

    def log_odds(self, x: Tensor, features: Tensor, rule: Rule) -> Tensor:
        """Of the label, with no class weights. `features` are the expansion of `x`."""
        raise NotImplementedError

    def learn(self, step: Step, fit: Fit) -> Report | None:
        rows, key = step.rows, step.task if self.needs.task_at_prediction else 0
        if not self.rules:
            self.expansion.suit(rows.x)
        features, group = self.expansion(rows.x), one_hot(rows.group, self.n_groups).float()
        rule = self.learn_labels(step, features, fit)
        rule["groups"] = self.rules[key]["groups"] if step.again else self._follow(features, group)
        if self.criterion.needs_labels:
            self.soft_labels.learn(torch.column_stack([features, group]), rows.y)
            rule["soft_labels"] = self.soft_labels.weights
        self.rules[key] = rule
        self._close(rule, rows, features, group)
        return {"threshold": rule["threshold"]}

    def _follow(self, features: Tensor, group: Tensor) -> Tensor:
        """Teach the group models a new task, and give their weights."""
        models: Any = self.group_models
        for model, members in zip(models, group.T, strict=False):
            model.learn(features, members)
        weights = [model.weights for model in models]
        return torch.column_stack(weights if len(weights) > 1 else [weights[0], -weights[0]])

    def _close(self, rule: Rule, rows: Rows, features: Tensor, group: Tensor) -> None:
        logits = self.log_odds(rows.x, features, rule)
        # Over all rows, since those that have a label may be the approved alone.
        rule["threshold"] = float(logits.sigmoid().mean().clamp(_LEAST_RATE, 1 - _LEAST_RATE))
        gain, likely = gains(logits, rule["threshold"], TILT), self._cells(features, rule)
        own = group.unsqueeze(2)
        if self.criterion.needs_labels:
            labels = known_or(of_own_group(self._labels(features, rule), rows.group), rows.y)
            own = own * in_sets(labels, self.criterion).unsqueeze(1)
        if self.quota:
            self.quota.require_within_reach(gain)
        rule["shifts"] = closing_shifts(gain - self._cut(gain), likely, own, self.aim, self.quota)
        rule["cut"] = self._cut(gain - likely.flatten(1) @ rule["shifts"].flatten())

    def _cut(self, scores: Tensor) -> float:
        return float(self.quota.cut_for(scores)) if self.quota else 0.0

    def _labels(self, features: Tensor, rule: Rule) -> Tensor:
        """P(y | x, s), by row, group and label."""
        shared, by_group = rule["soft_labels"].split([features.shape[1], self.n_groups])
        logits = (features @ shared).unsqueeze(1) + by_group
        return torch.stack([-logits, logits], dim=2).sigmoid()

    def _cells(self, features: Tensor, rule: Rule) -> Tensor:
        """By row, group and set of rows that the criterion compares in: the chance of both."""
        groups = logsigmoid(features @ rule["groups"]).softmax(1).unsqueeze(2)
        if not self.criterion.needs_labels:
            return groups
        return groups * in_sets(self._labels(features, rule), self.criterion)

    def _scores(self, x: Tensor, rule: Rule) -> Tensor:
        features = self.expansion(x)
        gain = gains(self.log_odds(x, features, rule), rule["threshold"], TILT)
        shift = self._cells(features, rule).flatten(1) @ rule["shifts"].flatten()
        scores: Tensor = gain - shift - rule["cut"]
        return scores

    def forward(self, x: Tensor, task: Tensor | None = None) -> Tensor:
        *_, newest = self.rules.values()
        if task is None:
            return self._scores(x, newest)
        scores = x.new_zeros(len(x))
        for number in task.unique().tolist():
            # A task that has not arrived yet borrows the newest rule.
            mine = task == number
            scores[mine] = self._scores(x[mine], self.rules.get(number, newest))
        return scores
