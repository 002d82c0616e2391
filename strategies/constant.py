"""The floor for fairness without accuracy."""

from torch import Tensor

from lifelong_fair import Fit, Needs, Schema, Step, Strategy

from .common.classifier import ANY_LABEL


class Constant(Strategy):
    """Predicts the first task's commonest label, or its mean if numeric, for everyone."""

    version = 1
    needs = Needs(later_labels="unused", targets=ANY_LABEL, floor=True, weights=("score",))
    score: float | list[float] = 0.0

    def build(self, schema: Schema) -> None:
        self.threshold = 0.5 if schema.target == "binary" else 0.0
        if schema.classes:
            self.score = [0.0] * schema.n_classes

    def learn(self, step: Step, fit: Fit) -> None:
        if step.index:
            return
        if isinstance(self.score, list):
            y = step.completed().rows.labelled().y.long()
            self.score = (y.bincount(minlength=len(self.score)) / len(y)).tolist()
        else:
            self.score = float(step.completed().rows.y.nanmean()) - self.threshold

    def forward(self, x: Tensor) -> Tensor:
        score = x.new_tensor(self.score)
        return score.expand(len(x), *score.shape).clone()
