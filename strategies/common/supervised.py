"""A classifier that also regresses."""

from typing import Any, Final

from torch import Tensor
from torch.nn.functional import mse_loss

from lifelong_fair import Fit, Report, Schema, Step

from .classifier import Classifier
from .decisions import ANY_CLASSES

ANY_LABEL: Final = (*ANY_CLASSES, "numeric")
LABEL_SCALE = ("label_mean", "label_scale")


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
