"""The plain bases: an encoder under a linear head, trained for a number of epochs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Final

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lifelong_fair import (
    Batches,
    Encoder,
    Fit,
    Report,
    Schema,
    Step,
    build_encoder,
    class_balanced_loss,
    mlp,
)

from .decisions import ANY_CLASSES
from .new_classes import NotesClasses

ANY_LABEL: Final = (*ANY_CLASSES, "numeric")
LABEL_SCALE = ("label_mean", "label_scale")
# Counted in epochs, training would be a handful of batches on a smaller table.
SMALL_TASK_ROWS = 2000


class TrainsByEpochs(NotesClasses):
    """Gives a small first step as many batches as one of `small_task_rows` rows would get.

    Parameters
    ----------
    small_task_rows
        A first task with fewer labelled training rows is trained as long as one with this many.
    """

    implied_options: ClassVar[dict[str, Any]] = {"small_task_rows": 0}
    small_task_rows = SMALL_TASK_ROWS

    def idle_options(self, first_labels: int) -> Iterable[str]:
        return ["small_task_rows"] * (first_labels >= self.small_task_rows)

    def counted_rows(self, rows: int, is_first: bool) -> int:
        """Later steps start from a trained model, which a few rows should not pull far."""
        if self.has_new_class:
            return max(rows, SMALL_TASK_ROWS)
        return max(rows, self.small_task_rows) if is_first else rows

    def batches_for(self, rows: int, is_first: bool) -> int:
        """For batches that are drawn with replacement."""
        return math.ceil(self.epochs * self.counted_rows(rows, is_first) / self.batch_size)

    def epochs_for(self, rows: int, step: Step) -> int:
        counted = self.counted_rows(rows, not step.index)
        own, wanted = math.ceil(rows / self.batch_size), math.ceil(counted / self.batch_size)
        return math.ceil(self.epochs * wanted / max(1, own))


class Classifier(TrainsByEpochs):
    """Minimises class-balanced cross-entropy on each step's labelled rows.

    Parameters
    ----------
    encoder
        Maps features to the representation. The default is one hidden layer of 64 units, which
        on pixels follows convolutions.
    epochs
        Passes over a labelled task.
    batch_size
        Rows per batch.
    learning_rate
        Adam's step size.
    """

    version = 1
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"epochs": (5, 10, 20, 40)}

    def __init__(
        self,
        encoder: Encoder = mlp,
        epochs: PositiveInt = 20,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 1e-3,
        small_task_rows: NonNegativeInt = SMALL_TASK_ROWS,
    ) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.small_task_rows = small_task_rows

    def build(self, schema: Schema) -> None:
        self.encoder, width = build_encoder(self.encoder, schema)
        self.head = nn.Linear(width, schema.n_scores)

    def represent(self, x: Tensor, **_: Tensor) -> Tensor:
        features: Tensor = self.encoder(x)
        return features

    def logits(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(x))
        return logits.squeeze(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits(x)

    def learn(self, step: Step, fit: Fit) -> Report | None:
        self.note_classes(step)
        rows = step.rows if self.trains_without_labels else step.completed().rows.labelled()
        fit(self, Batches.shuffled(rows, self.batch_size, self.epochs_for(len(rows), step)))
        return None

    def loss(self, batch: Any) -> Tensor:
        return class_balanced_loss(self.logits(batch.x), batch.y)


class Supervised(Classifier):
    """On a numeric label, minimises the squared error in units of the first step's spread."""

    version = 1

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.numeric = schema.target == "numeric"
        self.label_mean, self.label_scale = 0.0, 1.0

    def learn(self, step: Step, fit: Fit) -> Report | None:
        self.fit_label_scale(step)
        return super().learn(step, fit)

    def note_classes(self, step: Step) -> None:
        if not self.numeric:
            super().note_classes(step)

    def fit_label_scale(self, step: Step) -> None:
        if self.numeric and step.index == 0:
            y = step.rows.labelled().y
            self.label_mean, self.label_scale = float(y.mean()), float(y.std())

    def squared_error(self, outputs: Tensor, y: Tensor) -> Tensor:
        return mse_loss(outputs, (y - self.label_mean) / self.label_scale)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits(x) * self.label_scale + self.label_mean

    def loss(self, batch: Any) -> Tensor:
        if self.numeric:
            return self.squared_error(self.logits(batch.x), batch.y)
        return super().loss(batch)
