"""The floor for accuracy without fairness."""

from typing import Any

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from lifelong_fair import (
    Encoder,
    Needs,
    Rows,
    Schema,
    Strategy,
    build_encoder,
    class_balanced_loss,
    mlp,
)


class SourceOnly(Strategy):
    """Learns the first task with no regard for fairness, and ignores the rest.

    Parameters
    ----------
    encoder
        Maps features to the representation. The default is one hidden layer of 64 units.
    epochs
        Passes over the first task.
    batch_size
        Rows per batch.
    learning_rate
        Adam's step size.
    """

    needs = Needs(later_labels="unused")
    search_space = {"epochs": (5, 10, 20, 40)}

    def __init__(
        self,
        encoder: Encoder = mlp,
        epochs: PositiveInt = 20,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 1e-3,
    ) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate

    def build(self, schema: Schema) -> None:
        self.encoder, width = build_encoder(self.encoder, schema.n_features)
        self.head = nn.Linear(width, 1)

    def represent(self, x: Tensor, **_: Tensor) -> Tensor:
        features: Tensor = self.encoder(x)
        return features

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(x))
        return logits.squeeze(1)

    def loss(self, batch: Rows) -> Tensor:
        return class_balanced_loss(SourceOnly.forward(self, batch.x), batch.y)
