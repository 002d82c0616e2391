"""Parity needs no labels, so it can be enforced on every task from a few remembered rows."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from lifelong_fair import Batches, Fit, Needs, Report, Rows, Schema, Step, sum_over_devices

from .common.decisions import ANY_CLASSES, decisions_of, straight_through
from .common.few_labels import Penalised
from .common.gaps import BUDGET_SHARE, BUDGET_SHARES, GapMeter
from .common.memory import KEPT_ROWS, ROWS_PER_CELL, GapMemory, shed_rows
from .common.pools import PoolsTasks
from .common.soft_labels import SoftLabels, in_sets, known_or, of_own_group
from .common.training import log_terms

MIN_BATCHES = 20
PASSES = 4
FIRST_WEIGHT, LEAST_WEIGHT = 3.0, 0.01
MAX_ROUNDS = 4
# Over or under the gap that is allowed, this share of it is near enough.
_NEAR_ENOUGH = 0.15
_LARGEST_CHANGE = 4.0


def squared_gaps(
    values: Tensor, rows: Rows, n_tasks: int, n_groups: int, weights: Tensor | None = None
) -> Tensor:
    """Per task, twice the sum of its group means' squared deviations; 0 with under two groups.

    That is the squared gap for two groups, and no less than it for more. The sampling variance
    is taken off, or the penalty would also pull toward a constant. `values` may have a column for
    each class, and the result then has too. `weights` say how far each row counts.
    """
    values = values.float()  # In half precision a count would stop at 256.
    u = torch.ones_like(values) * (
        1 if weights is None else weights.view(-1, *[1] * (values.ndim - 1))
    )
    powers = torch.stack([u, u * values, u * u, u * u * values, (u * values).square()], dim=1)
    sums = values.new_zeros(n_tasks * n_groups, *powers.shape[1:]).index_add(
        0, rows.task * n_groups + rows.group, powers
    )
    by_group = sum_over_devices(sums).view(n_tasks, n_groups, *powers.shape[1:])
    mass, total, own, crossed, squares = by_group.unbind(2)
    present = mass.square() >= 2 * own.clamp(min=1e-6)
    mean = total / mass.clamp(min=1e-6) * present
    scatter = squares - 2 * mean * crossed + mean.square() * own
    noise = scatter / (mass.square() - own).clamp(min=1e-6) * present
    groups = present.sum(1)
    spread = mean.square().sum(1) - mean.sum(1).square() / groups.clamp(min=1)
    return 2 * (spread - noise.sum(1) * (groups - 1) / groups.clamp(min=1))


class GapReplay(Penalised, PoolsTasks):
    """Penalises every seen task's gap, measured on a small unlabelled memory.

    Parameters
    ----------
    fairness_weight
        The most weight that the mean squared gap may get. It gets as much as the aim needs.
    budget_share
        The gap to aim for on new rows, in budgets. With 0, the weight is always `fairness_weight`.
    gap_memory
        The most unlabelled rows kept, spread over tasks and groups.
    batches
        The most batches for a later task. One with a small group gets fewer.
    """

    version = 2
    needs = Needs(targets=ANY_CLASSES, objective=True)
    search_space = {"budget_share": BUDGET_SHARES}
    implied_options = Penalised.implied_options | {"budget_share": 0.0}
    budget_share = BUDGET_SHARE
    is_calm = True

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 30.0,
        gap_memory: Annotated[int, Field(ge=4)] = KEPT_ROWS,
        first_batches: PositiveInt = 150,
        batches: PositiveInt = 100,
        budget_share: NonNegativeFloat = BUDGET_SHARE,
        **kwargs: Any,
    ) -> None:
        super().__init__(first_batches=first_batches, batches=batches, **kwargs)
        self.fairness_weight, self.gap_memory = fairness_weight, gap_memory
        self.budget_share = budget_share

    def build(self, schema: Schema) -> None:
        super().build(schema)
        goal = schema.objective
        self.criterion, self.aim = goal.criterion, self.budget_share * goal.budget
        self.recalls = goal.criterion.compares_recalls(schema.n_classes)
        self.weight = min(FIRST_WEIGHT if self.aim else math.inf, self.fairness_weight)
        self.soft_labels = SoftLabels(schema) if goal.criterion.needs_labels else None
        # A kept row ends with its probability of being in each of the criterion's sets of rows.
        self.n_sets = len(goal.criterion.sets(schema.n_classes)) if self.soft_labels else 0
        self.unlabelled = GapMemory(
            schema.n_features + self.n_sets, schema.n_groups, self.gap_memory
        )

    def learn(self, step: Step, fit: Fit) -> Report:
        step = step.completed()
        self.labelled.make_way_for(step)
        if self.soft_labels and step.labelled:
            rows = Rows.concat([self.labelled.rows, step.rows.labelled()])
            self.soft_labels.learn(rows, torch.zeros(len(rows), self.soft_labels.n_classes), fit)
        super().learn(step, fit)
        rows = self.labelled.rows
        for _ in range(MAX_ROUNDS if self.aim else 0):
            if not self._steer():
                break
            count = min(MIN_BATCHES, self.batches)
            fit(self, Batches.zip(self.lessons(rows, step, count), self.unlabelled.batches(count)))
        return {"weight": self.weight}

    def make_room(self, excess: int) -> None:
        shed_rows(self, excess, self._kept_logits)

    def audits(self, step: Step, count: int) -> list[Batches]:
        self.eval().unlabelled.add(self._with_sets(step.rows), self._kept_logits)
        if step.index and not self.has_new_class:
            # With more passes over a small group, the gap closes on the remembered rows alone.
            smallest = int(step.rows.group.unique(return_counts=True)[1].min())
            count = min(count, max(MIN_BATCHES, PASSES * smallest // ROWS_PER_CELL))
        return [self.unlabelled.batches(count)]

    @torch.no_grad()
    def _with_sets(self, rows: Rows) -> Rows:
        if not self.soft_labels:
            return rows
        logits = rows.map(partial(self.soft_labels, logits=torch.zeros(1, 1)))
        likely = known_or(of_own_group(logits, rows.group).softmax(1), rows.y)
        return rows.with_features(in_sets(likely, self.criterion))

    def _kept_logits(self, x: Tensor) -> Tensor:
        return self.logits(x[:, : x.shape[1] - self.n_sets])

    @torch.no_grad()
    def _steer(self) -> bool:
        """Move the weight by how far the gap is from the aim. Gives whether to train on for it."""
        kept = self.eval().unlabelled
        sets = (
            kept.rows.without_features(self.n_sets)[1]
            if self.n_sets
            else torch.ones(len(kept.rows), 1)
        )
        meter = GapMeter(kept.rows, sets, kept.sizes, kept.effective_sizes(), self.recalls)
        decisions = decisions_of(kept.rows.map(self._kept_logits))
        # Training on these rows hides about as much gap as their noise adds. Pressing the gap
        # far under that noise would gain nothing, and end in a constant.
        noise = meter.judged(meter.variance(decisions))
        allowed = torch.maximum(self.aim**2 - noise, noise / 2).clamp(min=1e-9)
        ratios = (meter.judged(meter.squared(decisions)) / allowed).sqrt()
        if not ratios.numel():
            return False
        ratio, before = float(ratios.max()), self.weight
        change = min(max(ratio**2, 1 / _LARGEST_CHANGE), _LARGEST_CHANGE)
        self.weight = min(self.fairness_weight, max(LEAST_WEIGHT, before * change))
        return ratio > 1 + _NEAR_ENOUGH and self.weight > before

    def loss(self, batch: Sequence[Rows]) -> Tensor:
        rows = batch[1]
        accepted = straight_through(self._kept_logits(rows.x))
        sets = rows.x[:, -self.n_sets :].unbind(1) if self.n_sets else [None]
        cells = len(self.unlabelled.sizes), self.n_groups
        compared = accepted.unbind(1) if self.recalls else [accepted] * len(sets)
        by_set = zip(compared, sets, strict=True)
        gaps = torch.stack([squared_gaps(one, rows, *cells, u) for one, u in by_set]).sum(0)
        if gaps.ndim > 1:
            # What one class gains another loses, so the sum counts each gap twice.
            gaps = gaps.sum(1) / 2
        # No matrix product, which mixed precision would round.
        penalty = (gaps * self.unlabelled.task_shares()).sum()
        log_terms(squared_gap=penalty)
        return self.label_loss(batch) + self.weight * penalty
