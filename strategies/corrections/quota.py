"""Gives the favourable outcome to a set share of each task, by a *cut* off its rows' gains."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lifelong_fair import NeedsError, Objective

from ..common.decisions import decisions_of

_PRICE = 500.0
# A miss of more than this many standard errors costs double.
_FREE_ERRORS = 0.5


@dataclass(frozen=True)
class Quota:
    """`classes` is 0 for a binary label, whose rows have one score."""

    rate: float
    favourable: int
    classes: int

    @classmethod
    def of(cls, goal: Objective) -> "Quota | None":
        if goal.approval_rate is None or goal.favourable is None:
            return None
        return cls(goal.approval_rate, goal.favourable, len(goal.classes))

    @property
    def toward(self) -> Tensor:
        """The change to a row's scores that makes the favourable outcome likelier."""
        if self.classes:
            return one_hot(torch.tensor(self.favourable), self.classes).float()
        return torch.tensor(2.0 * self.favourable - 1)

    def approvals(self, decisions: Tensor) -> Tensor:
        if self.classes:
            return decisions[:, self.favourable]
        return decisions if self.favourable else 1 - decisions

    def level(self, scores: Tensor, shares: Tensor | None = None) -> Tensor:
        """The lead of the favourable outcome that the rate's share of the rows exceed."""
        if self.classes:
            others = scores.masked_fill(self.toward > 0, -torch.inf).amax(1)
            lead = scores[:, self.favourable] - others
        else:
            lead = scores * self.toward
        # Rows with equal scores cannot be parted, so it lies between two different ones.
        values, place = lead.detach().unique(return_inverse=True)
        mass = place.bincount(shares).flip(0).cumsum(0)
        rates = torch.cat([mass.new_zeros(1), mass]) / mass[-1]
        edges = torch.cat([values[:1] - 1, values, values[-1:] + 1]).flip(0)
        nearest = int((rates - self.rate).abs().argmin())
        return edges[nearest : nearest + 2].mean()

    def cut_for(self, scores: Tensor, shares: Tensor | None = None) -> Tensor:
        """What to take off them all."""
        return self.level(scores, shares) * self.toward

    def share(self, scores: Tensor) -> float:
        return float(self.approvals(decisions_of(scores)).mean())

    def error(self, rows: int) -> float:
        """The standard error of a share approved."""
        return math.sqrt(self.rate * (1 - self.rate) / rows)

    def require_within_reach(self, scores: Tensor) -> None:
        """Refuses a task in which so many rows tie that no cut comes near the rate."""
        nearest = self.share(scores - self.cut_for(scores))
        if abs(nearest - self.rate) > Objective.rate_tolerance + 2 * self.error(len(scores)):
            raise NeedsError(
                f"An approval rate of {self.rate:g} is out of reach: so many rows of a task have "
                f"equal scores that the nearest share is {nearest:.2f}. Give more features or a "
                "scorer with finer scores, or leave out --approval-rate."
            )


class HeldRate:
    """A task's cut, while it is searched for. `shares` are the rows' weights."""

    def __init__(self, quota: Quota, shares: Tensor) -> None:
        self.quota, self.shares = quota, shares
        self.noise = _FREE_ERRORS * quota.error(len(shares))
        self.free = torch.zeros((), requires_grad=True)

    @property
    def cut(self) -> Tensor:
        return self.free.detach() * self.quota.toward

    def lowered(self, scores: Tensor) -> Tensor:
        return scores - self.free * self.quota.toward

    def cost(self, decisions: Tensor) -> Tensor:
        miss = self.shares @ self.quota.approvals(decisions) / self.shares.sum() - self.quota.rate
        return _PRICE * (miss.square() + (miss.abs() - self.noise).relu().square())

    @torch.no_grad()
    def settle(self, scores: Tensor) -> None:
        """Move the cut until the rate is met exactly."""
        self.free += self.quota.level(self.lowered(scores), self.shares)
