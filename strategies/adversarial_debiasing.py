"""Zhang, Lemoine and Mitchell (2018), Mitigating Unwanted Biases with Adversarial Learning."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from lifelong_fair import Needs, Rows, Schema, sum_over_devices

from .common.adversaries import Adversarial
from .common.decisions import ANY_CLASSES, probabilities, straight_through
from .common.training import log_terms

ADVERSARY_WIDTH = 16


def debiased_gradient(predictor: Tensor, adversary: Tensor, weight: float) -> Tensor:
    """The predictor's gradient without its part along the adversary's, minus `weight` of that."""
    unit = adversary / (adversary.norm() + torch.finfo(adversary.dtype).tiny)
    direction: Tensor = predictor - (unit * predictor).sum() * unit - weight * adversary
    return direction


class AdversarialDebiasing(Adversarial):
    """An adversary reads the group from the predicted probability; the predictor never helps it.

    Parameters
    ----------
    fairness_weight
        How hard the predictor steps against the adversary.
    adversary_decay
        Weight decay of the adversary.
    """

    version = 2
    needs = Needs(targets=ANY_CLASSES)
    search_space = {"fairness_weight": (0.3, 1.0, 3.0, 15.0)}

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 3.0,
        adversary_decay: NonNegativeFloat = 1.0,
        batches: PositiveInt = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(batches=batches, **kwargs)
        self.fairness_weight, self.adversary_decay = fairness_weight, adversary_decay

    def build(self, schema: Schema) -> None:
        super().build(schema)
        hidden = nn.Linear(schema.n_scores, ADVERSARY_WIDTH), nn.Tanh()
        self.build_adversary(hidden, ADVERSARY_WIDTH)

    def _adversary_loss(self, shown: Sequence[Rows]) -> Tensor:
        logits = self.head(self.encoder(torch.cat([rows.x for rows in shown])))
        width = logits.shape[1]
        read = straight_through if self.gap_memory else probabilities
        # Less their mean, and doubled.
        seen = 2 * (read(logits.squeeze(1)).view(-1, width) - 1 / max(2, width))
        guesses = self.guesses(seen, shown)
        errors = cross_entropy(guesses, torch.cat([r.group for r in shown]), reduction="none")
        return sum_over_devices(errors @ self.row_weights(shown))

    def loss(self, batch: Sequence[Rows]) -> Tensor:
        """A stand-in whose gradient is the method's step, so Lightning and DDP need no changes."""
        label_loss, adversary_loss = self.label_loss(batch), self._adversary_loss(batch[1:])
        log_terms(adversary_loss=adversary_loss)
        own = [p for m in (self.encoder, self.head) for p in m.parameters() if p.requires_grad]
        theirs = list(self.adversary.parameters())
        for_label = _gradients(label_loss, own)
        for_adversary = _gradients(adversary_loss, own + theirs)
        steps = [
            debiased_gradient(*pair, self.fairness_weight)
            for pair in zip(for_label, for_adversary, strict=False)
        ]
        direction = torch.cat([one.flatten() for one in steps + for_adversary[len(own) :]])
        return (parameters_to_vector(own + theirs) * direction).sum()

    def training_step(self, batch: Sequence[Rows], batch_index: int) -> Tensor:
        """The stand-in's value means nothing, so it is not logged."""
        return self.loss(batch)


def _gradients(loss: Tensor, parameters: list[nn.Parameter]) -> list[Tensor]:
    """Averaged over devices before they are projected, as the projection is not linear."""
    local = torch.autograd.grad(loss, parameters, materialize_grads=True)
    one = loss.new_ones(())
    if (devices := sum_over_devices(one)) is one:
        return list(local)
    return [sum_over_devices(gradient) / devices for gradient in local]
