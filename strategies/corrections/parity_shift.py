"""The best rule that never sees the group, in its Lagrangian form."""

from functools import partial
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from lifelong_fair import Batches, Fit, Learner, Rows, Schema, build_encoder, mlp

from ..common import cosine_adam
from .base import Corrected, snapshot
from .closing import correctable_groups, leanings, rate_multipliers

GROUP_MODEL_WIDTH = 32
GROUP_MODEL_BATCHES = 150


class GroupModel(Learner):
    """P(s | x) with the groups made equally likely. Each task starts from the one before."""

    def __init__(self, schema: Schema, learning_rate: float, weight_decay: float) -> None:
        super().__init__()
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        encoder, width = build_encoder(partial(mlp, width=GROUP_MODEL_WIDTH), schema)
        self.network = nn.Sequential(encoder, nn.Linear(width, schema.n_groups))

    def loss(self, batch: Rows) -> Tensor:
        return cross_entropy(self.network(batch.x), batch.group)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, weight_decay=self.weight_decay)


class ParityShift(Corrected):
    """Shifts each score by the row's likely group, until the task's gap closes."""

    version = 1

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.group_model = GroupModel(schema, self.learning_rate, self.weight_decay)

    def fit_correction(self, rows: Rows, gain: Tensor, fit: Fit) -> dict[str, Any]:
        groups = correctable_groups(rows)
        if not groups:
            return {}
        members = torch.stack([rows.group == group for group in groups]).float()
        counted, sizes = rows[members.any(0)], members.sum(1)
        count = min(GROUP_MODEL_BATCHES, self.batch_count(counted))
        fit(self.group_model, Batches.balanced(counted, counted.group, self.batch_size, count))
        rule: dict[str, Any] = {
            "group_model": snapshot(self.group_model.network),
            "groups": groups,
            "shares": sizes / sizes.sum(),
        }
        with torch.no_grad():
            leaning = rows.map(partial(self._leanings, rule))
        multipliers = rate_multipliers(gain, leaning, members, self.tolerance, self.fairness_weight)
        return rule | {"multipliers": multipliers} if multipliers.any() else {}

    def _leanings(self, rule: dict[str, Any], x: Tensor) -> Tensor:
        logits = functional_call(self.group_model.network, rule["group_model"], x)
        shares = rule["shares"]
        return leanings((logits[:, rule["groups"]] + shares.log()).softmax(1), shares)

    def correction(self, rule: dict[str, Any], x: Tensor) -> Tensor:
        if "multipliers" not in rule:
            return x.new_zeros(len(x))
        shift: Tensor = self._leanings(rule, x) @ rule["multipliers"]
        return shift
