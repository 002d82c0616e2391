"""The elastic network: stacked layers, each with a head, blended by Hedge."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from .hedge import Hedge


class StackedLinear(nn.Module):
    """Independent linear maps along the first axis, computed as one batched product.

    They start equal, so that networks trained side by side differ only by their data.
    """

    def __init__(self, copies: int, inputs: int, outputs: int) -> None:
        super().__init__()
        start = nn.Linear(inputs, outputs)
        self.weight = nn.Parameter(start.weight.detach().T.repeat(copies, 1, 1))
        self.bias = nn.Parameter(start.bias.detach().repeat(copies, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class ElasticNetwork(nn.Module):
    """`copies` independent classifiers, each `depth` layers deep.

    With several `outputs`, one for each class, logits have a last axis for them.
    """

    def __init__(
        self, inputs: int, width: int, depth: int, beta: float, copies: int = 1, outputs: int = 1
    ) -> None:
        super().__init__()
        sizes = [inputs] + [width] * (depth - 1)
        self.layers = nn.ModuleList(StackedLinear(copies, size, width) for size in sizes)
        self.heads = StackedLinear(copies * depth, width, outputs)
        self.hedge = Hedge(copies, depth, beta=beta)

    def outputs(self, x: Tensor) -> Iterator[Tensor]:
        """From (copies, rows, inputs) to each layer's (copies, rows, width)."""
        for layer in self.layers:
            x = layer(x)
            yield (x := layer_norm(x, x.shape[-1:]).relu_())

    def features(self, x: Tensor) -> Tensor:
        """The `outputs` as (copies, depth, rows, width)."""
        return torch.stack(list(self.outputs(x)), dim=1)

    def layer_logits(self, features: Tensor) -> Tensor:
        """Each layer's own logit, (copies, depth, rows)."""
        logits: Tensor = self.heads(features.flatten(0, 1))
        return logits.view(*features.shape[:-1], logits.shape[-1]).squeeze(3)

    def forward(self, x: Tensor) -> Tensor:
        """The hedge-weighted logit, (copies, rows)."""
        logits, weights = self.layer_logits(self.features(x)), self.hedge.weights
        return (logits * weights.view(*weights.shape, *[1] * (logits.ndim - 2))).sum(1)
