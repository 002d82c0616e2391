"""The cost of blindness: what is reachable when the group is known at prediction."""

import inspect
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from lifelong_fair import ConfigError, Fit, Rows

from ..common.gaps import correctable_groups, remaining_share
from .base import Corrected

_RATES = torch.linspace(0.005, 0.995, 199)
_PRICE_OF_GAP = 10.0
_TRAINING = ("batches", "epochs", "batch_size", "learning_rate", "weight_decay", "small_task_rows")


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

    version = 2
    needs = replace(Corrected.needs, group_at_prediction=True)

    def use_scorer(self, given: Any) -> None:
        super().use_scorer(given)
        options = inspect.signature(Corrected.__init__).parameters
        idle = [name for name in _TRAINING if getattr(self, name) != options[name].default]
        if self.inner is not None and idle:
            raise ConfigError(
                f"With this scorer, group_threshold has no network for {idle[0]} to act on. "
                "Give the scorer its own options."
            )

    def fit_correction(self, rows: Rows, gain: Tensor, fit: Fit) -> dict[str, Any]:
        cuts, groups = torch.zeros(self.n_groups), correctable_groups(rows)
        if not groups:
            return {"cuts": cuts}
        if self.soft_labels or self.quota:
            # The common rate is not free under a quota. And one threshold cannot even out two
            # rates, so the likely label counts too.
            return self.multipliers_for(rows, gain, self._known(rows.group), groups)
        ladders = [_Ladder.of(gain[rows.group == group]) for group in groups]
        sizes = torch.stack([(rows.group == group).sum() for group in groups]).float()
        own_rates = torch.stack(
            [(gain[rows.group == group] > 0).float().mean() for group in groups]
        )
        remaining = remaining_share(own_rates, sizes, self.aim, self.fairness_weight)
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

    def _known(self, group: Tensor) -> Tensor:
        return one_hot(group, self.n_groups).float()

    def correction(self, rule: dict[str, Any], x: Tensor, group: Tensor) -> Tensor:
        if "multipliers" in rule:
            return self.shift_by(rule, x, self._known(group))
        cuts: Tensor = rule.get("cuts", x.new_zeros(self.n_groups))
        return cuts[group]
