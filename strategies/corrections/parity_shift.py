"""The best rule that never sees the group, in its Lagrangian form."""

from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from scipy.optimize import least_squares
from scipy.special import expit
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from lifelong_fair import Batches, Fit, Learner, Rows, Schema, mlp

from ..common import cosine_adam
from .base import Corrected, correctable_groups, snapshot

GROUP_MODEL_WIDTH = 32
GROUP_MODEL_BATCHES = 150
# Decisions are smoothed over this much gain, so that rates have a gradient.
_SMOOTHING = (0.3, 0.05)
_PREFER_SMALL = 3e-3


class GroupModel(Learner):
    """P(s | x) with the groups made equally likely. Each task starts from the one before."""

    def __init__(self, schema: Schema, learning_rate: float, weight_decay: float) -> None:
        super().__init__()
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.network = nn.Sequential(
            mlp(schema.n_features, GROUP_MODEL_WIDTH), nn.Linear(GROUP_MODEL_WIDTH, schema.n_groups)
        )

    def loss(self, batch: Rows) -> Tensor:
        return cross_entropy(self.network(batch.x), batch.group)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, weight_decay=self.weight_decay)


class ParityShift(Corrected):
    """Shifts each score by the row's likely group, until the task's gap closes."""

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
            leanings = self._leanings(rule, rows.x)
        averaging = members / sizes.unsqueeze(1)
        rates = averaging @ (gain > 0).float()
        remaining = self.remaining_share(rates, sizes)
        if remaining == 1:
            return {}
        wanted = remaining * (rates - rates.mean())
        return rule | {"multipliers": _multipliers(gain, leanings, averaging, wanted)}

    def _leanings(self, rule: dict[str, Any], x: Tensor) -> Tensor:
        """g_k / r_k for each group k, less their mean: what a row adds to that group's rate."""
        logits = functional_call(self.group_model.network, rule["group_model"], x)[
            :, rule["groups"]
        ]
        ratios: Tensor = (logits + rule["shares"].log()).softmax(1) / rule["shares"]
        return ratios - ratios.mean(1, keepdim=True)

    def correction(self, rule: dict[str, Any], x: Tensor) -> Tensor:
        if "multipliers" not in rule:
            return x.new_zeros(len(x))
        shift: Tensor = self._leanings(rule, x) @ rule["multipliers"]
        return shift


def _multipliers(gain: Tensor, leanings: Tensor, averaging: Tensor, wanted: Tensor) -> Tensor:
    """The smallest multipliers that put each group's rate `wanted` away from the groups' mean."""
    gains, leans, means, target = (t.double().numpy() for t in (gain, leanings, averaging, wanted))
    contrasts = means - means.mean(0)

    def misses(multipliers: np.ndarray, smoothing: float) -> np.ndarray:
        accepted = expit((gains - leans @ multipliers) / smoothing)
        return np.concatenate([contrasts @ accepted - target, _PREFER_SMALL * multipliers])

    multipliers = np.zeros(len(target))
    for smoothing in _SMOOTHING:
        multipliers = least_squares(misses, multipliers, args=(smoothing,), max_nfev=50).x
    return torch.from_numpy(multipliers).float()
