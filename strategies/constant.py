"""The floor for fairness without accuracy."""

from torch import Tensor

from lifelong_fair import Fit, Needs, Schema, Step, Strategy


class Constant(Strategy):
    """Predicts the first task's commoner label, or its mean if numeric, for everyone."""

    version = 1
    needs = Needs(
        later_labels="unused", targets=("binary", "numeric"), floor=True, weights=("score",)
    )
    score = 0.0

    def build(self, schema: Schema) -> None:
        self.threshold = 0.5 if schema.target == "binary" else 0.0

    def learn(self, step: Step, fit: Fit) -> None:
        if step.index == 0:
            self.score = float(step.rows.y.nanmean()) - self.threshold

    def forward(self, x: Tensor) -> Tensor:
        return x.new_full((len(x),), self.score)
