"""Gives the favourable outcome to a set share of each task, by a *cut* off its rows' gains."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lifelong_fair.objectives.base import Objective

from ..common.decisions import decisions_of
from .closing import searcher

_SMOOTHING = (0.3, 0.1, 0.03)
_PRICE = 500.0
_PREFER_SMALL = 1e-4
# By how many standard errors one task among several may miss the rate at no cost.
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

    def over(self, task: Tensor, shares: Tensor, likely: Tensor) -> "HeldRates":
        return HeldRates(self, task, shares, likely)


class HeldRates:
    """The cuts of some tasks, while they are searched for.

    `task` numbers them from 0, `shares` are the rows' weights, and `likely` is each row's
    probability of being in each task. A row's cut is their mean by those.
    """

    def __init__(self, quota: Quota, task: Tensor, shares: Tensor, likely: Tensor) -> None:
        self.quota, self.task, self.shares, self.likely = quota, task, shares, likely
        self.task_shares = task.bincount(shares)
        # Chasing the sampling noise of a task's rate would cost accuracy.
        self.noise = (quota.rate * (1 - quota.rate) / task.bincount()).sqrt() * _FREE_ERRORS
        self.free = torch.zeros(likely.shape[1], requires_grad=True)

    @property
    def cuts(self) -> Tensor:
        """By task."""
        cuts: Tensor = torch.tensordot(self.free.detach(), self.quota.toward, dims=0)
        return cuts

    def lowered(self, scores: Tensor) -> Tensor:
        lowered: Tensor = scores - torch.tensordot(self.likely @ self.free, self.quota.toward, 0)
        return lowered

    def cost(self, decisions: Tensor) -> Tensor:
        approved = self.shares * self.quota.approvals(decisions)
        misses = torch.zeros_like(self.task_shares).index_add(0, self.task, approved)
        misses = misses / self.task_shares - self.quota.rate
        apart = (misses.abs() - self.noise).relu().square() @ self.task_shares
        overall = (misses @ self.task_shares).square()
        return _PRICE * (overall + apart) + _PREFER_SMALL * self.free.var(correction=0)

    @torch.no_grad()
    def settle(self, scores: Tensor) -> None:
        """Move all the cuts together, until the overall rate is met exactly."""
        self.free += self.quota.level(self.lowered(scores), self.shares)

    def meet(self, scores: Tensor) -> None:
        """Find the cuts for scores that are otherwise left as they are."""

        def cost(smoothing: float) -> Tensor:
            solver.zero_grad()
            (loss := self.cost(decisions_of(self.lowered(scores), smoothing))).backward()
            return loss

        self.settle(scores)
        spread = float(scores.std(0, correction=0).mean().clamp(min=1e-6))
        with torch.enable_grad():
            for smoothing in _SMOOTHING:
                solver = searcher([self.free])
                solver.step(partial(cost, smoothing * spread))
        self.settle(scores)
