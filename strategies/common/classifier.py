"""An encoder under a linear head."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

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

from .small_tasks import SMALL_TASK_ROWS, TrainsByEpochs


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
        rows = step.rows if self.trains_without_labels else step.rows.labelled()
        fit(self, Batches.shuffled(rows, self.batch_size, self.epochs_for(len(rows), step)))
        return None

    def loss(self, batch: Any) -> Tensor:
        return class_balanced_loss(self.logits(batch.x), batch.y)
