"""The cost of blindness: what is reachable when the group is known at prediction."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from lifelong_fair import Fit, Needs, Rows

from .base import Corrected
from .closing import correctable_groups, remaining_share

_RATES = torch.linspace(0.005, 0.995, 199)
_PRICE_OF_GAP = 10.0


class _Ladder(NamedTuple):
    """The thresholds that one group can be given, with the rate and total gain of each."""

    rates: Tensor
    gains: Tensor
    cuts: Tensor

    @classmethod
    def of(cls, gain: Tensor) -> "_Ladder":
        values, counts = (part.flip(0) for part in gain.unique(return_counts=True))
        edges = torch.cat([values[:1] + 1, values, values[-1:] - 1])
        accepted, total = (pad(part.cumsum(0), (1, 0)) for part in (counts, values * counts))
        return cls(accepted / len(gain), total, (edges[:-1] + edges[1:]) / 2)

    def nearest(self, rates: Tensor) -> "_Ladder":
        rungs = torch.bucketize(rates, (self.rates[:-1] + self.rates[1:]) / 2)
        return _Ladder(*(part[rungs] for part in self))


class GroupThreshold(Corrected):
    """A threshold per task and group that equalises the rates. The law often forbids it."""

    version = 1
    needs = Needs(task_at_prediction=True, group_at_prediction=True, weights=("scorers", "rules"))

    def fit_correction(self, rows: Rows, gain: Tensor, fit: Fit) -> dict[str, Any]:
        cuts, groups = torch.zeros(self.n_groups), correctable_groups(rows)
        if not groups:
            return {"cuts": cuts}
        ladders = [_Ladder.of(gain[rows.group == group]) for group in groups]
        sizes = torch.stack([(rows.group == group).sum() for group in groups]).float()
        own_rates = torch.stack(
            [(gain[rows.group == group] > 0).float().mean() for group in groups]
        )
        remaining = remaining_share(own_rates, sizes, self.tolerance, self.fairness_weight)
        if remaining < 1:
            wanted = _RATES + remaining * (own_rates.unsqueeze(1) - _RATES)
            options = [ladder.nearest(rates) for ladder, rates in zip(ladders, wanted, strict=True)]
            rates, gains, candidates = (torch.stack(part) for part in zip(*options, strict=True))
            # Rows with equal scores cannot be parted, so some common rates are out of reach.
            allowed = remaining * (own_rates.max() - own_rates.min()) + 1 / sizes.min()
            excess = (rates.amax(0) - rates.amin(0) - allowed).clamp(min=0)
            cuts[groups] = candidates[
                :, (gains.sum(0) / sizes.sum() - _PRICE_OF_GAP * excess).argmax()
            ]
        return {"cuts": cuts}

    def correction(self, rule: dict[str, Any], x: Tensor, group: Tensor) -> Tensor:
        cuts: Tensor = rule["cuts"]
        return cuts[group]
