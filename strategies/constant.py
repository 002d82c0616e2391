"""The floor for fairness without accuracy."""

import torch
from torch import Tensor

from lifelong_fair import Fit, Needs, Step, Strategy


class Constant(Strategy):
    """Predicts the first task's commoner label for everyone."""

    needs = Needs(later_labels="unused")
    score = 0.0

    def learn(self, step: Step, fit: Fit) -> None:
        if step.index == 0:
            self.score = float(step.rows.y.nanmean()) - 0.5

    def forward(self, x: Tensor) -> Tensor:
        return torch.full((len(x),), self.score)
