"""A bounded store of rows."""

import torch
from torch import Tensor, nn

from lifelong_fair import Rows, Step


def spread(candidates: Tensor, cell: Tensor, room: int) -> Tensor:
    """Up to `room` of the positions `candidates`, taken at random from each cell in turn."""
    shuffled = candidates[torch.randperm(len(candidates))]
    return shuffled[turns(cell[shuffled]).argsort(stable=True)[:room]]


def turns(cell: Tensor) -> Tensor:
    """How many of its own cell come before each."""
    cells, order = cell.sort(stable=True)
    turn = torch.empty_like(order)
    turn[order] = torch.arange(len(order)) - torch.searchsorted(cells, cells)
    return turn


def task_group_cells(rows: Rows) -> Tensor:
    """One number for each pair of task and group."""
    return rows.task * (int(rows.group.max()) + 1) + rows.group


def outlasting(kept: Rows, step: Step) -> Tensor:
    """Marks the kept rows that stay: a task that comes again brings its rows afresh.

    If it is the only one they all stay, since a later step may count on having some.
    """
    others = kept.task != step.task
    return others if others.any() else ~others


class Memory(nn.Module):
    """At most `limit` rows, spread over tasks and, with `by_group`, over their groups."""

    def __init__(self, n_features: int, limit: int, by_group: bool = False) -> None:
        super().__init__()
        self.limit, self.by_group = limit, by_group
        self.rows = Rows.empty(n_features)

    def make_way_for(self, step: Step) -> None:
        if step.again:
            self.rows = self.rows[outlasting(self.rows, step)]

    def add(self, rows: Rows) -> None:
        if len(rows):
            rows = Rows.concat([self.rows, rows])
            cell = task_group_cells(rows) if self.by_group else rows.task
            self.rows = rows[spread(torch.arange(len(rows)), cell, self.limit)]
