"""LAFTR (Madras et al. 2018) and ALFR (Edwards and Storkey 2016): one game, two losses."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, mse_loss, one_hot

from lifelong_fair import Rows, Schema, mlp

from .common import Rehearsing
from .common.groups import mean_over_groups

HIDDEN_WIDTH = 32


class Alfr(Rehearsing):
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
    adversary_decay
        Weight decay that keeps the adversary soft: a saturated one gives the encoder no gradient.
    """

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
        width = self.width
        self.bottleneck = nn.Linear(self.head.in_features, width)
        self.head = nn.Linear(width, 1)
        self.adversary = nn.Sequential(
            mlp(width, HIDDEN_WIDTH), nn.Linear(HIDDEN_WIDTH, schema.n_groups)
        )
        self.decoder = nn.Linear(width + schema.n_groups, schema.n_features)

    def adversaries(self) -> list[nn.Module]:
        return [self.adversary]

    def represent(self, x: Tensor, **_: Tensor) -> Tensor:
        # Unbounded, the encoder could beat the adversary just by growing.
        return torch.tanh(self.bottleneck(self.encoder(x)))

    def logits(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.represent(x))
        return logits.squeeze(1)

    @staticmethod
    def adversary_loss(guesses: Tensor, group: Tensor) -> Tensor:
        return mean_over_groups(
            cross_entropy(guesses, group, reduction="none"), group, guesses.shape[1]
        )

    def training_step(self, batch: Sequence[Rows], batch_index: int) -> Tensor:
        """The players alternate. The one that rests gets no gradient, so Adam skips it."""
        encoders_turn = (batch_index + 1) % (self.adversary_batches + 1) == 0
        weights = {
            name: parameter.detach() if encoders_turn else parameter
            for name, parameter in self.adversary.named_parameters()
        }
        with torch.set_grad_enabled(encoders_turn):
            encoded = [(self.represent(rows.x), rows) for rows in batch[1:]]
        exposure = torch.stack(
            [
                self.adversary_loss(functional_call(self.adversary, weights, z), rows.group)
                for z, rows in encoded
            ]
        ).mean()
        if not encoders_turn:
            return exposure
        loss = self.label_loss(batch) - self.fairness_weight * exposure
        if self.reconstruction_weight:
            z, rows = encoded[0]
            rebuilt = self.decoder(torch.cat([z, one_hot(rows.group, self.n_groups)], dim=1))
            loss = loss + self.reconstruction_weight * mse_loss(rebuilt, rows.x)
        return loss


class Laftr(Alfr):
    """An encoder hides the group from an adversary whose loss bounds the parity gap."""

    search_space = {"fairness_weight": (1.0, 3.0, 10.0, 30.0)}

    def __init__(self, fairness_weight: NonNegativeFloat = 10.0, **kwargs: Any) -> None:
        super().__init__(fairness_weight, **kwargs)

    @staticmethod
    def adversary_loss(guesses: Tensor, group: Tensor) -> Tensor:
        """For two groups: the mean of h over the first, plus the mean of 1 - h over the second."""
        missed = 1 - guesses.softmax(1).gather(1, group.unsqueeze(1)).squeeze(1)
        return 2 * mean_over_groups(missed, group, guesses.shape[1])
