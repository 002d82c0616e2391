"""The store in which every built-in keeps rows, and its three policies for which of them stay."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lifelong_fair import Batches, Rows, Step, state_bytes, sum_over_devices

from .decisions import margin, predicted
from .gaps import MIN_GROUP_ROWS
from .pools import MOST_UNPOOLED, POOLS, alike_tasks

KEPT_ROWS = 8000
"""The default limit of every store."""
ROWS_PER_CELL = 64
MAX_BATCH_ROWS = 2048
# Of the noise that thinning would add to a rate, the share that is left once it goes by score.
_THINNING_NOISE = 0.5
Scores = Callable[[Tensor], Tensor]


class RowStore(nn.Module):
    """Holds at most `limit` rows. A subclass's `thin` is its policy."""

    def __init__(self, n_features: int, limit: int) -> None:
        super().__init__()
        self.limit, self.rows = limit, Rows.empty(n_features)

    def keep(self, which: Tensor) -> None:
        """Let go of the others."""
        self.rows = self.rows[which]

    def thin(self, most: int, scores: Scores | None = None) -> object:
        """Keep no more rows than that."""
        raise NotImplementedError

    def fewest_rows(self) -> int:
        """With less it would be of no use."""
        return 2 * MIN_GROUP_ROWS

    def make_way_for(self, step: Step) -> None:
        """A task that comes again brings its rows afresh.

        If it is the only one they all stay, since a later step may count on having some.
        """
        if step.again and (others := self.rows.task != step.task).any():
            self.keep(others)


class Memory(RowStore):
    """Keeps rows at random, spread over tasks and, with `by_group`, over their groups."""

    def __init__(self, n_features: int, limit: int, by_group: bool = False) -> None:
        super().__init__(n_features, limit)
        self.by_group = by_group

    def add(self, rows: Rows) -> Tensor:
        """Gives the positions of those that stay, among its earlier rows followed by `rows`."""
        if not len(rows):
            return torch.arange(len(self.rows))
        self.rows = Rows.concat([self.rows, rows])
        return self.thin(self.limit)

    def thin(self, most: int, scores: Scores | None = None) -> Tensor:
        cell = _task_and_group(self.rows) if self.by_group else self.rows.task
        self.keep(staying := spread(torch.arange(len(cell)), cell, most))
        return staying


class RetainedSet(RowStore):
    """FaRULi's R. Rows that are `truly_labelled`, and not by the model, get half of it or more."""

    def __init__(self, n_features: int, limit: int) -> None:
        super().__init__(n_features, limit)
        self.truly_labelled = torch.empty(0, dtype=torch.bool)

    def keep(self, which: Tensor) -> None:
        super().keep(which)
        self.truly_labelled = self.truly_labelled[which]

    def add(self, rows: Rows, truly_labelled: bool) -> None:
        self.rows = Rows.concat([self.rows, rows])
        self.truly_labelled = pad(self.truly_labelled, (0, len(rows)), value=truly_labelled)
        self.thin(self.limit)

    def thin(self, most: int, scores: Scores | None = None) -> None:
        true = self.truly_labelled
        n_true, n_own = int(true.sum()), int((~true).sum())
        room = min(n_true, max(math.ceil(most / 2), most - n_own))
        cell, kinds = _task_and_group(self.rows), ((true, room), (~true, most - room))
        staying = [spread(kind.nonzero().squeeze(1), cell, own) for kind, own in kinds]
        self.keep(torch.cat(staying).sort().values)

    def drop_overruled(self, before: Tensor, after: Tensor) -> None:
        """The rows that the scores `before` some late labels got right, and those `after` wrong."""
        self.keep((predicted(before) != self.rows.y) | (predicted(after) == self.rows.y))

    def counts(self) -> dict[str, object]:
        by_task = self.rows.task.bincount()
        return {
            "total": len(self.rows),
            "truly_labelled": int(self.truly_labelled.sum()),
            # At every step of a long stream, it would fill the record.
            **({"by_task": by_task.tolist()} if len(by_task) <= MOST_UNPOOLED else {}),
            "by_group": self.rows.group.bincount().tolist(),
        }


