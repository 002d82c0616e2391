"""Fair sample weighting, by Park, Kim and Whang (arXiv 2410.01324), for equalised odds.

As in their code, the first task is not weighted, no new class's loss may be expected to fall below
0, and a row of hardly any weight is left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import NonNegativeFloat, PositiveFloat
from scipy.optimize import linprog
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from lifelong_fair import Fit, Report, Rows, TrainingError, on_device

from .common.decisions import errors, probabilities
from .memory_replay import MemoryReplay

LEAST_WEIGHT = 0.05


class Fsw(MemoryReplay):
    """memory_replay, on the new rows that a linear programme expects to even out the groups' loss.

    Parameters
    ----------
    accuracy_weight
        What the new classes' loss counts for beside the gaps: the paper's lambda.
    step_size
        How far a row is expected to move a loss: the paper's alpha.
    """

    version = 1
    # Processes that rounded differently could choose different numbers of rows.
    needs = replace(MemoryReplay.needs, ddp=False)
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"accuracy_weight": (0.1, 0.25, 0.5, 1.0)}

    def __init__(
        self,
        accuracy_weight: NonNegativeFloat = 0.5,
        step_size: PositiveFloat = 5e-4,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.accuracy_weight, self.step_size = accuracy_weight, step_size
        self.optimizer: OptimizerLRScheduler = None

    def train_on(self, rows: Rows, fit: Fit) -> Report | None:
        if not len(self.kept):
            return super().train_on(rows, fit)
        both, shares = Rows.concat([rows, self.kept]), []
        # Each epoch is a fit of its own, and the momentum must carry over.
        self.optimizer = super().configure_optimizers()
        try:
            for _ in range(self.epochs):
                weights = self.row_weights(both, len(rows))
                used = weights > LEAST_WEIGHT
                fit(self, self.batches(rows[used], weights[used], self.passes(rows)))
                shares.append(float(used.float().mean()))
        finally:
            self.optimizer = None
        return {"share_used": shares}

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.optimizer or super().configure_optimizers()

    def row_weights(self, rows: Rows, new: int) -> Tensor:
        """For the first `new` of `rows`. The others are the memory's."""
        present, cell = self.cells(rows).unique(return_inverse=True)
        losses, falls = self.expected_falls(rows, cell, new)
        classes = present // self.n_groups
        members = (classes.unique().unsqueeze(1) == classes).double()
        class_mean = members / members.sum(1, keepdim=True)
        new_mean = class_mean[torch.isin(classes.unique(), rows.y[:new].long())]
        apart = torch.eye(len(present)) - members.T @ class_mean
        # What is left of a gap is one slack less another. HiGHS wants numbers of about 1.
        slack, unit = np.eye(len(present)), float(falls.abs().max()) or 1.0
        losses, falls, gap_costs = losses / unit, falls / unit, class_mean.mean(0)
        gains = self.accuracy_weight * new_mean.mean(0) @ falls
        found = linprog(
            np.concatenate([-gains, gap_costs, gap_costs]),
            A_ub=pad(new_mean @ falls, (0, 2 * len(present))).numpy(),
            b_ub=(new_mean @ losses).numpy(),
            A_eq=np.hstack([apart @ falls, slack, -slack]),
            b_eq=(apart @ losses).numpy(),
            bounds=[(0, 1)] * new + [(0, None)] * (2 * len(present)),
            options={"presolve": False},
        )
        if not found.success:
            raise TrainingError(f"fsw found no weights for its rows: {found.message}")
        return torch.from_numpy(found.x[:new]).float()

    @torch.no_grad()
    def expected_falls(self, rows: Rows, cell: Tensor, new: int) -> tuple[Tensor, Tensor]:
        """Each cell's mean loss, and by how much each new row would lower it."""
        with on_device(self) as device:
            features = rows.map(lambda x: self.eval().represent(x.to(device)))
            features, logits = features.cpu(), self.logits_from(features).cpu()
        self.train()
        truth = one_hot(rows.y.long(), len(self.seen)) if logits.ndim == 2 else rows.y
        # A row's gradient in the head is the outer product of these two, which is never formed.
        wrong = (probabilities(logits) - truth).view(len(rows), -1)
        inputs = pad(features, (0, 1), value=1.0)
        rows_wrong, rows_inputs = normalize(wrong[:new]), normalize(inputs[:new])
        losses, each, falls = errors(logits, rows.y), [], []
        for inside in (cell == one for one in cell.unique()):
            gradient = inputs[inside].T @ wrong[inside]
            gradient = normalize(gradient.flatten(), dim=0).view_as(gradient)
            each.append(losses[inside].mean())
            falls.append((rows_inputs @ gradient * rows_wrong).sum(1))
        return torch.stack(each).double(), self.step_size * torch.stack(falls).double()
