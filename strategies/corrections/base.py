"""What the corrections share: a scorer, its threshold in each task, and the gap to aim for."""

from functools import partial
from typing import Annotated, Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import logit
from torch import Tensor, nn
from torch.func import functional_call

from lifelong_fair import Batches, Encoder, Fit, Needs, Report, Rows, Schema, Step, mlp

from ..common import Classifier, cosine_adam
from ..common.small_tasks import SMALL_TASK_ROWS
from .closing import expected_gain

Share = Annotated[float, Field(ge=0, le=1)]
_IMPLAUSIBLE_RATE = 1e-4


def snapshot(module: nn.Module) -> dict[str, Tensor]:
    return {name: value.detach().clone() for name, value in module.state_dict().items()}


class Corrected(Classifier):
    """Keeps no rows. A task's rule is frozen once learned, with the scorer it was fitted to.

    Parameters
    ----------
    fairness_weight
        The share of each task's gap to close; 0 leaves the scorer as it is.
    tolerance
        The gap that may remain, counting the sampling error of the correction itself.
    adaptation
        How far the threshold follows a task's estimated positive rate; 0 keeps the scorer's.
    batches
        The most batches for the scorer on a labelled task.
    epochs
        The most passes over a labelled task.
    learning_rate
        Adam's step size at the start of a cosine schedule.
    weight_decay
        AdamW's weight decay.
    """

    version = 1
    needs = Needs(task_at_prediction=True, weights=("scorers", "rules"))
    search_space = {"fairness_weight": (0.7, 0.8, 0.9, 1.0)}

    def __init__(
        self,
        fairness_weight: Share = 1.0,
        tolerance: Share = 0.03,
        adaptation: Share = 1.0,
        encoder: Encoder = mlp,
        batches: PositiveInt = 500,
        epochs: PositiveInt = 40,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 3e-3,
        weight_decay: NonNegativeFloat = 0.1,
        small_task_rows: NonNegativeInt = SMALL_TASK_ROWS,
    ) -> None:
        super().__init__(encoder, epochs, batch_size, learning_rate, small_task_rows)
        self.fairness_weight, self.tolerance, self.adaptation = (
            fairness_weight,
            tolerance,
            adaptation,
        )
        self.batches, self.weight_decay = batches, weight_decay

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.n_groups = schema.n_groups
        self.scorers: list[dict[str, Any]] = []
        self.rules: dict[int, dict[str, Any]] = {}

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, weight_decay=self.weight_decay)

    def batch_count(self, rows: Rows) -> int:
        return min(self.batches, self.batches_for(len(rows), is_first=not self.rules))

    def learn(self, step: Step, fit: Fit) -> Report:
        labelled = step.rows.labelled()
        if len(labelled.y.unique()) == 2:
            count = self.batch_count(labelled)
            fit(self, Batches.balanced(labelled, labelled.y, self.batch_size, count))
            weights = {"encoder": snapshot(self.encoder), "head": snapshot(self.head)}
            self.scorers.append(weights | {"base_rate": float(labelled.y.mean())})
        rule: dict[str, Any] = {"scorer": len(self.scorers) - 1, "offset": 0.0}
        with torch.no_grad():
            logits = step.rows.map(partial(self.eval()._log_odds, rule=rule))
        if not _IMPLAUSIBLE_RATE < logits.sigmoid().mean() < 1 - _IMPLAUSIBLE_RATE:
            # The scorer is extrapolating. Keep its ranking, at the level of the labelled task.
            rule["offset"] = float(logit(self.scorers[-1]["base_rate"]) - logits.median())
        probability = (logits + rule["offset"]).sigmoid()
        rule["threshold"] = self._threshold(probability, step)
        gain = expected_gain(probability, rule["threshold"])
        rule |= self.fit_correction(step.rows, gain, fit)
        self.rules[step.task] = rule
        return {"threshold": rule["threshold"]}

    def _threshold(self, probability: Tensor, step: Step) -> float:
        """Balanced accuracy is highest when the threshold is the task's own positive rate."""
        known = self.scorers[-1]["base_rate"]
        estimated = float(probability.mean())
        return float(known if step.labelled else known + self.adaptation * (estimated - known))

    def _log_odds(self, x: Tensor, rule: dict[str, Any]) -> Tensor:
        """Of y = 1 given x: the class-balanced logit, with the labelled task's prior put back."""
        scorer = self.scorers[rule["scorer"]]
        features = functional_call(self.encoder, scorer["encoder"], x)
        logits: Tensor = functional_call(self.head, scorer["head"], features).squeeze(1)
        return logits + float(logit(scorer["base_rate"]) + rule["offset"])

    def forward(self, x: Tensor, task: Tensor, **declared: Tensor) -> Tensor:  # type: ignore[override]
        scores = x.new_zeros(len(x))
        for number in task.unique().tolist():
            # A task that has not arrived yet borrows the first one's rule.
            rule, mine = self.rules.get(number, next(iter(self.rules.values()))), task == number
            gain = expected_gain(self._log_odds(x[mine], rule).sigmoid(), rule["threshold"])
            seen = {name: values[mine] for name, values in declared.items()}
            scores[mine] = gain - self.correction(rule, x[mine], **seen)
        return scores

    def represent(self, x: Tensor, **_: Tensor) -> Any:
        """None: the decisions are corrected, and the scorer's features are not."""
        return None

    def fit_correction(self, rows: Rows, gain: Tensor, fit: Fit) -> dict[str, Any]:
        """What `correction` needs to even out this task's rates."""
        raise NotImplementedError

    def correction(self, rule: dict[str, Any], *inputs: Any, **declared: Any) -> Tensor:
        """What to take off each row's gain."""
        raise NotImplementedError
