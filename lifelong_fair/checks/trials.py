"""Small runs of a strategy, on data made to find its faults."""

from collections.abc import MutableMapping, MutableSequence, MutableSet
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from lifelong_fair.config import Choice, RunConfig, Settings
from lifelong_fair.data.own_data import OwnData
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.runner.devices import Devices
from lifelong_fair.runner.execution import execute
from lifelong_fair.runner.preparation import PreparedRun, prepare
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, Checkpoint
from lifelong_fair.store.result import Result
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.tracking.observer import Header, Observer, Steps

N_FEATURES = 4


def trial_rows(sizes: tuple[int, ...], groups: int = 2) -> pd.DataFrame:
    """A task per size. x1 is a proxy for the group, and x2 shifts with the task."""
    random = np.random.default_rng(0)
    task = np.repeat(np.arange(len(sizes)), sizes)
    group = np.arange(len(task)) % groups
    x = random.normal(size=(len(task), N_FEATURES))
    x[:, 1] += group - (groups - 1) / 2
    x[:, 2] += task / 2
    label = x[:, 0] + x[:, 1] + random.normal(scale=0.5, size=len(task)) > 0
    return pd.DataFrame(x).add_prefix("x").assign(label=label, group=group, task=task)


def scores_of(result: Result) -> np.ndarray:
    """A column for each that a row gets."""
    assert result.predictions is not None
    return np.asarray(result.predictions.filter(regex="^score"))


class _Interruption(Exception):
    pass


class _InterruptEachStep(Observer):
    def learned(self, header: Header, steps: Steps) -> None:
        raise _Interruption


class Trials:
    """Runs one strategy, each time from a fresh object."""

    def __init__(self, choice: Choice, example: Strategy, scratch: Path) -> None:
        self.choice, self.example, self._scratch = choice, example, scratch
        self.task_rows = max(200, 2 * example.needs.min_task_rows)
        self.rows = trial_rows((self.task_rows,) * 3)
        self.warnings: set[str] = set()
        self._class_attributes = self._containers_of_class()

    def _containers_of_class(self) -> dict[str, str]:
        owners = [cls for cls in type(self.example).__mro__ if issubclass(cls, Strategy)]
        members = {name: value for cls in owners for name, value in vars(cls).items()}
        mutable = (MutableMapping, MutableSequence, MutableSet, Tensor, np.ndarray)
        return {
            n: repr(v)
            for n, v in members.items()
            if isinstance(v, mutable) and not n.startswith("__")
        }

    def changed_class_attributes(self) -> list[str]:
        """In one process such state outlives an interruption, so a resume alone would miss it."""
        now = self._containers_of_class()
        return [name for name, text in now.items() if self._class_attributes.get(name) != text]

    def prepared(self, rows: pd.DataFrame, all_labels: bool = False, **late: Any) -> PreparedRun:
        kind = next(kind for kind in KINDS.values() if kind.target in self.example.needs.targets)
        kind = Classes if rows["label"].nunique() > 2 else kind
        if not kind.has_classes:
            rows = rows.assign(label=rows["label"] + rows["x0"])
        roles: dict[str, Any] = {"label": "label", "sensitive": "group", "task": "task"}
        # In so few rows, a feature may give the label by chance.
        roles["vouch"] = [f"x{at}" for at in range(N_FEATURES)]
        data = OwnData(data=rows, target=kind.target, first_task="0", **roles)
        everywhere = all_labels or self.example.needs.later_labels == "required"
        settings = Settings(labelled="all" if everywhere and not late else 1, probes=False, **late)
        return prepare(RunConfig(Choice(data), self.choice, settings))

    def run(
        self, rows: pd.DataFrame, all_labels: bool = False, folder: Path | None = None
    ) -> Result:
        run = self.prepared(rows, all_labels)
        result = execute(run, Devices(run.settings), folder)
        self.warnings |= run.trainee.context.warnings
        return result

    def run_with_late_labels(self, labels_of: str | float) -> None:
        run = self.prepared(self.rows, label_delay=1, labels_of=labels_of)
        execute(run, Devices(run.settings), None)

    @cached_property
    def reference(self) -> Result:
        return self.run(self.rows, folder=self._scratch / "reference")

    def scores_when_loaded(self) -> np.ndarray:
        """Of the reference's test rows, by a fresh object and the checkpoint."""
        run = self.prepared(self.rows)
        run.trainee.restore(Checkpoint.load(self._scratch / "reference" / CHECKPOINT_FILE))
        scores, _ = run.trainee.predict(run.stream.all_rows("test"))
        return np.asarray(pd.DataFrame(scores.numpy(), run.stream.test_origin.index).sort_index())

    def run_with_interruptions(self, all_labels: bool = False) -> Result:
        """Stop after every step, and go on from the checkpoint alone."""
        rows, folder = self.rows, self._scratch / f"interrupted-{all_labels}"
        for _ in self.reference.record["steps"]:
            run = self.prepared(rows, all_labels)
            with suppress(_Interruption):
                execute(run, Devices(run.settings), folder, _InterruptEachStep())
        run = self.prepared(rows, all_labels)
        return execute(run, Devices(run.settings), folder)
