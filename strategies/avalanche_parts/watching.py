"""Two checks on a method that the adapter knows nothing about."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from avalanche.models.utils import avalanche_forward
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.plugins.clock import Clock
from avalanche.training.templates.base_sgd import PeriodicEval
from torch import Tensor

from lifelong_fair import StrategyError

from .networks import BalancedLoss, Network


def is_naive(learner: Any) -> bool:
    usual = Clock, EvaluationPlugin, PeriodicEval
    return type(learner) is Naive and all(isinstance(one, usual) for one in learner.plugins)


class NaiveTwin:
    """As the first plugin, it fine-tunes a copy on the same batches until the weights differ.

    A method that acts does so within a batch or two, so this costs it next to nothing.
    """

    def __init__(self, learner: Any, agrees: bool) -> None:
        self._model, self.agrees = learner.model, agrees and isinstance(learner.model, Network)

    def before_training_exp(self, learner: Any, **_: Any) -> None:
        self.agrees &= len(learner.adapted_dataset) == len(learner.experience.rows)
        if self.agrees:
            self._loader = learner.dataloader
            self._twin, self._optimizer = deepcopy((learner.model, learner.optimizer))

    def before_training_iteration(self, learner: Any, **_: Any) -> None:
        if self._still_agrees(learner):
            # The learner then draws the same dropout.
            with torch.random.fork_rng(devices=[]):
                logits = avalanche_forward(self._twin, learner.mb_x, learner.mb_task_id)
            self._optimizer.zero_grad()
            BalancedLoss()(logits, learner.mb_y).backward()
            self._optimizer.step()

    def after_training(self, learner: Any, **_: Any) -> None:
        self._still_agrees(learner)

    def _still_agrees(self, learner: Any) -> bool:
        self.agrees = (
            self.agrees
            and learner.model is self._model
            and learner.dataloader is self._loader
            and all(map(torch.equal, self._twin.parameters(), learner.model.parameters()))
        )
        return self.agrees


class SamePredictions:
    """As the last plugin, it refuses a method whose own outputs are not those that get scored."""

    def __init__(self, logits: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._logits = logits

    def after_eval_iteration(self, learner: Any, **_: Any) -> None:
        classes = learner.experience.classes_seen_so_far
        ours = self._logits(learner.mbatch[0], learner.mbatch[-1])[:, classes]
        theirs = learner.mb_output[:, classes]
        if (ours - theirs).abs().max() > 1e-3 * (1 + ours.abs().max()):
            raise StrategyError(
                f"Avalanche's {type(learner).__name__} does not predict with the model that it was "
                "given, so the scores would not be its own. Override logits(x, task) to give them."
            )