class GapMemory(RowStore):
    """Keeps rows without their labels, to measure the gap of every task that has been met.

    A cell is one group of one task. Its room goes with the root of its task's size, which measures
    the mean squared gap best. Once it meets more than `MOST_UNPOOLED` tasks, its tasks are pools of
    alike ones, numbered from 0, and the newest task has the last to itself.

    Attributes
    ----------
    sizes : (tasks, groups)
        How many rows each cell has had.
    pooled : list of int
        The latest task of each pool. It is empty on a short stream.
    """

    sizes: Tensor
    pooled: Sequence[int] = ()

    def __init__(self, n_features: int, n_groups: int, limit: int) -> None:
        super().__init__(n_features, limit)
        self.n_groups = n_groups
        self.register_buffer("sizes", torch.zeros(0, n_groups))

    def cells(self, rows: Rows) -> Tensor:
        return rows.task * self.n_groups + rows.group

    def counts(self, rows: Rows) -> Tensor:
        """By task and group."""
        tasks = max(len(self.sizes), int(rows.task.max()) + 1 if len(rows) else 0)
        return self.cells(rows).bincount(minlength=tasks * self.n_groups).view(-1, self.n_groups)

    def clear_cells_of(self, rows: Rows) -> Tensor:
        """Let go of the cells that `rows` bring again. Gives the sizes that will then hold."""
        if (is_stale := torch.isin(self.cells(self.rows), self.cells(rows))).any():
            self.keep(~is_stale)
        counts = self.counts(rows)
        return counts.where(counts > 0, pad(self.sizes, (0, 0, 0, len(counts) - len(self.sizes))))

    def make_pool_for(self, rows: Rows, most: int = POOLS) -> Tensor | None:
        """On a long stream, give their task a pool. Gives where each earlier one went, or -1."""
        task, *others = rows.task.unique().tolist()
        is_short = not self.pooled and max(task + 1, len(self.sizes)) <= MOST_UNPOOLED
        if is_short or others or task in self.pooled[-1:]:
            return None
        pools = torch.full((len(self.sizes),), -1)
        if len(self.rows):
            found = alike_tasks(self.rows, self.n_groups, most - 1)
            pools[: len(found)] = found
        latest = dict(zip(pools.tolist(), self.pooled or range(len(pools)), strict=True))
        self.pooled = [*(latest[pool] for pool in sorted(latest.keys() - {-1})), task]
        self._join(pools)
        return pools

    def _join(self, pools: Tensor) -> None:
        """Each group of a pool stays a fair sample, so all its tasks are thinned to one share."""
        share = self.counts(self.rows).flatten()[cell := self.cells(self.rows)]
        share = share / self.sizes.flatten()[cell]
        self.rows = Rows(self.rows.held, self.rows.y, self.rows.group, pools[self.rows.task])
        self.sizes = (pools == torch.arange(len(self.pooled)).unsqueeze(1)).float() @ self.sizes
        cell = self.cells(self.rows)
        least = torch.ones(self.sizes.numel()).scatter_reduce(0, cell, share, "amin")
        self.keep(torch.rand(len(cell)) < least[cell] / share)

    def numbered(self, rows: Rows) -> Rows:
        """The newest task's, under the number that it has here."""
        if not self.pooled:
            return rows
        return Rows(rows.held, rows.y, rows.group, torch.full_like(rows.task, len(self.pooled) - 1))

    def add(self, rows: Rows, scores: Scores) -> None:
        """A cell keeps rows evenly along their `scores`, and so keeps the rates that it had."""
        self.make_pool_for(rows)
        rows = self.numbered(rows)
        self.sizes = self.clear_cells_of(rows)
        self.rows = Rows.concat([self.rows, rows.without_labels()])
        if len(self.rows) > self.limit:
            self.thin(self.limit, scores)

    @torch.no_grad()
    def thin(self, most: int, scores: Scores | None = None) -> None:
        given = torch.rand(len(self.rows)) if scores is None else self.rows.map(scores)
        rank = given if given.ndim == 1 else predicted(given) + margin(given).sigmoid()
        self.keep(self._evenly_along(rank, most))

    def fewest_rows(self) -> int:
        return int(self.counts(self.rows).clamp(max=MIN_GROUP_ROWS).sum())

    def _evenly_along(self, rank: Tensor, most: int) -> Tensor:
        order = rank.argsort(stable=True)
        cell = self.cells(self.rows)[order]
        turn, held = _turns(cell), cell.bincount()
        later = (turn - MIN_GROUP_ROWS + 1) / self.sizes.sum(1).sqrt()[self.rows.task[order]]
        wait = later.where(turn >= MIN_GROUP_ROWS, turn - MIN_GROUP_ROWS)
        room = cell[wait.argsort(stable=True)[:most]].bincount(minlength=len(held))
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
        size = min(MAX_BATCH_ROWS, rows_per_cell * len(cell.unique()))
        return Batches.balanced(self.rows, cell, size, count)

    def row_weights(self, batch: Rows) -> Tensor:
        """For the mean over tasks, by their sizes, of the mean over groups. One alone weighs 0."""
        cell = self.cells(batch)
        counts = cell.new_zeros(self.sizes.numel()).index_add(0, cell, torch.ones_like(cell))
        counts = sum_over_devices(counts).view(self.sizes.shape)
        present = counts.count_nonzero(1).unsqueeze(1)
        return (self.task_shares().unsqueeze(1) * (present > 1) / (counts * present)).take(cell)


def stores_of(owner: nn.Module) -> list[RowStore]:
    return [one for one in owner.children() if isinstance(one, RowStore) and len(one.rows)]


def shed_rows(owner: nn.Module, excess: int, scores: Scores | None = None) -> None:
    """Thin the fullest of its stores to one length, which frees `excess` bytes if any can.

    `scores` are of the rows in its `GapMemory`.
    """
    stores = stores_of(owner)
    sizes = [(len(one.rows), one.fewest_rows(), state_bytes(one.rows)) for one in stores]

    def frees_too_little(most: int) -> bool:
        return sum(size * max(0, n - max(most, least)) / n for n, least, size in sizes) < excess

    lengths = range(max((n for n, *_ in sizes), default=0))
    longest = bisect_left(lengths, True, key=frees_too_little) - 1
    for store in stores:
        if (most := max(longest, store.fewest_rows())) < len(store.rows):
            if isinstance(store, GapMemory):
                owner.eval()
            store.thin(most, scores)


def spread(candidates: Tensor, cell: Tensor, room: int) -> Tensor:
    """Up to `room` of the positions `candidates`, taken at random from each cell in turn."""
    shuffled = candidates[torch.randperm(len(candidates))]
    return shuffled[_turns(cell[shuffled]).argsort(stable=True)[:room]]


def _turns(cell: Tensor) -> Tensor:
    """How many of its own cell come before each."""
    cells, order = cell.sort(stable=True)
    turn = torch.empty_like(order)
    turn[order] = torch.arange(len(order)) - torch.searchsorted(cells, cells)
    return turn


def _task_and_group(rows: Rows) -> Tensor:
    return rows.task * (int(rows.group.max()) + 1) + rows.group
