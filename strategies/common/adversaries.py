"""What the adversarial methods share."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import linear

from lifelong_fair import Batches, Rows, Schema, Step, sum_over_devices

from .few_labels import Penalised
from .memory import KEPT_ROWS, GapMemory
from .pools import PoolsTasks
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


class Adversarial(Penalised, PoolsTasks):
    """Shows its adversary every task that it has met, and tells it which is which.

    Parameters
    ----------
    gap_memory
        The most unlabelled rows kept for the adversary, spread over tasks and groups. With 0 it
        sees only the labelled rows and the current task's, and is not told the task.
    """

    implied_options: ClassVar[dict[str, Any]] = Penalised.implied_options | {"gap_memory": 0}
    gap_memory = KEPT_ROWS

    def __init__(self, gap_memory: NonNegativeInt = KEPT_ROWS, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gap_memory = gap_memory

    def build(self, schema: Schema) -> None:
        super().build(schema)
        if self.gap_memory:
            self.is_calm = True
            self.unlabelled = GapMemory(schema.n_features, schema.n_groups, self.gap_memory)

    def build_adversary(self, hidden: Sequence[nn.Module], width: int) -> None:
        self.adversary: Any = (
            TaskAdversary(nn.Sequential(*hidden), width, self.n_groups)
            if self.gap_memory
            else nn.Sequential(*hidden, nn.Linear(width, self.n_groups))
        )

    def add_task(self, task: int) -> None:
        if isinstance(self.adversary, TaskAdversary):
            self.adversary.heads.grow_to(task + 1)

    def adversaries(self) -> list[nn.Module]:
        return [self.adversary]

    def audits(self, step: Step, count: int) -> list[Batches]:
        if not self.gap_memory:
            return super().audits(step, count)
        self.adversary.heads.follow(self.unlabelled.make_pool_for(step.rows))
        self.unlabelled.add(step.rows, self.eval().logits)
        return [self.unlabelled.batches(count)]

    def guesses(self, seen: Tensor, shown: Sequence[Rows], learns: bool = True) -> Tensor:
        """The adversary's logits for the group. Unless it `learns`, it gets no gradient."""
        if isinstance(self.adversary, TaskAdversary):
            ask = self.adversary if learns else self.adversary.frozen
            return ask(seen, torch.cat([rows.task for rows in shown]))
        guesses: Tensor = self.adversary(seen) if learns else frozen(self.adversary, seen)
        return guesses

    def row_weights(self, shown: Sequence[Rows]) -> Tensor:
        if self.gap_memory:
            return self.unlabelled.row_weights(Rows.concat(shown) if shown[1:] else shown[0])
        return group_weights(shown, self.n_groups)
