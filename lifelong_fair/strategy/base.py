"""The contract between a strategy and the runner."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from torch import Tensor

from lifelong_fair.errors import StrategyError
from lifelong_fair.metrics.criteria import Target
from lifelong_fair.options import Configurable
from lifelong_fair.strategy.batches import Batches
from lifelong_fair.strategy.learner import Fit, Learner
from lifelong_fair.strategy.rows import Rows, Schema, Step
from lifelong_fair.strategy.state import detached_copy, row_free, rows_in_attributes

Report = Mapping[str, Any]
"""What `Strategy.learn` may return: JSON values by name, which go in the run's record."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a strategy asks for. The runner hands it nothing else.

    Attributes
    ----------
    later_labels : {"optional", "required", "unused"}
        Labels after the first task: taken where the run has them, needed, or never handed over.
    offline : bool
        All tasks with all labels, in one step. Such a run is an upper bound.
    task_at_prediction, group_at_prediction : bool
        Pass ``task=`` or ``group=`` to ``forward`` and ``represent``.
    targets : tuple of {"binary", "classes", "numeric"}
        The kinds of label it serves.
    objective : bool
        It reads ``schema.objective``, and trains for that criterion and budget.
    approval_rate : bool
        It also gives the favourable outcome to ``schema.objective.approval_rate`` of each task.
    ddp : bool
        Whether it runs on several devices.
    resumable : bool
        If not, it may hold objects that a checkpoint cannot, and an interrupted run starts again.
    floor : bool
        A yardstick that any method should beat. A leaderboard shows it, and gives it no rank.
    weights : tuple of str
        Buffers, attributes or submodules that predictions need and that hold no rows. Only these
        and the parameters are uploaded to W&B, and kept by an export.
    series : tuple of str
        Keys of `learn`'s report that hold a number, or a list of them, at every step. They are
        drawn in the report and in W&B, and kept in archives.
    pixels : bool
        Whether it can learn images from their pixels, which makes for thousands of features.
    max_groups, min_task_groups, min_task_rows : int
        Data outside these is refused before training. The last two count training rows.
    """

    later_labels: Literal["optional", "required", "unused"] = "optional"
    offline: bool = False
    task_at_prediction: bool = False
    group_at_prediction: bool = False
    targets: tuple[Target, ...] = ("binary",)
    ddp: bool = True
    resumable: bool = True
    floor: bool = False
    weights: tuple[str, ...] = ()
    max_groups: int | None = None
    min_task_groups: int = 1
    min_task_rows: int = 1
    objective: bool = False
    series: tuple[str, ...] = ()
    pixels: bool = True
    approval_rate: bool = False

    def __post_init__(self) -> None:
        if self.approval_rate and not self.objective:
            raise StrategyError("Needs(approval_rate=True) takes objective=True, to read the rate.")


@dataclass(frozen=True)
class Lookahead:
    """What the ordering hook may look at.

    Attributes
    ----------
    pending : mapping of task number to Rows
        The visible tasks' training rows, without labels, in order of arrival.
    notes : dict
        Tensors and JSON that last from one call of the hook to the next. Only the hook sees them.
    """

    pending: Mapping[int, Rows]
    notes: dict[str, Any]


@dataclass(frozen=True)
class NextTask:
    """The ordering hook's answer: a task, and for the record the figures behind the choice."""

    task: int
    divergences: Mapping[int, float | None] = field(default_factory=dict)


