"""What a strategy is shown: rows, the step they belong to, and their schema."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from lifelong_fair.errors import StrategyError
from lifelong_fair.metrics.criteria import DEFAULT_BUDGET, PARITY, Target
from lifelong_fair.metrics.kinds import objective_for
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.strategy.pixels import FloatsWhenRead, Pixels, joined


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows as whole tensors. Index it like a tensor to get a subset.

    Attributes
    ----------
    x : float32, (rows, features)
        Pixels are held as bytes until this is read. So read it of a batch, and for a whole task
        use `map`.
    y : float32, (rows,)
        The label: 0 or 1, a position in ``Schema.classes``, or a number. NaN where it is hidden
        or blank.
    group : int64, (rows,)
        Position in ``Schema.groups``.
    task : int64, (rows,)
        The task's number. It does not depend on the order of learning.
    """

    x: Tensor
    y: Tensor
    group: Tensor
    task: Tensor

    @property
    def held(self) -> Any:
        """`x` in the form that it has now: a tensor, or `Pixels`."""
        return self.__dict__["x"]

    @property
    def device(self) -> torch.device:
        device: torch.device = self.held.device
        return device

    def __len__(self) -> int:
        return len(self.held)

    def __getitem__(self, index: Tensor | slice) -> "Rows":
        if isinstance(index, Tensor) and index.ndim == 1 and index.device == self.device:
            # `take` copies whole rows, several times faster than indexing does.
            return self.take(_positions(index, len(self)))
        return Rows(*(column[index] for column in vars(self).values()))

    def take(self, positions: Tensor) -> "Rows":
        """A copy of the rows at `positions`, which are int64 and not negative."""
        return Rows(*[column.index_select(0, positions) for column in vars(self).values()])

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """``function(x)``, for one that treats each row alone. Pixels go a few at a time."""
        if not isinstance(held := self.held, Pixels):
            return function(held)
        starts, size = range(0, max(1, len(held)), held.chunk_rows), held.chunk_rows
        return torch.cat([function(held[at : at + size].as_floats()) for at in starts])

    def with_features(self, more: Tensor) -> "Rows":
        """The same rows, with `more` after their features."""
        if isinstance(held := self.held, Pixels):
            held = Pixels(held.image, torch.cat([held.others, more], dim=1))
        else:
            held = torch.cat([held, more], dim=1)
        return Rows(held, self.y, self.group, self.task)

    def without_features(self, count: int) -> tuple["Rows", Tensor]:
        """Undoes `with_features`: the rows without their last `count` features, and those."""
        held = self.held
        last = held.others if isinstance(held, Pixels) else held
        rest, more = last.tensor_split([last.shape[1] - count], dim=1)
        kept: Any = Pixels(held.image, rest) if isinstance(held, Pixels) else rest
        return Rows(kept, self.y, self.group, self.task), more

    @property
    def has_label(self) -> Tensor:
        """Which rows have a label."""
        return ~self.y.isnan()

    def labelled(self) -> "Rows":
        """The rows that have a label."""
        if isinstance(self.held, Pixels) and self.has_label.all():
            return self.clone()  # Which copies no image.
        return self[self.has_label]

    def hold_out(self, share: float = 0.2) -> tuple["Rows", "Rows"]:
        """These rows in two random parts: one to train on, and `share` of them to validate on.

        Each part has its share of every task, group and label. Only a single row leaves one empty.
        """
        if not 0 < share < 1:
            raise StrategyError(f"hold_out needs a share between 0 and 1, not {share}.")
        order = torch.randperm(len(self), generator=own_generator()).to(self.device)
        for key in (self.group, self.task, self.y):
            order = order[key[order].argsort(stable=True)]
        count = min(max(1, round(share * len(self))), max(0, len(self) - 1))
        evenly = (2 * torch.arange(count) + 1) * len(self) // max(1, 2 * count)
        is_held = torch.zeros_like(order, dtype=torch.bool).index_fill(0, order[evenly], True)
        return self[~is_held], self[is_held]

    def with_labels(self, y: Tensor) -> "Rows":
        return Rows(self.held, y, self.group, self.task)

    def without_labels(self) -> "Rows":
        return self.with_labels(torch.full_like(self.y, torch.nan))

    def clone(self) -> "Rows":
        return Rows(*(column.clone() for column in vars(self).values()))

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Rows":
        return Rows(*(part.to(device, non_blocking=non_blocking) for part in vars(self).values()))

    @staticmethod
    def empty(n_features: int) -> "Rows":
        none = torch.empty(0, dtype=torch.long)
        return Rows(torch.empty(0, n_features), torch.empty(0), none, none)

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        x, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return Rows(joined(x), *map(torch.cat, others))


