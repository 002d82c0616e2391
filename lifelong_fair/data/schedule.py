"""Which rows and labels reach a strategy at each step. Labels are hidden here, and only here."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lifelong_fair.config import Settings
from lifelong_fair.errors import ConfigError
from lifelong_fair.strategy.base import NextTask, Strategy, takes_late_labels
from lifelong_fair.strategy.rows import Rows

if TYPE_CHECKING:
    from lifelong_fair.data.experiences import Experience

Chooser = Callable[[Mapping[int, Rows]], NextTask]
"""Picks the next task from those that it is shown."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The tasks that are to be learned, and the rules by which they come.

    Attributes
    ----------
    tasks : mapping of task number to Rows
        The training rows with all their labels, in order of arrival.
    names : sequence of str
        By task number.
    labelled : int
        The tasks whose number is below it come with their labels.
    lookahead : int
        How many of the pending tasks a strategy may choose among.
    delay, labels_of, seed
        After how many steps the other tasks' labels come, if ever; which of them; and what draws
        a share.
    at_once : bool
        All tasks come in one step.
    afresh : bool
        Each step hands all tasks so far to a strategy that has learned nothing.
    needs_labels : bool
        Rows without any are not handed over.
    done : set of int
        The tasks that have come already.
    approved : dict of task number to Tensor
        The rows that got the favourable outcome. Whoever learns fills it in.
    """

    tasks: Mapping[int, Rows]
    names: Sequence[str]
    has_classes: bool
    labelled: int
    lookahead: int
    delay: int | None = None
    labels_of: str | float = "all"
    seed: int = 0
    at_once: bool = False
    afresh: bool = False
    needs_labels: bool = False
    done: Collection[int] = ()
    approved: dict[int, Tensor] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        tasks: Mapping[int, Rows],
        names: Sequence[str],
        has_classes: bool,
        settings: Settings,
        taught: int = 1,
    ) -> "Schedule":
        """The first `taught` tasks keep their labels, whatever `settings` hide."""
        labelled = len(names) if settings.labelled == "all" else taught
        lookahead = settings.lookahead if isinstance(settings.lookahead, int) else len(names)
        late = settings.label_delay, settings.labels_of, settings.seed
        return cls(tasks, names, has_classes, labelled, lookahead, *late)

    def suited_to(self, strategy: Strategy, scored: str) -> "Schedule":
        """A strategy is handed only what it declared."""
        needs = strategy.needs
        return replace(
            self,
            labelled=self.labelled if needs.offline or needs.later_labels != "unused" else 1,
            delay=self.delay if takes_late_labels(strategy) else None,
            at_once=needs.offline and scored != "seen",
            afresh=needs.offline and scored == "seen",
            needs_labels=needs.later_labels == "required",
            approved={},
        )

    def only(self, names: Collection[str]) -> "Schedule":
        """The other tasks have come already."""
        return replace(self, done={task for task in self.tasks if self.names[task] not in names})

    def hide_labels(self, rows: Rows) -> Rows:
        """`rows`, with NaN for the label in each task that comes without."""
        return _hidden(rows, rows.task >= self.labelled)

    def rows(self, task: int) -> Rows:
        """A task's training rows, as they come."""
        return self.hide_labels(self.tasks[task])

    def awaits_decisions(self, task: int) -> bool:
        """Whether the task's late labels depend on the rows that are `approved`."""
        return bool(self.delay) and self.labels_of == "approved" and task >= self.labelled

    def late_rows(self, task: int) -> Rows:
        """A task's training rows again, with the labels that come back."""
        rows = self.tasks[task]
        if isinstance(self.labels_of, float):
            entropy = [self.seed, zlib.crc32(self.names[task].encode()), len(rows)]
            place = np.random.PCG64(entropy).random_raw(len(rows)).argsort()
            return _hidden(rows, torch.from_numpy(place >= round(self.labels_of * len(rows))))
        if self.labels_of == "all":
            return rows
        if task not in self.approved:
            raise ConfigError("--labels-of approved depends on a strategy, so only a run has it.")
        return _hidden(rows, ~self.approved[task])

    def experiences(self, choose: Chooser | None = None) -> Iterator["Experience"]:
        """A step at a time, so that what it holds can depend on what the last one taught."""
        order = list(self.tasks)
        pending = [task for task in order if task not in self.done]
        blind = {task: self.tasks[task].without_labels() for task in pending if choose}
        while pending:
            visible, choice = pending[: self.lookahead], NextTask(pending[0])
            if choose and len(visible) > 1 and not self.at_once:
                choice = choose({task: blind[task] for task in visible})
            due = pending if self.at_once else [choice.task]
            experience = self._experience({task: self.rows(task) for task in due})
            experience.divergences = {self.names[int(t)]: d for t, d in choice.divergences.items()}
            earlier = len(order) - len(pending) - self.delay if self.delay else -1
            if earlier >= self.labelled:
                experience.late = self._experience({order[earlier]: self.late_rows(order[earlier])})
            yield experience
            pending = [task for task in pending if task not in experience.tasks]

    def lessons(self, experience: "Experience") -> list["Experience"]:
        """What each call of ``learn`` gets in that step."""
        if self.afresh:
            so_far = list(self.tasks)[: list(self.tasks).index(experience.task_label) + 1]
            return [self._experience({task: self.rows(task) for task in so_far})]
        both = [experience] if experience.late is None else [experience.late, experience]
        return [one for one in both if not self.needs_labels or one.rows.has_label.any()]

    def scenario(self, choose: Chooser | None = None) -> Any:
        """The Avalanche benchmark whose ``train_stream`` holds the `experiences`."""
        from lifelong_fair.data.experiences import lazy_scenario

        return lazy_scenario(self.experiences(choose))

    def _experience(self, tasks: Mapping[int, Rows]) -> "Experience":
        """Its rows are a copy."""
        from lifelong_fair.data.experiences import Experience

        names = {task: self.names[task] for task in tasks}
        return Experience(Rows.concat(list(tasks.values())), names, self.has_classes)


def _hidden(rows: Rows, which: Tensor) -> Rows:
    return rows.with_labels(rows.y.masked_fill(which, torch.nan))
