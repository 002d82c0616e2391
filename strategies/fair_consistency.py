"""An, Che, Ding and Huang (2022): LAFTR, with self-training that is balanced over groups."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from lifelong_fair import Batches, Rows, Step, sum_over_devices

from .adversarial_representation import Laftr
from .common.decisions import errors, margin, predicted
from .common.training import log_terms, with_noised_copies


def balanced_consistency(losses: Tensor, confident: Tensor, cell: Tensor, n_cells: int) -> Tensor:
    """The cells' mean losses, each weighted by one over its number of confident rows.

    A row that is not confident has no loss, and a cell with no confident row is left out.
    """
    terms = torch.stack([torch.ones_like(losses), confident, losses * confident], dim=1)
    sums = sum_over_devices(terms.new_zeros(n_cells, 3).index_add(0, cell, terms))
    rows, trusted, total = sums.unbind(1)
    weights = (trusted > 0) / trusted.clamp(min=1)
    return (weights * total / rows.clamp(min=1)).sum() / weights.sum().clamp(min=1e-9)


class FairConsistency(Laftr):
    """LAFTR, which also learns its own confident labels on noised rows, evenly over the groups.

    Parameters
    ----------
    consistency_weight
        Weight of the loss on noised rows.
    confidence
        The probability that a row's predicted class needs for it to count.
    """

    version = 1

    def __init__(
        self,
        consistency_weight: NonNegativeFloat = 1.0,
        confidence: Annotated[float, Field(ge=0, le=1)] = 0.95,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.consistency_weight, self.confidence = consistency_weight, confidence

    def audits(self, step: Step, count: int) -> list[Batches]:
        """Last come the rows that it labels itself, from the new task and the labelled ones."""
        rows = Rows.concat([self.labelled.rows, step.rows])
        own = Batches.balanced(rows, rows.task == step.task, self.batch_size, count)
        return [*super().audits(step, count), with_noised_copies(own)]

    def training_step(self, batch: Sequence[Any], batch_index: int) -> Tensor:
        *for_laftr, (clean, noised) = batch
        loss = super().training_step(for_laftr, batch_index)
        if self.is_adversarys_turn(batch_index):
            return loss
        with torch.no_grad():
            logits = self.logits(clean.x).float()
        labels, n_classes = predicted(logits), max(2, self.head.out_features)
        consistency = balanced_consistency(
            errors(self.logits(noised.x).float(), labels),
            (margin(logits).sigmoid() >= self.confidence).float(),
            clean.group * n_classes + labels.long(),
            self.n_groups * n_classes,
        )
        log_terms(consistency=consistency)
        return loss + self.consistency_weight * consistency
