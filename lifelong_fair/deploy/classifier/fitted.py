"""What a `FairClassifier` has learned, and the rules for learning more."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from lifelong_fair import limits
from lifelong_fair.config import Choice, Settings
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.late_labels import Met, check_late_labels, check_own_rows, sketch_of
from lifelong_fair.data.rarity import withheld
from lifelong_fair.data.schedule import Schedule
from lifelong_fair.deploy.classifier.inputs import numbers_in
from lifelong_fair.deploy.classifier.probabilities import Calibration, Twin
from lifelong_fair.deploy.export import without_rows
from lifelong_fair.deploy.rare_values import RareValues
from lifelong_fair.errors import ConfigError, listed, log
from lifelong_fair.readers.spellings import spelt_as
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.loop import learn_stream
from lifelong_fair.runner.preparation import Method, check_settings, check_tasks
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.strategy.base import Needs
from lifelong_fair.strategy.rows import Rows, Schema


@dataclass
class Fitted:
    """Hands tasks to a trainee by name, and to any twin. `options` are the strategy's, resolved."""

    name: str
    choice: Choice
    options: dict[str, Any]
    trainee: Trainee
    twin: Twin | None
    tasks: list[str] = field(default_factory=list)
    met: dict[str, Met] = field(default_factory=dict)
    calibration: Calibration | None = None
    why_closed: str = ""

    @classmethod
    def new(cls, choice: Choice, schema: Schema, settings: Settings, calibrates: bool) -> "Fitted":
        method = Method.of(choice, settings.seed)
        _check_goal(method, schema, settings)
        trainee = Trainee(method.strategy, schema, settings)
        twin = Twin(untrained(choice, schema, settings)) if calibrates else None
        return cls(method.name, choice, method.options, trainee, twin)

    @property
    def needs(self) -> Needs:
        return self.trainee.strategy.needs

    def learn(
        self,
        x: torch.Tensor,
        y: torch.Tensor,
        group: torch.Tensor,
        task: pd.Categorical,
        same_task: bool = False,
    ) -> None:
        """Tasks arrive in the order of their categories."""
        if self.why_closed:
            raise ConfigError(f"{self.why_closed} Call fit with every task.")
        task = spelt_as(self.tasks, task)
        names = list(dict.fromkeys([*self.tasks, *task.categories]))
        limits.require_at_most(len(names), limits.TASKS, "Tasks", "Merge some.")
        rows = Rows(x, y, group, numbers_in(names, task))
        pending = {number: rows[rows.task == number] for number in rows.task.unique().tolist()}
        self._check({names[number]: own for number, own in pending.items()}, same_task)
        self.tasks, self.why_closed = names, "An earlier call left the strategy half trained."
        schedule = Schedule.of(pending, names, True, self.trainee.settings)
        order = [names.index(name) for name in _learn(self.trainee, schedule)]
        self.met |= {names[task]: _noted(pending[task], self.trainee.schema) for task in order}
        if self.twin:
            taught = {task: self.twin.hold_out(task, pending[task]) for task in order}
            _learn(self.twin.trainee, replace(schedule, tasks=taught, lookahead=1))
        self.calibration = self.twin.calibration() if self.twin else None
        self.why_closed = f"{self.name} takes all tasks at once." if self.needs.offline else ""

    def rare_values(self, encoding: Encoding) -> RareValues:
        met = [self.met[name] for name in self.tasks]
        noted = {"tasks": np.array([one.rows for one in met])}
        if all(one.groups for one in met):
            noted["groups"] = np.sum([one.groups for one in met], axis=0)
            noted["classes"] = np.sum([one.classes for one in met], axis=0)
        held = self.twin.held.values() if self.twin else ()
        return RareValues.of(self.trainee, encoding, noted, held, "Call fit again.")

    def without_rows(self, encoding: Encoding, rare: RareValues) -> "Fitted":
        """`encoding` is without the `rare` values."""
        schema, other = self.trainee.schema, copy(self)
        schema = replace(
            schema,
            features=encoding.outputs,
            groups=tuple(withheld(schema.groups, rare.groups)),
            classes=tuple(withheld(schema.classes, rare.classes)),
        )
        other.trainee, other.twin = untrained(self.choice, schema, self.trainee.settings), None
        without_rows(self.trainee, other.trainee)
        other.tasks = withheld(self.tasks, rare.tasks)
        met = (self.met[name]._replace(sketch=()) for name in self.tasks)
        other.met = dict(zip(other.tasks, met, strict=True))
        other.why_closed = "This copy lacks the kept rows that learning needs."
        return other

    def _check(self, tasks: dict[str, Rows], same_task: bool) -> None:
        again = {name: rows for name, rows in tasks.items() if name in self.met}
        check_late_labels(self.name, self.trainee.strategy, again, self.met)
        if not same_task:
            check_own_rows(again, self.met, "same_task=True")
        check_tasks(self.name, self.trainee.strategy, self.trainee.schema, tasks, self.tasks)
        later = list(tasks) if self.met else list(tasks)[1:]
        unused = [name for name in later if tasks[name].has_label.any()]
        if unused and self.needs.later_labels == "unused":
            log.warning("Warning: %s does not use the labels of %s.", self.name, listed(unused))


def untrained(choice: Choice, schema: Schema, settings: Settings) -> Trainee:
    return Trainee(Method.of(choice, settings.seed).strategy, schema, settings)


def _learn(trainee: Trainee, schedule: Schedule) -> list[str]:
    """The tasks, in the order in which it took them."""
    with run_environment(trainee.settings.threads), trainee.launched(Devices(trainee.settings)):
        return [name for step in learn_stream(trainee, schedule) for name in step["tasks"]]


def _noted(rows: Rows, schema: Schema) -> Met:
    groups = rows.group.bincount(minlength=schema.n_groups).tolist()
    classes = rows.y[rows.has_label].long().bincount(minlength=schema.n_classes).tolist()
    return Met(len(rows), sum(classes), groups, sketch_of(rows), classes)


def _check_goal(method: Method, schema: Schema, settings: Settings) -> None:
    """Nothing is scored here, so a goal that the strategy does not read would have no effect."""
    check_settings(method.name, method.strategy, settings)
    check_tasks(method.name, method.strategy, schema, {})
    is_set = (settings.criterion, settings.budget) != (Settings.criterion, Settings.budget)
    if is_set and not method.strategy.needs.objective:
        raise ConfigError(
            f"{method.name} reads neither criterion nor budget. Set its own options, or correct "
            f"it: {{'name': 'blind_shift', 'scorer': {method.name!r}}}."
        )
