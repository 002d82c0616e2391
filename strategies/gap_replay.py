"""Parity needs no labels, so it can be enforced on every task from a few remembered rows."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from lifelong_fair import Batches, Needs, Rows, Schema, Step, sum_over_devices

from .common import Memory, Rehearsing
from .common.decisions import ANY_CLASSES
from .common.memory import task_group_cells
from .common.terms import log_terms

SHARPNESS = 3.0
ROWS_PER_CELL = 64
MAX_AUDIT_ROWS = 2048
MIN_BATCHES = 20
PASSES = 4


def squared_gaps(values: Tensor, rows: Rows, n_tasks: int, n_groups: int) -> Tensor:
    """Per task, twice the sum of its group means' squared deviations; 0 with under two groups.

    That is the squared gap for two groups, and no less than it for more. The sampling variance
    is taken off, or the penalty would also pull toward a constant. `values` may have a column for
    each class, and the result then has too.
    """
    values = values.float()  # In half precision a count would stop at 256.
    powers = torch.stack([torch.ones_like(values), values, values.square()], dim=1)
    sums = values.new_zeros(n_tasks * n_groups, *powers.shape[1:]).index_add(
        0, rows.task * n_groups + rows.group, powers
    )
    by_group = sum_over_devices(sums).view(n_tasks, n_groups, *powers.shape[1:])
    count, total, squares = by_group.unbind(2)
    present = count >= 2
    mean = total / count.clamp(min=1) * present
    noise = (squares / count.clamp(min=1) - mean.square()) / (count - 1).clamp(min=1) * present
    groups = present.sum(1)
    spread = mean.square().sum(1) - mean.sum(1).square() / groups.clamp(min=1)
    return 2 * (spread - noise.sum(1) * (groups - 1) / groups.clamp(min=1))


class GapReplay(Rehearsing):
    """Penalises every seen task's gap, measured on a small unlabelled memory.

    Parameters
    ----------
    fairness_weight
        Weight of the mean squared gap.
    gap_memory
        The most unlabelled rows kept, spread over tasks and groups.
    batches
        The most batches for a later task. One with a small group gets fewer.
    """

    version = 1
    needs = Needs(targets=ANY_CLASSES)
    search_space = {"fairness_weight": (1.0, 3.0, 10.0, 30.0)}

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 10.0,
        gap_memory: Annotated[int, Field(ge=4)] = 8000,
        first_batches: PositiveInt = 150,
        batches: PositiveInt = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(first_batches=first_batches, batches=batches, **kwargs)
        self.fairness_weight, self.gap_memory = fairness_weight, gap_memory

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.unlabelled = Memory(schema.n_features, self.gap_memory, by_group=True)
        self.task_sizes: Tensor
        self.register_buffer("task_sizes", torch.zeros(0))

    def audits(self, step: Step, count: int) -> list[Batches]:
        sizes = step.rows.task.bincount(minlength=len(self.task_sizes)).float()
        sizes[: len(self.task_sizes)] += self.task_sizes
        self.task_sizes = sizes
        self.unlabelled.add(step.rows.without_labels())
        rows = self.unlabelled.rows
        cell = task_group_cells(rows)
        size = min(MAX_AUDIT_ROWS, ROWS_PER_CELL * len(cell.unique()))
        if step.index:
            # With more passes over a small group, the gap closes on the remembered rows alone.
            smallest = int(step.rows.group.unique(return_counts=True)[1].min())
            count = min(count, max(MIN_BATCHES, PASSES * smallest // ROWS_PER_CELL))
        return [Batches.balanced(rows, cell, size, count)]

    def loss(self, batch: Sequence[Rows]) -> Tensor:
        rows = batch[1]
        logits = SHARPNESS * self.logits(rows.x)
        accepted = logits.sigmoid() if logits.ndim == 1 else logits.softmax(1)
        gaps = squared_gaps(accepted, rows, len(self.task_sizes), self.n_groups)
        if gaps.ndim > 1:
            # What one class gains another loses, so the sum counts each gap twice.
            gaps = gaps.sum(1) / 2
        # Half precision cannot hold a task's size.
        with torch.autocast(gaps.device.type, enabled=False):
            penalty = gaps @ self.task_sizes / self.task_sizes.sum()
        log_terms(squared_gap=penalty)
        return self.label_loss(batch) + self.fairness_weight * penalty
