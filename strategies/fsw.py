"""Fair sample weighting, by Park, Kim and Whang (arXiv 2410.01324), for equalised odds.

As in their code, the first task is not weighted, and a row of hardly any weight is left out.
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
        alike = (classes == classes.unsqueeze(1)).double()
        class_mean = alike / alike.sum(1, keepdim=True)
        # These weigh classes equally, however many groups each has.
        of_all = class_mean.diag() / len(classes.unique())
        of_new = of_all * torch.isin(classes, rows.y[:new].long())
        apart = torch.eye(len(present)) - class_mean
        gain = self.accuracy_weight * (of_new / of_new.sum()) @ falls
        return closest(apart @ losses, apart @ falls, of_all, gain).float()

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
            gradient = normalize(inputs[inside].T @ wrong[inside], dim=(0, 1))
            each.append(losses[inside].mean())
            falls.append((rows_inputs @ gradient * rows_wrong).sum(1))
        return torch.stack(each).double(), self.step_size * torch.stack(falls).double()


def closest(gaps: Tensor, falls: Tensor, shares: Tensor, gain: Tensor) -> Tensor:
    """The w from 0 to 1 that minimises ``shares @ abs(gaps - falls @ w) - gain @ w``."""
    # What is left of a gap is one amount that is not negative, less another.
    slack, unit = np.eye(len(gaps)), float(falls.abs().max()) or 1.0
    found = linprog(
        np.concatenate([-gain.numpy() / unit, shares.numpy(), shares.numpy()]),
        A_eq=np.hstack([falls.numpy() / unit, slack, -slack]),
        b_eq=gaps.numpy() / unit,
        bounds=[(0, 1)] * len(gain) + [(0, None)] * (2 * len(gaps)),
        options={"presolve": False},
    )
    if not found.success:
        raise TrainingError(f"fsw found no weights for its rows: {found.message}")
    return torch.from_numpy(found.x[: len(gain)])
