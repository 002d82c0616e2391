"""The base of methods that keep labelled rows, and go on training when labels stop."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from lifelong_fair import (
    Batches,
    Encoder,
    Fit,
    Report,
    Rows,
    Schema,
    Step,
    class_balanced_loss,
    mlp,
)

from .classifier import Classifier
from .memory import Memory
from .terms import log_terms

ADVERSARY_SPEEDUP, CALM_SPEEDUP = 10, 3


def cosine_adam(
    module: LightningModule,
    learning_rate: float,
    adversaries: Iterable[nn.Module] = (),
    weight_decay: float = 0.0,
    adversary_decay: float = 0.0,
    calm: bool = False,
) -> OptimizerLRScheduler:
    """AdamW on a cosine schedule over one fit. Adversaries learn faster, or they never keep up.

    If `calm`, there is no momentum, which carries a gap past 0 and back, and less of a speed-up.
    """
    momentum, speedup = (0.0, CALM_SPEEDUP) if calm else (0.9, ADVERSARY_SPEEDUP)
    fast = [parameter for adversary in adversaries for parameter in adversary.parameters()]
    rest = [parameter for parameter in module.parameters() if all(parameter is not f for f in fast)]
    groups: list[dict[str, Any]] = [
        {"params": rest},
        {"params": fast, "lr": speedup * learning_rate, "weight_decay": adversary_decay},
    ]
    optimizer = torch.optim.AdamW(
        groups, learning_rate, (momentum, 0.999), weight_decay=weight_decay, fused=True
    )
    steps = int(module.trainer.estimated_stepping_batches)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class Rehearsing(Classifier):
    """At each step, trains on batches of (labelled rows, *rows that its penalty looks at).

    Parameters
    ----------
    encoder
        Maps features to the representation. The default is one hidden layer of 64 units, which
        on pixels follows convolutions.
    memory
        The most labelled rows kept.
    first_batches
        Batches for the first task.
    batches
        Batches for each later task.
    learning_rate
        Adam's step size at the start of each task's cosine schedule.
    """

    version = 1
    adversary_decay, is_calm = 0.0, False
    # It counts in batches, so small_task_rows is no option of its.
    implied_options: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        encoder: Encoder = mlp,
        memory: Annotated[int, Field(ge=2)] = 8000,
        first_batches: PositiveInt = 300,
        batches: PositiveInt = 100,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 3e-3,
    ) -> None:
        super().__init__(encoder, batch_size=batch_size, learning_rate=learning_rate)
        self.memory, self.first_batches, self.batches = memory, first_batches, batches

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.n_groups = schema.n_groups
        self.labelled = Memory(schema.n_features, self.memory)

    def learn(self, step: Step, fit: Fit) -> Report | None:
        self.labelled.make_way_for(step)
        new = self.labels_for(step)
        rows = Rows.concat([self.labelled.rows, new])
        count = self.batches if step.index else self.first_batches
        labelled = Batches.balanced(rows, rows.y, self.batch_size, count)
        fit(self, Batches.zip(labelled, *self.audits(step, count)))
        self.labelled.add(new)
        return None

    def labels_for(self, step: Step) -> Rows:
        """The step's rows that join the labelled ones."""
        return step.rows.labelled()

    def audits(self, step: Step, count: int) -> list[Batches]:
        """What the penalty looks at: the task's rows and the kept ones, with groups balanced."""
        sides = [step.rows, self.labelled.rows] if step.index else [step.rows]
        size = self.batch_size // len(sides)
        return [Batches.balanced(rows, rows.group, size, count) for rows in sides]

    def label_loss(self, batch: Sequence[Rows]) -> Tensor:
        loss = class_balanced_loss(self.logits(batch[0].x), batch[0].y)
        log_terms(label_loss=loss)
        return loss

    def loss(self, batch: Any) -> Tensor:
        return self.label_loss(batch)

    def adversaries(self) -> list[nn.Module]:
        return []

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(
            self, self.learning_rate, self.adversaries(), 0.0, self.adversary_decay, self.is_calm
        )
