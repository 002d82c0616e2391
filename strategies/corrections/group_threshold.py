"""The cost of blindness: what is reachable when the group is known at prediction."""

from typing import Any

import torch
from torch import Tensor

from lifelong_fair import Fit, Needs, Rows

from .base import Corrected, correctable_groups

_RATES = torch.linspace(0.005, 0.995, 199)


class GroupThreshold(Corrected):
    """A threshold per task and group that equalises the rates. The law often forbids it."""

    needs = Needs(task_at_prediction=True, group_at_prediction=True)

    def fit_correction(self, rows: Rows, gain: Tensor, fit: Fit) -> dict[str, Any]:
        cuts, groups = torch.zeros(self.n_groups), correctable_groups(rows)
        if not groups:
            return {"cuts": cuts}
        ranked = [gain[rows.group == group].sort(descending=True).values for group in groups]
        sizes = torch.tensor([float(len(gains)) for gains in ranked])
        own_rates = torch.stack([(gains > 0).float().mean() for gains in ranked])
        remaining = self.remaining_share(own_rates, sizes)
        if remaining < 1:
            totals = [gains.cumsum(0)[(_RATES * len(gains)).long()] for gains in ranked]
            common_rate = _RATES[torch.stack(totals).sum(0).argmax()]
            rates = common_rate + remaining * (own_rates - common_rate)
            for group, gains, rate in zip(groups, ranked, rates, strict=True):
                cuts[group] = gains.quantile(1 - rate)
        return {"cuts": cuts}

    def correction(self, rule: dict[str, Any], x: Tensor, group: Tensor) -> Tensor:
        cuts: Tensor = rule["cuts"]
        return cuts[group]