Rows.x = FloatsWhenRead("x")  # type: ignore[assignment]


def own_generator() -> torch.Generator:
    """A generator seeded from torch's global one, for draws that are made during a fit.

    Under DDP it is the same in every process, where dropout moves the global one differently.
    """
    return torch.Generator().manual_seed(int(torch.randint(2**62, ())))


def _positions(index: Tensor, length: int) -> Tensor:
    # Looking at a GPU's numbers would wait for it.
    if index.is_cpu and index.dtype == torch.long and len(index) and index.min() >= 0:
        return index
    return torch.arange(length, device=index.device)[index]


@dataclass(frozen=True)
class Schema:
    """What is known before any row is seen. The number of tasks is not.

    What goes into `objective` is None unless the strategy declares ``Needs(objective=True)``.

    Attributes
    ----------
    classes : tuple of str
        Their names, if the target is classes.
    image_shape : tuple of int
        Channels, height and width, if the first features are an image's pixels, from 0 to 1.
    memory : int or None
        The most bytes that the strategy may carry from one step to the next, if there is a limit.
    """

    features: tuple[str, ...]
    groups: tuple[str, ...]
    target: Target = "binary"
    criterion: str | None = PARITY.name
    budget: float | None = DEFAULT_BUDGET
    classes: tuple[str, ...] = ()
    image_shape: tuple[int, ...] = ()
    favourable: int | None = None
    approval_rate: float | None = None
    memory: int | None = None

    @property
    def objective(self) -> Objective:
        """The kind of label, what counts as fair, and how much unfairness is allowed."""
        if self.criterion is None or self.budget is None:
            raise StrategyError("To read schema.objective, declare needs = Needs(objective=True).")
        outcome = self.favourable, self.approval_rate
        return objective_for(self.target, self.criterion, self.budget, self.classes, *outcome)

    def without_goal(self) -> "Schema":
        """As a strategy that does not read the objective gets it."""
        return replace(self, criterion=None, budget=None, favourable=None, approval_rate=None)

    @property
    def n_features(self) -> int:
        return len(self.features)

    @property
    def n_groups(self) -> int:
        return len(self.groups)

    @property
    def n_classes(self) -> int:
        """2 for a binary label."""
        return len(self.classes) or 2

    @property
    def n_scores(self) -> int:
        """How many ``forward`` gives for a row: one for each of `classes`, or else one."""
        return len(self.classes) or 1


@dataclass(frozen=True)
class Step:
    """One step of the stream.

    Attributes
    ----------
    index : int
        0 for the first call of ``learn``. Late labels come in a call of their own.
    tasks : tuple of int
        The task being learned; all of them for an offline strategy.
    rows : Rows
        Their training rows, in a copy that the strategy may keep.
    again : bool
        The task was learned before, and comes again because its labels have arrived. These rows
        stand for the whole task, in place of the earlier ones.
    estimated : bool
        Some of these rows' labels are estimates, since it came from `completed`.
    """

    index: int
    tasks: tuple[int, ...]
    rows: Rows
    again: bool = False
    estimated: bool = False
    _estimate: Callable[[Rows], Tensor | None] | None = field(default=None, repr=False)

    def completed(self) -> "Step":
        """This step, with estimates for the blanks if its task is partly labelled.

        Known labels are seldom a random sample, so they mislead a loss that balances the classes.
        """
        labels = self._estimate(self.rows) if self._estimate else None
        if labels is None:
            return replace(self, _estimate=None)
        return replace(self, rows=self.rows.with_labels(labels), estimated=True, _estimate=None)

    @property
    def task(self) -> int:
        """The task being learned; the first, for an offline strategy."""
        return self.tasks[0]

    @property
    def labelled(self) -> bool:
        """Whether any row has a label."""
        return bool(self.rows.has_label.any())
