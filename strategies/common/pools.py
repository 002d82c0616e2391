"""The rule for long streams: alike tasks are treated as one, which bounds a step's work."""

from collections.abc import Iterable

import torch
from torch import Tensor

from lifelong_fair import Rows, Strategy

MOST_UNPOOLED = 33
"""A stream of no more tasks is never pooled."""
POOLS = 8
_UNITS = 128


class PoolsTasks(Strategy):
    """One whose runs on long streams differ from those that it made before it pooled."""

    def revisions(self, n_tasks: int) -> Iterable[str]:
        return ["alike tasks are pooled"] * (n_tasks > MOST_UNPOOLED)


def alike_tasks(rows: Rows, n_groups: int, most: int) -> Tensor:
    """By task number, one of `most` pools or fewer, and -1 for a task without rows.

    It is Ward's method on each task's mean of random ReLU units of x, taken apart by group, which
    differs when the tasks' features, or their groups' shares or features, do.
    """
    tasks, task, counts = rows.task.unique(return_inverse=True, return_counts=True)
    directions = torch.randn(rows[:1].x.shape[1], _UNITS)
    units = rows.map(lambda x: (x @ directions).relu_())
    sums = torch.zeros(len(tasks) * n_groups, _UNITS).index_add_(
        0, task * n_groups + rows.group, units
    )
    pools = torch.full((int(tasks[-1]) + 1,), -1)
    pools[tasks] = _ward(sums.view(len(tasks), -1), counts.float(), most)
    return pools


def _ward(sums: Tensor, counts: Tensor, most: int) -> Tensor:
    """Joins the two whose joining adds least to the squared distances, until `most` are left."""
    pool, is_left = torch.arange(len(sums)), torch.ones(len(sums), dtype=torch.bool)

    def costs_of(one: int) -> Tensor:
        apart = (sums / counts.unsqueeze(1) - sums[one] / counts[one]).square().sum(1)
        costs = (apart / (1 / counts + 1 / counts[one])).where(is_left, torch.inf)
        costs[one] = torch.inf
        return costs

    costs = torch.stack([costs_of(one) for one in range(len(sums))])
    for _ in range(len(sums) - most):
        gone, stays = sorted(divmod(int(costs.argmin()), len(sums)))
        sums[stays] += sums[gone]
        counts[stays] += counts[gone]
        pool[pool == gone], is_left[gone] = stays, False
        costs[gone] = costs[:, gone] = torch.inf
        costs[stays] = costs[:, stays] = costs_of(stays)
    # In the order of their last members.
    numbers: Tensor = pool.unique(return_inverse=True)[1]
    return numbers
