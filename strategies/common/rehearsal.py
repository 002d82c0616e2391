"""The base of methods that keep labelled rows, and go on training when labels stop."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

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
from .memory import KEPT_ROWS, Memory, shed_rows
from .training import cosine_adam, log_terms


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
        memory: Annotated[int, Field(ge=2)] = KEPT_ROWS,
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
        step = step.completed()
        self.note_classes(step)
        self.labelled.make_way_for(step)
        new = self.labels_for(step)
        rows = Rows.concat([self.labelled.rows, new])
        count = self.batches if step.index and not self.has_new_class else self.first_batches
        self.study(rows, step, fit)
        fit(self, Batches.zip(self.lessons(rows, step, count), *self.audits(step, count)))
        self.labelled.add(new)
        return None

    def make_room(self, excess: int) -> None:
        shed_rows(self, excess, self.logits)

    def labels_for(self, step: Step) -> Rows:
        """The step's rows that join the labelled ones."""
        return step.rows.labelled()

    def study(self, known: Rows, step: Step, fit: Fit) -> None:
        """Any work on the rows with a `known` label, before the step's own fit."""

    def lessons(self, known: Rows, step: Step, count: int) -> Batches:
        """What the label loss looks at."""
        return Batches.balanced(known, known.y, self.batch_size, count)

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
