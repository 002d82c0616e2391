"""A linear layer that knows each row's task."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, pad


class TaskHeads(nn.Module):
    """A linear head per task, as a shared one plus the task's own difference from it."""

    own_bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.shared = nn.Linear(inputs, outputs)
        self.own_weight = nn.Parameter(torch.zeros(0, inputs, outputs))
        self.register_buffer("own_bias", torch.zeros(0, outputs))
        self.own_shift = nn.Parameter(torch.zeros(0, outputs))

    def grow_to(self, tasks: int) -> None:
        more = max(0, tasks - len(self.own_weight))
        self.own_weight = nn.Parameter(pad(self.own_weight.detach(), (0, 0, 0, 0, 0, more)))
        self.own_bias = pad(self.own_bias, (0, 0, 0, more))
        self.own_shift = nn.Parameter(pad(self.own_shift.detach(), (0, 0, 0, more)))

    def follow(self, pools: Tensor | None) -> None:
        """Tasks have gone to these `pools`. Each gets their mean head, and the newest task none."""
        if pools is None:
            return
        members = (pools == torch.arange(max([-1, *pools.tolist()]) + 2).unsqueeze(1)).float()
        means = partial(torch.tensordot, normalize(members, p=1), dims=1)
        self.own_weight = nn.Parameter(means(self.own_weight.detach()[: len(pools)]))
        self.own_bias = means(self.own_bias[: len(pools)])
        self.own_shift = nn.Parameter(means(self.own_shift.detach()[: len(pools)]))

    def forward(self, z: Tensor, task: Tensor) -> Tensor:
        # Every task's head at once, and then the row's own: quicker than gathering weights.
        weights = (self.shared.weight.T + self.own_weight).mT.flatten(0, 1)
        biases = self.shared.bias + self.own_bias + self.own_shift
        by_task = linear(z, weights, biases.flatten()).view(-1, biases.shape[1])
        return by_task.index_select(0, task + len(biases) * torch.arange(len(z), device=z.device))