class Strategy(Configurable, Learner):
    """Base of every method. The least one writes is `build`, `forward` and `loss`.

    Typed constructor arguments become flags and config keys. Parameters, buffers and plain
    attributes (tensors, `Rows`, JSON) are checkpointed after each step.

    Attributes
    ----------
    needs : Needs
    version : int
        Optional. It then identifies the class in place of its source, so raise it with any
        change of behaviour. It is not inherited.
    search_space : mapping of option to values
        The settings worth trying, four in all.
    trains_without_labels : bool
        Whether the default `learn` also fits on rows whose ``y`` is NaN.
    epochs, batch_size : int
        Used by the default `learn`.
    """

    needs: ClassVar[Needs] = Needs()
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}
    trains_without_labels: ClassVar[bool] = False
    epochs: int = 10
    batch_size: int = 256

    def __init__(self) -> None:
        super().__init__()

    _copied = staticmethod(detached_copy)

    def build(self, schema: Schema) -> None:
        """Create layers and initial state. Called once, seeded, before any row is seen."""

    def add_task(self, task: int) -> None:
        """Create layers that belong to one task. Called before `learn`, and again on resume."""

    def forward(self, *x: Any, **declared: Any) -> Tensor:
        """One score per row of `x`, from that row alone. For a binary label, above 0 predicts 1.

        For a numeric one the score is the prediction, in the label's own unit. For classes it
        is (rows, classes), and the largest predicts.
        Tasks are evaluated before they are learned too, so ``task=`` may hold an unseen number.
        """
        raise StrategyError(f"{type(self).__name__} defines no forward(x).")

    def represent(self, *x: Any, **declared: Any) -> Tensor | None:
        """The (rows, width) representation that predictions are made from, if there is one."""
        return None

    def learn(self, step: Step, fit: Fit) -> Report | None:
        """Learn one step, calling `fit` any number of times. Returned JSON goes in the record."""
        rows = step.rows if self.trains_without_labels else step.completed().rows.labelled()
        fit(self, Batches.shuffled(rows, self.batch_size, self.epochs))
        return None

    def choose_next(self, lookahead: Lookahead, fit: Fit) -> NextTask:
        """Pick the next task. Override it to be shown the pending ones.

        It runs on a copy of the strategy that is then thrown away, so pending rows train nothing.
        """
        return NextTask(next(iter(lookahead.pending)))

    def idle_options(self, first_labels: int) -> Iterable[str]:
        """Options that change nothing once the first step has that many labelled rows.

        On such a stream they are left out of a run's identity, as `implied_options` are.
        """
        return ()

    def revisions(self, n_tasks: int) -> Iterable[str]:
        """What this `version` now does otherwise than it once did, on a stream of that many tasks.

        They count in a run's identity, so only the runs that a change touches are made again.
        """
        return ()

    def wrapped_strategy(self) -> "Strategy | None":
        """A strategy that this one trains. Its code, ordering hook and use of labels then count."""
        return None

    def label_log_odds(self, rows: Rows) -> Tensor | None:
        """Calibrated log-odds of these rows' labels, if its scores are not the best guide to them.

        `Step.completed` estimates a task's blanks from them. For classes they are logits.
        """
        return None

    def exportable_state(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """Of its parameters, buffers and attributes by path, those that an export may hold.

        Override it to strip rows out of a value. `Needs.weights` is enough to keep a whole one.
        """
        return row_free(self, state, self.needs.weights)

    def _loss_name(self) -> str:
        return "train/loss"

    def kept_rows(self) -> int:
        """How many data rows the strategy holds as `Rows`.

        A run's record adds the training rows that it finds in tensors, arrays and lists. Override
        it if you keep rows in another form, such as their embeddings: your count then stands alone.
        """
        return sum(map(len, rows_in_attributes(self)))

    def make_room(self, excess: int) -> None:
        """Let go of `excess` bytes or more: after `learn`, it holds that much over ``--memory``.

        It is called again for as long as that helps. If too much is left, the run fails.
        """


def reorders(strategy: type[Strategy]) -> bool:
    """Whether a strategy has an ordering hook of its own."""
    return strategy.choose_next is not Strategy.choose_next


def chooser_of(strategy: Strategy) -> Strategy | None:
    """It or the strategy that it wraps, whichever has an ordering hook."""
    if reorders(type(strategy)):
        return strategy
    inner = strategy.wrapped_strategy()
    return None if inner is None else chooser_of(inner)


def takes_late_labels(strategy: Strategy | None) -> bool:
    """Not if it, or the strategy that it wraps, learns labels in its first step only."""
    if strategy is None:
        return True
    takes_them = strategy.needs.later_labels != "unused"
    return takes_them and takes_late_labels(strategy.wrapped_strategy())
