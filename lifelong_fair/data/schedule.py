"""Which rows and labels reach a strategy at each step. Labels are hidden here, and only here."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch

from lifelong_fair.config import Settings
from lifelong_fair.strategy.base import Needs, NextTask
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
    at_once : bool
        All tasks come in one step.
    """

    tasks: Mapping[int, Rows]
    names: Sequence[str]
    has_classes: bool
    labelled: int
    lookahead: int
    at_once: bool = False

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
        return cls(tasks, names, has_classes, labelled, lookahead)

    def suited_to(self, needs: Needs) -> "Schedule":
        """A strategy is handed only what it declared."""
        takes_later_labels = needs.offline or needs.later_labels != "unused"
        labelled = self.labelled if takes_later_labels else 1
        return replace(self, labelled=labelled, at_once=needs.offline)

    def only(self, names: Collection[str]) -> "Schedule":
        """Without the other tasks, which have been learned."""
        kept = {task: rows for task, rows in self.tasks.items() if self.names[task] in names}
        return replace(self, tasks=kept)

    def hide_labels(self, rows: Rows) -> Rows:
        """`rows`, with NaN for the label in each task that comes without."""
        return rows.with_labels(rows.y.masked_fill(rows.task >= self.labelled, torch.nan))

    def rows(self, task: int) -> Rows:
        """A task's training rows, as they come."""
        return self.hide_labels(self.tasks[task])

    def experiences(self, choose: Chooser | None = None) -> Iterator["Experience"]:
        """A step at a time, so that `choose` is asked only once the last one has been learned."""
        from lifelong_fair.data.experiences import Experience

        pending = list(self.tasks)
        while pending:
            visible, choice = pending[: self.lookahead], NextTask(pending[0])
            if choose and len(visible) > 1 and not self.at_once:
                choice = choose({task: self.tasks[task].without_labels() for task in visible})
            due = {task: self.names[task] for task in (pending if self.at_once else [choice.task])}
            rows = Rows.concat([self.rows(task) for task in due])
            reasons = {self.names[int(task)]: one for task, one in choice.divergences.items()}
            yield Experience(rows, due, self.has_classes, reasons)
            pending = [task for task in pending if task not in due]

    def scenario(self, choose: Chooser | None = None) -> Any:
        """The Avalanche benchmark whose ``train_stream`` holds the `experiences`."""
        from lifelong_fair.data.experiences import lazy_scenario

        return lazy_scenario(self.experiences(choose))
