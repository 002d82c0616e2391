"""The unlabelled memory on which a strategy holds every task that it has met to fairness."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lifelong_fair import Batches, Rows, sum_over_devices

from .decisions import margin, predicted
from .gaps import MIN_GROUP_ROWS
from .memory import turns

GAP_MEMORY = 8000
ROWS_PER_CELL = 64
MAX_AUDIT_ROWS = 2048
# Of the noise that thinning would add to a rate, the share that is left once it goes by score.
_THINNING_NOISE = 0.5


class Audit(nn.Module):
    """At most `limit` rows without their labels. A cell is one group of one task.

    A cell's room goes with the root of its task's size, which measures the mean squared gap best.

    Attributes
    ----------
    sizes : (tasks, groups)
        How many rows each cell has had.
    """

    sizes: Tensor

    def __init__(self, n_features: int, n_groups: int, limit: int) -> None:
        super().__init__()
        self.n_groups, self.limit, self.rows = n_groups, limit, Rows.empty(n_features)
        self.register_buffer("sizes", torch.zeros(0, n_groups))

    def cells(self, rows: Rows) -> Tensor:
        return rows.task * self.n_groups + rows.group

    def counts(self, rows: Rows) -> Tensor:
        """By task and group."""
        tasks = max(len(self.sizes), int(rows.task.max()) + 1 if len(rows) else 0)
        return self.cells(rows).bincount(minlength=tasks * self.n_groups).view(-1, self.n_groups)

    def make_way_for(self, rows: Rows) -> Tensor:
        """Let go of the cells that `rows` bring again. Gives the sizes that will then hold."""
        if (is_stale := torch.isin(self.cells(self.rows), self.cells(rows))).any():
            self.rows = self.rows[~is_stale]
        counts = self.counts(rows)
        return counts.where(counts > 0, pad(self.sizes, (0, 0, 0, len(counts) - len(self.sizes))))

    def add(self, rows: Rows, scores: Callable[[Tensor], Tensor]) -> None:
        """A cell keeps rows evenly along their `scores`, and so keeps the rates that it had."""
        self.sizes = self.make_way_for(rows)
        rows = Rows.concat([self.rows, rows.without_labels()])
        if len(rows) > self.limit:
            with torch.no_grad():
                given = rows.map(scores)
            rank = given if given.ndim == 1 else predicted(given) + margin(given).sigmoid()
            rows = rows[self._thinned(rows, rank)]
        self.rows = rows

    def _thinned(self, rows: Rows, rank: Tensor) -> Tensor:
        order = rank.argsort(stable=True)
        cell = self.cells(rows)[order]
        turn, held = turns(cell), cell.bincount()
        later = (turn - MIN_GROUP_ROWS + 1) / self.sizes.sum(1).sqrt()[rows.task[order]]
        wait = later.where(turn >= MIN_GROUP_ROWS, turn - MIN_GROUP_ROWS)
        room = cell[wait.argsort(stable=True)[: self.limit]].bincount(minlength=len(held))
        start = (torch.rand(len(held), dtype=torch.double) * held).long()
        return order[(turn * room[cell] + start[cell]) % held[cell] < room[cell]].sort().values

    def effective_sizes(self) -> Tensor:
        """By task and group, the size of a random sample that would measure a rate as well."""
        kept = self.counts(self.rows)
        return torch.where(kept > 0, 1 / torch.lerp(1 / self.sizes, 1 / kept, _THINNING_NOISE), 0)

    def task_shares(self) -> Tensor:
        return self.sizes.sum(1) / self.sizes.sum()

    def batches(self, count: int, rows_per_cell: int = ROWS_PER_CELL) -> Batches:
        """With equal rows from each cell."""
        cell = self.cells(self.rows)
        size = min(MAX_AUDIT_ROWS, rows_per_cell * len(cell.unique()))
        return Batches.balanced(self.rows, cell, size, count)

    def row_weights(self, batch: Rows) -> Tensor:
        """For the mean over tasks, by their sizes, of the mean over groups. One alone weighs 0."""
        cell = self.cells(batch)
        counts = cell.new_zeros(self.sizes.numel()).index_add(0, cell, torch.ones_like(cell))
        counts = sum_over_devices(counts).view(self.sizes.shape)
        present = counts.count_nonzero(1).unsqueeze(1)
        return (self.task_shares().unsqueeze(1) * (present > 1) / (counts * present)).take(cell)
