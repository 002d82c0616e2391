"""What a label is, what counts as fair, and how much unfairness is allowed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np

from lifelong_fair.metrics.criteria import DEFAULT_BUDGET, PARITY, Criterion, Target
from lifelong_fair.metrics.intervals import Figures, Pooled

if TYPE_CHECKING:
    from torch import Tensor

Record = Mapping[str, Any]
Scores: TypeAlias = "Tensor"
Columns = tuple[Scores, "Tensor", "Tensor", "Tensor"]
"""Each row's score, label, group and task."""


@dataclass(frozen=True)
class Objective(ABC):
    """It decides, tallies and scores. There is a subclass for each kind of label.

    A *tally* is an array by task and group, from which a run's figures follow.

    Attributes
    ----------
    target : {"binary", "classes", "numeric"}
    criterion : Criterion
        What the gap is measured among.
    budget : float
        The gap that is allowed.
    classes : tuple of str
        Their names, if the target is classes.
    approval_rate : float or None
        The share of each task that is to get the favourable outcome, if one is set.
    """

    criterion: Criterion = PARITY
    budget: float = DEFAULT_BUDGET
    classes: tuple[str, ...] = ()
    approval_rate: float | None = None

    rate_tolerance: ClassVar[float] = 0.02
    """How far from an approval rate a task may be."""
    target: ClassVar[Target]
    words: ClassVar[str]
    """What a message calls this kind of label."""
    has_classes: ClassVar[bool]
    tally_key: ClassVar[str]
    """Where a record keeps its tallies."""
    group_figure: ClassVar[str]
    """The column of `by_group` that a gap compares."""
    pictured: ClassVar[Mapping[str, str]]
    """A figure of accuracy and a gap, with their titles."""
    constant: ClassVar[str]
    """How alike predictions are when a task is flagged for it."""

    @property
    def goal(self) -> dict[str, Any]:
        return {"criterion": self.criterion.name, "budget": self.budget}

    def of_run(self, scored: str, needs: Record) -> Self:
        """For the tallies of a run with that ``--scored``, by a strategy with those `needs`."""
        pooling = {"by_steps": scored == "seen", "task_is_told": needs["task_at_prediction"]}
        return replace(self, criterion=replace(self.criterion, **pooling))

    @property
    def favourable(self) -> int | None:
        """The class that people want: the one named, or else 1 of two."""
        return None

    @property
    def score_shape(self) -> tuple[int, ...]:
        """Of what ``forward`` gives for one row."""
        return ()

    def score_columns(self, scores: Scores) -> dict[str, np.ndarray]:
        """As a table of predictions holds them."""
        return {"score": scores.numpy()}

    @property
    @abstractmethod
    def columns(self) -> dict[str, str]:
        """The figures that the terminal shows for each task, with their headings."""

    @property
    @abstractmethod
    def headlines(self) -> tuple[str, str, str]:
        """The score, the corrected gap and the worst task's gap."""

    @abstractmethod
    def decide(self, scores: Scores) -> Scores:
        """The prediction that each score stands for."""

    @abstractmethod
    def tally(self, rows: Columns, n_groups: int, n_tasks: int) -> np.ndarray: ...

    @abstractmethod
    def per_task(
        self, rows: Columns, tally: np.ndarray, labels: Sequence[str], /
    ) -> dict[str, Any]:
        """Figures by task: those of `tally`, and those that only the scores can give."""

    @abstractmethod
    def tallied_per_task(self, tally: np.ndarray, /) -> dict[str, Any]:
        """Those of `per_task` that follow from `tally`."""

    @abstractmethod
    def group_rows(self, tally: np.ndarray, /) -> np.ndarray:
        """By task and group."""

    @abstractmethod
    def weights(self, tally: np.ndarray, figure: str, /) -> np.ndarray:
        """How many rows of each task measure a figure. Its mean is weighted by them."""

    @abstractmethod
    def summarise(self, tally: np.ndarray, /) -> dict[str, float]:
        """Every figure that follows from it, over all tasks."""

    def summarise_together(self, tally: np.ndarray, /) -> dict[str, float]:
        """As `summarise`, with the tasks taken as one."""
        return self.summarise(tally.sum(axis=0, keepdims=True))

    @abstractmethod
    def squared_gaps(self, tally: np.ndarray, /) -> np.ndarray:
        """An unbiased estimate for each pair of groups."""

    @abstractmethod
    def by_group(self, tally: np.ndarray, /) -> dict[str, Any]:
        """The columns of ``groups.csv``, by task and group."""

    @abstractmethod
    def facts(self, tallies: Mapping[str, np.ndarray], header: Record) -> dict[str, Any]:
        """The keys of a record that qualify its figures."""

    @abstractmethod
    def pooled(self, tallies: Sequence[np.ndarray], others: Sequence[Figures], /) -> Pooled:
        """From a tally per seed. `others` are figures that tallies cannot give."""
