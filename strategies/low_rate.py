"""The floor that exposes a blind spot of ``fair_accuracy``: low rates have small differences."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from lifelong_fair import Fit, Needs, Report, Step

from .source_only import SourceOnly


class LowRate(SourceOnly):
    """Accepts the rows that source_only ranks in the top 5% of their task.

    Parameters
    ----------
    rate
        The share of each task's training rows that its threshold accepts.
    """

    version = 1
    needs = Needs(
        later_labels="unused", task_at_prediction=True, floor=True, weights=("thresholds",)
    )

    def __init__(self, rate: Annotated[float, Field(gt=0, lt=1)] = 0.05, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate
        self.thresholds: dict[int, float] = {}

    def learn(self, step: Step, fit: Fit) -> Report:
        super().learn(step, fit)
        with torch.no_grad():
            scores = step.rows.map(self.eval().logits)
        self.thresholds[step.task] = float(scores.quantile(1 - self.rate))
        return {"threshold": self.thresholds[step.task]}

    def forward(self, x: Tensor, task: Tensor) -> Tensor:  # type: ignore[override]
        # A task that has not arrived yet borrows the first one's threshold.
        first = next(iter(self.thresholds.values()))
        thresholds = [self.thresholds.get(number, first) for number in range(int(task.max()) + 1)]
        return self.logits(x) - x.new_tensor(thresholds)[task]
