"""What a strategy is shown: rows, the step they belong to, and their schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lifelong_fair.errors import StrategyError
from lifelong_fair.objectives.base import Objective
from lifelong_fair.objectives.criteria import DEFAULT_BUDGET, PARITY, Target
from lifelong_fair.objectives.kinds import objective_for


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows as whole tensors. Index it like a tensor to get a subset.

    Attributes
    ----------
    x : float32, (rows, features)
    y : float32, (rows,)
        The label, 0 or 1 when binary. NaN where it is hidden or blank.
    group : int64, (rows,)
        Position in ``Schema.groups``.
    task : int64, (rows,)
        The task's number. It does not depend on the order of learning.
    """

    x: Tensor
    y: Tensor
    group: Tensor
    task: Tensor

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Tensor | slice) -> "Rows":
        if isinstance(index, Tensor) and index.ndim == 1 and index.device == self.x.device:
            # `take` copies whole rows, several times faster than indexing does.
            return self.take(_positions(index, len(self)))
        return Rows(self.x[index], self.y[index], self.group[index], self.task[index])

    def take(self, positions: Tensor) -> "Rows":
        """A copy of the rows at `positions`, which are int64 and not negative."""
        columns = self.x, self.y, self.group, self.task
        return Rows(*[column.index_select(0, positions) for column in columns])

    @property
    def has_label(self) -> Tensor:
        """Which rows have a label."""
        return ~self.y.isnan()

    def labelled(self) -> "Rows":
        """The rows that have a label."""
        return self[self.has_label]

    def hold_out(self, share: float = 0.2) -> tuple["Rows", "Rows"]:
        """These rows in two random parts: one to train on, and `share` of them to validate on.

        Each part has its share of every task, group and label. Only a single row leaves one empty.
        """
        if not 0 < share < 1:
            raise StrategyError(f"hold_out needs a share between 0 and 1, not {share}.")
        order = torch.randperm(len(self), generator=own_generator()).to(self.x.device)
        for key in (self.group, self.task, self.y):
            order = order[key[order].argsort(stable=True)]
        count = min(max(1, round(share * len(self))), max(0, len(self) - 1))
        evenly = (2 * torch.arange(count) + 1) * len(self) // max(1, 2 * count)
        is_held = torch.zeros_like(order, dtype=torch.bool).index_fill(0, order[evenly], True)
        return self[~is_held], self[is_held]

    def without_labels(self) -> "Rows":
        return replace(self, y=torch.full_like(self.y, torch.nan))

    def clone(self) -> "Rows":
        return Rows(self.x.clone(), self.y.clone(), self.group.clone(), self.task.clone())

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Rows":
        return Rows(*(part.to(device, non_blocking=non_blocking) for part in vars(self).values()))

    @staticmethod
    def empty(n_features: int) -> "Rows":
        none = torch.empty(0, dtype=torch.long)
        return Rows(torch.empty(0, n_features), torch.empty(0), none, none)

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Rows(*(torch.cat(column) for column in columns))


def own_generator() -> torch.Generator:
    # Dropout on unequal shards moves the global generator differently in each process.
    return torch.Generator().manual_seed(int(torch.randint(2**62, ())))


def _positions(index: Tensor, length: int) -> Tensor:
    # Looking at a GPU's numbers would wait for it.
    if index.is_cpu and index.dtype == torch.long and len(index) and index.min() >= 0:
        return index
    return torch.arange(length, device=index.device)[index]


@dataclass(frozen=True)
class Schema:
    """What is known before any row is seen. The number of tasks is not.

    `criterion` and `budget` are None unless the strategy declares ``Needs(objective=True)``.
    """

    features: tuple[str, ...]
    groups: tuple[str, ...]
    target: Target = "binary"
    criterion: str | None = PARITY.name
    budget: float | None = DEFAULT_BUDGET

    @property
    def objective(self) -> Objective:
        """The kind of label, what counts as fair, and how much unfairness is allowed."""
        if self.criterion is None or self.budget is None:
            raise StrategyError("To read schema.objective, declare needs = Needs(objective=True).")
        return objective_for(self.target, self.criterion, self.budget)

    @property
    def n_features(self) -> int:
        return len(self.features)

    @property
    def n_groups(self) -> int:
        return len(self.groups)


@dataclass(frozen=True)
class Step:
    """One step of the stream.

    Attributes
    ----------
    index : int
        0 for the first step.
    tasks : tuple of int
        The task being learned; all of them for an offline strategy.
    rows : Rows
        Their training rows, in a copy that the strategy may keep.
    """

    index: int
    tasks: tuple[int, ...]
    rows: Rows

    @property
    def task(self) -> int:
        """The task being learned; the first, for an offline strategy."""
        return self.tasks[0]

    @property
    def labelled(self) -> bool:
        """Whether any row has a label."""
        return bool(self.rows.has_label.any())
