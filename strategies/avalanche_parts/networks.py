"""A strategy's layers and loss, in the forms that Avalanche's code asks for."""

from typing import Any

from avalanche.models import BaseModel, MultiTaskModule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lifelong_fair import class_balanced_loss


class Network(BaseModel):  # type: ignore[misc]
    """An encoder under an output layer."""

    _modules: dict[str, Any]

    @property
    def feature_extractor(self) -> Any:
        return self._modules["0"]

    @property
    def classifier(self) -> Any:
        return self._modules["1"]

    def get_features(self, x: Tensor) -> Any:
        return self.feature_extractor(x)


class SingleHead(Network, nn.Sequential):
    """One output layer serves all tasks."""


class MultiHead(Network, MultiTaskModule):  # type: ignore[misc]
    """Each task label has its own part of `heads`."""

    def __init__(self, encoder: nn.Module, heads: nn.Module) -> None:
        super().__init__()
        self.add_module("0", encoder)
        self.add_module("1", heads)

    def adaptation(self, experience: Any) -> None:
        super().adaptation(experience)
        self.classifier.meet(experience.task_label, experience.classes_in_this_experience)

    def forward(self, x: Tensor, task_labels: Tensor | int | None) -> Any:
        if task_labels is None:
            return self.forward_all_tasks(x)
        return self.forward_single_task(x, task_labels)

    def forward_single_task(self, x: Tensor, task_label: Tensor | int) -> Any:
        return self.classifier(self.feature_extractor(x), task_label)


class BalancedLoss:
    """Class-balanced, as every other strategy's is, since the score is a balanced accuracy.

    MIR sets `reduction` to "none", as it would on torch's losses, to rank rows by their own loss.
    """

    reduction = "mean"

    def __call__(self, logits: Tensor, y: Tensor) -> Tensor:
        if self.reduction != "mean":
            return cross_entropy(logits, y, reduction=self.reduction)
        scores = logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits
        return class_balanced_loss(scores, y.float())
