"""A table as a stream of tasks: split, encoded, and put on a schedule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
import torch

from lifelong_fair.config import Settings
from lifelong_fair.data.drift import with_usual
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.rarity import with_rare
from lifelong_fair.data.schedule import Schedule
from lifelong_fair.data.split import Positions, Split, split_tasks
from lifelong_fair.errors import DataError
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.readers.columns.labels import READERS
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.strategy.rows import Rows, Schema


@dataclass(frozen=True, eq=False)
class Stream:
    """One seed's view of a benchmark.

    Attributes
    ----------
    scenario : avalanche.benchmarks.CLScenario
        Has ``train_stream``, ``validation_stream`` and ``test_stream``, with one experience per
        task. An experience has Avalanche's ``dataset`` (hidden labels are -1, or NaN if they
        are numeric), the same data as whole tensors in ``rows``, and ``task_name``. Under a label
        delay, its ``late`` is the earlier experience whose labels come at that step, or None.
    tasks : tuple of str
        Task names by task number.
    schedule : Schedule
        The training rows, and how they reach a strategy.
    held_out : dict
        The "validation" and the "test" rows of all tasks, in order of arrival.
    test_origin : DataFrame
        What identifies each row of the test stream, indexed by its position in the table.
    """

    schedule: Schedule
    held_out: dict[str, Rows]
    schema: Schema
    encoding: Encoding
    recipe: Recipe
    tasks: tuple[str, ...]
    test_origin: pd.DataFrame

    @property
    def arrival(self) -> tuple[int, ...]:
        """Task numbers in order of arrival. The three streams are in this order."""
        return tuple(self.schedule.tasks)

    @cached_property
    def scenario(self) -> Any:
        """Built when it is first asked for: importing Avalanche takes seconds."""
        from lifelong_fair.data.experiences import Experience, eager_scenario

        def experience(part: str, task: int) -> Experience:
            rows = self.held_out_rows(part, task)
            return Experience(rows, {task: self.tasks[task]}, self.schedule.has_classes)

        held_out = {part: [experience(part, t) for t in self.arrival] for part in self.held_out}
        return eager_scenario(train=list(self.schedule.experiences()), **held_out)

    def train_rows(self, task: int) -> Rows:
        return self.schedule.rows(task)

    def held_out_rows(self, part: str, task: int) -> Rows:
        """A slice, since a task's rows lie together, so that its images are held once."""
        return self.held_out[part][self.places[part][task]]

    @cached_property
    def places(self) -> dict[str, dict[int, slice]]:
        """Where each task's rows lie among those that are `held_out`."""
        found = {}
        for part, rows in self.held_out.items():
            sizes = rows.task.bincount(minlength=len(self.tasks))[list(self.arrival)].tolist()
            ends = pairwise(accumulate(sizes, initial=0))
            found[part] = dict(zip(self.arrival, starmap(slice, ends), strict=True))
        return found

    def all_rows(self, part: str) -> Rows:
        """Every task's "train", "validation" or "test" rows."""
        is_train = part == "train"
        return Rows.concat(
            [*map(self.train_rows, self.arrival)] if is_train else [self.held_out[part]]
        )


def as_experience(rows: Rows, index: int, task_labels: bool = False) -> Any:
    """Experience number `index`, alone in its stream.

    With `task_labels`, a row's task label is its task's number. Without, it is 0, as for one head.
    """
    from lifelong_fair.data.experiences import Experience, eager_scenario

    if not task_labels:
        rows = Rows(rows.held, rows.y, rows.group, rows.task.new_zeros(()).expand(len(rows)))
    tasks = dict.fromkeys(rows.task.unique().tolist() or [0], str(index))
    experience = eager_scenario(train=[Experience(rows, tasks)]).train_stream[0]
    experience.current_experience = index
    return experience


def build_stream(table: TaskTable, settings: Settings) -> Stream:
    """Split and encode `table`. No training row keeps a label that `settings` hides."""
    splits = split_tasks(table, settings.seed, settings.all_rows)
    if pd.Series(table.label[splits[0].train]).nunique() < 2:
        wanted = READERS[table.recipe.target].variety
        raise DataError(
            f"The training rows of the first task, {table.tasks[0]!r}, do not hold {wanted} "
            "of the label. Start from a task with more labelled rows."
        )
    inputs = list(table.groups) if settings.sensitive_input else []
    encoding = Encoding.fit(table.features, splits[0].train, inputs, table.media)
    unit = table.recipe.roles.get("split_by")
    people = None if table.people is None else pd.Series(table.people, name=unit)
    encoding = with_rare(encoding, table.features, splits[0].train, table.group.codes, people)
    encoding = with_usual(encoding, table.features, table.task.codes)
    return assemble_stream(table, splits, encoding, arrival_of(table, settings), settings)


def arrival_of(table: TaskTable, settings: Settings) -> tuple[int, ...]:
    later = np.arange(1, len(table.tasks))
    if settings.order == "shuffled":
        later = later[np.random.PCG64(settings.seed).random_raw(len(later)).argsort()]
    return (0, *later.tolist())


def assemble_stream(
    table: TaskTable,
    splits: list[Split],
    encoding: Encoding,
    arrival: tuple[int, ...],
    settings: Settings,
    taught: int = 1,
) -> Stream:
    """The stream of the tasks in `arrival`, under an encoding that is already fitted.

    The first `taught` tasks of the table keep their labels on either track.
    """

    def encoded(part: str, tasks: Sequence[int]) -> Rows:
        positions = np.concatenate([getattr(splits[task], part) for task in tasks])
        return encode_rows(table, encoding, positions)

    # First, so that the training rows can take the memory that encoding these has borrowed.
    held_out = {part: encoded(part, arrival) for part in ("validation", "test")}
    # A task's training rows share no memory with any others, since a strategy is given them.
    train = {task: encoded("train", [task]) for task in arrival}
    has_classes = KINDS[table.recipe.target].has_classes
    schedule = Schedule.of(train, table.tasks, has_classes, settings, taught)
    # Labels that come late are known in the end, so a setting may be chosen by them.
    if not settings.label_delay:
        held_out["validation"] = schedule.hide_labels(held_out["validation"])

    test_positions = np.concatenate([splits[task].test for task in arrival])
    is_live = settings.scored == "live"
    if not (settings.all_rows or any(len(splits[task].test) for task in arrival[is_live:])):
        why = "no group has two rows in any of them"
        why = why if table.people is None else "none of their people falls among the test rows"
        raise DataError(f"The tasks{' after the first' * is_live} are too small to split: {why}.")
    schema = schema_of(encoding, table.groups, table.recipe, settings)
    test_origin = table.origin.iloc[test_positions]
    return Stream(schedule, held_out, schema, encoding, table.recipe, table.tasks, test_origin)


def schema_of(
    encoding: Encoding, groups: tuple[str, ...], recipe: Recipe, settings: Settings
) -> Schema:
    goal = recipe.target, settings.criterion, settings.budget
    more = recipe.favourable, settings.approval_rate, settings.memory
    return Schema(encoding.outputs, groups, *goal, recipe.classes, encoding.image_shape, *more)


def encode_rows(table: TaskTable, encoding: Encoding, positions: Positions) -> Rows:
    group = table.group.codes[positions].astype(np.int64)
    task = table.task.codes[positions].astype(np.int64)
    media = {name: medium.of_rows(positions) for name, medium in table.media.items()}
    x = encoding.inputs(table.features.iloc[positions], group, media)
    return Rows(x, *map(torch.from_numpy, (table.label[positions], group, task)))
