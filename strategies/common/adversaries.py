"""What the adversarial methods share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import linear

from lifelong_fair import Rows, sum_over_devices

from .task_heads import TaskHeads


def group_weights(sides: Sequence[Rows], n_groups: int) -> Tensor:
    """Row weights for the mean over `sides` of the mean over groups. One group alone weighs 0."""
    cell = torch.cat([rows.group + at * n_groups for at, rows in enumerate(sides)])
    # Not bincount, which makes a GPU wait to learn the largest value.
    counts = cell.new_zeros(len(sides) * n_groups).index_add_(0, cell, torch.ones_like(cell))
    counts = sum_over_devices(counts).view(-1, n_groups)
    present = counts.count_nonzero(1).unsqueeze(1)
    return ((present > 1) / (counts * present * len(sides))).take(cell)


def frozen(network: nn.Sequential, x: Tensor) -> Tensor:
    """Its output, with a gradient for `x` and none for its linear layers."""
    for layer in network:
        if isinstance(layer, nn.Sequential):
            x = frozen(layer, x)
        elif isinstance(layer, nn.Linear):
            x = linear(x, layer.weight.detach(), layer.bias.detach())
        else:
            x = layer(x)
    return x


class TaskAdversary(nn.Module):
    """A hidden layer under a head per task, so that gaps of opposite sign do not cancel."""

    def __init__(self, hidden: nn.Module, width: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.heads = hidden, TaskHeads(width, outputs)

    def forward(self, z: Tensor, task: Tensor) -> Tensor:
        guesses: Tensor = self.heads(self.hidden(z), task)
        return guesses

    def frozen(self, z: Tensor, task: Tensor) -> Tensor:
        """Its output, with a gradient for `z` alone."""
        fixed = {name: parameter.detach() for name, parameter in self.named_parameters()}
        guesses: Tensor = functional_call(self, fixed, (z, task))
        return guesses
