"""The best rule that never sees the group, in its Lagrangian form."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.func import functional_call

from lifelong_fair import Fit, Rows, Schema

from ..common.decisions import ANY_CLASSES
from ..common.gaps import correctable_groups
from .base import Corrected, Rule
from .folds import GroupModel, dealt
from .scoring import weights_of

GROUP_MODEL_BATCHES = 150


class ParityShift(Corrected):
    """Shifts each score by the row's likely group, until the task's gap closes."""

    version = 2
    needs = replace(Corrected.needs, targets=ANY_CLASSES)

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.group_model = GroupModel(schema, self.learning_rate, self.weight_decay, self.folds)

    def fit_correction(self, rows: Rows, gain: Tensor, fit: Fit) -> Rule:
        if not (groups := correctable_groups(rows)):
            return {}
        counted, fold = torch.isin(rows.group, torch.tensor(groups)), dealt(rows, self.folds)
        taught = rows[counted]
        count = min(
            GROUP_MODEL_BATCHES, self.batches, self.batches_for(len(taught), len(self.rules) == 1)
        )
        # It starts from the task before, whose rows are no part of this one's folds.
        self.group_model.learn(taught, taught.group, fold[counted], self.batch_size, count, fit)
        prior = (taught.group.bincount(minlength=self.n_groups) / len(taught)).log()
        posterior = (self.group_model.held_out(rows, fold) + prior).softmax(1)
        rule = self.multipliers_for(rows, gain, posterior, groups)
        return rule and rule | {"group_model": weights_of(self.group_model.network), "prior": prior}

    def correction(self, rule: Rule, x: Tensor) -> Tensor:
        if "multipliers" not in rule:
            return x.new_zeros(())
        logits = functional_call(self.group_model.network, rule["group_model"], x)
        return self.shift_by(rule, x, (logits + rule["prior"]).softmax(1))
