"""LAFTR (Madras et al. 2018) and ALFR (Edwards and Storkey 2016): one game, two losses."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, mse_loss, one_hot

from lifelong_fair import Needs, Rows, Schema, class_balanced_loss, mlp, sum_over_devices

from .common.adversaries import Adversarial, TaskAdversary
from .common.decisions import ANY_CLASSES, straight_through
from .common.training import log_terms

HIDDEN_WIDTH = 32


class Alfr(Adversarial):
    """An encoder hides the group from an adversary that is trained by cross-entropy.

    Parameters
    ----------
    fairness_weight
        Weight of the adversary's loss.
    reconstruction_weight
        Weight of a decoder that rebuilds the features from the representation and the group.
    adversary_batches
        Batches for the adversary before each one for the encoder.
    width
        Size of the representation. In a wide one the encoder dodges the adversary, hiding nothing.
        Each class after the second adds a unit.
    adversary_decay
        Weight decay that keeps the adversary soft: a saturated one gives the encoder no gradient.
    """

    version = 2
    needs = Needs(targets=ANY_CLASSES)
    search_space = {"fairness_weight": (3.0, 10.0, 30.0, 100.0)}

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 30.0,
        reconstruction_weight: NonNegativeFloat = 0.0,
        adversary_batches: PositiveInt = 1,
        width: PositiveInt = 8,
        adversary_decay: NonNegativeFloat = 3.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.fairness_weight, self.reconstruction_weight = fairness_weight, reconstruction_weight
        self.adversary_batches, self.width = adversary_batches, width
        self.adversary_decay = adversary_decay

    def build(self, schema: Schema) -> None:
        super().build(schema)
        width = self.width + schema.n_classes - 2
        self.bottleneck = nn.Linear(self.head.in_features, width)
        self.head = nn.Linear(width, schema.n_scores)
        self.build_adversary(
            [mlp(width + schema.n_scores * bool(self.gap_memory), HIDDEN_WIDTH)], HIDDEN_WIDTH
        )
        self.decoder = nn.Linear(width + schema.n_groups, schema.n_features)

    def represent(self, x: Tensor, **_: Tensor) -> Tensor:
        # Unbounded, the encoder could beat the adversary just by growing.
        return torch.tanh(self.bottleneck(self.encoder(x)))

    def logits(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.represent(x))
        return logits.squeeze(1)

    @staticmethod
    def adversary_errors(guesses: Tensor, group: Tensor) -> Tensor:
        return cross_entropy(guesses, group, reduction="none")

    def _adversary_loss(self, guesses: Tensor, shown: Sequence[Rows]) -> Tensor:
        errors = self.adversary_errors(guesses, torch.cat([rows.group for rows in shown]))
        return sum_over_devices(errors @ self.row_weights(shown))

    def _with_decision(self, z: Tensor) -> Tensor:
        """The representation, and the decision that the head draws from it, if there is a memory.

        That tells the adversary nothing more. It spares it finding the one direction that matters.
        """
        if not isinstance(self.adversary, TaskAdversary):
            return z
        logits = linear(z, self.head.weight.detach(), self.head.bias.detach())
        return torch.cat([z, 4 * straight_through(logits.squeeze(1)).view_as(logits) - 2], dim=1)

    def is_adversarys_turn(self, batch_index: int) -> bool:
        return bool((batch_index + 1) % (self.adversary_batches + 1))

    def training_step(self, batch: Sequence[Rows], batch_index: int) -> Tensor:
        """The players alternate. The one that rests gets no gradient, so Adam skips it."""
        labelled, *shown = batch
        if self.is_adversarys_turn(batch_index):
            with torch.no_grad():
                z = self.represent(torch.cat([rows.x for rows in shown]))
            return self._adversary_loss(self.guesses(self._with_decision(z), shown), shown)
        z = self.represent(torch.cat([rows.x for rows in batch]))
        for_label, z = z.split_with_sizes([len(labelled), len(z) - len(labelled)])
        loss = class_balanced_loss(self.head(for_label).squeeze(1), labelled.y)
        adversary_loss = self._adversary_loss(
            self.guesses(self._with_decision(z), shown, learns=False), shown
        )
        log_terms(label_loss=loss, adversary_loss=adversary_loss)
        loss = loss - self.fairness_weight * adversary_loss
        if self.reconstruction_weight:
            rows = shown[0]
            code = torch.cat([z[: len(rows)], one_hot(rows.group, self.n_groups)], dim=1)
            error = mse_loss(self.decoder(code), rows.x)
            log_terms(reconstruction_error=error)
            loss = loss + self.reconstruction_weight * error
        return loss


class Laftr(Alfr):
    """An encoder hides the group from an adversary whose loss bounds the parity gap."""

    version = 2
    search_space = {"fairness_weight": (0.3, 1.0, 3.0, 10.0)}

    def __init__(self, fairness_weight: NonNegativeFloat = 3.0, **kwargs: Any) -> None:
        super().__init__(fairness_weight, **kwargs)

    @staticmethod
    def adversary_errors(guesses: Tensor, group: Tensor) -> Tensor:
        """Over two groups: the mean of h in the first, plus the mean of 1 - h in the second."""
        return 2 - 2 * guesses.softmax(1).gather(1, group.unsqueeze(1)).squeeze(1)
