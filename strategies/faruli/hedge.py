"""Hedge: multiplicative weights over the layers of an elastic network."""

import math

import torch
from torch import Tensor, nn

DEFAULT_BETA = math.exp(-0.1)


class Hedge(nn.Module):
    """Weights over layers along the last axis of `shape`; any other axis is independent."""

    log_alpha: Tensor

    def __init__(self, *shape: int, beta: float = DEFAULT_BETA) -> None:
        super().__init__()
        self.beta = beta
        self.register_buffer("log_alpha", torch.full(shape, -math.log(shape[-1])))

    @property
    def weights(self) -> Tensor:
        return self.log_alpha.softmax(-1)

    def update(self, losses: Tensor) -> None:
        """Multiply each alpha by beta^loss. Theorem 1 needs the losses in [0, 1]."""
        self.log_alpha = (self.log_alpha + math.log(self.beta) * losses).log_softmax(-1)

    def combine(self, losses: Tensor, floor: float) -> Tensor:
        """The weighted training loss of one batch; the weights then learn from it.

        A share `floor` of the training weight is spread evenly, since deep layers lose early
        and would otherwise never get the gradient to recover.
        """
        weights = (1 - floor) * self.weights + floor / losses.shape[-1]
        # A penalty whose sampling noise is taken off can be negative.
        self.update(-torch.expm1(-losses.detach().clamp(min=0)))
        return (weights * losses).sum()


def regret_bound(best_layer_loss: float, n_layers: int, beta: float) -> float:
    """Theorem 1: the most cumulative loss that Hedge can suffer, given the best layer's."""
    return (best_layer_loss * math.log(1 / beta) + math.log(n_layers)) / (1 - beta)
