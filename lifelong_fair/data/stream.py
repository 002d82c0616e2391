"""A table as a stream of tasks: split, encoded, and with hidden labels removed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch

from lifelong_fair.config import Settings
from lifelong_fair.data.drift import with_usual
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.experiences import avalanche_benchmark
from lifelong_fair.data.rarity import with_rare
from lifelong_fair.data.split import Positions, Split, split_tasks
from lifelong_fair.errors import DataError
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
        are numeric), the same data as whole tensors in ``rows``, and ``task_name``.
    tasks : tuple of str
        Task names by task number.
    arrival : tuple of int
        Task numbers in order of arrival. The three streams are in this order.
    test_origin : DataFrame
        What identifies each row of the test stream, indexed by its position in the table.
    wholes : dict
        The parts whose tasks are slices of one `Rows`, so that their images are held once.
    """

    parts: dict[str, list[Rows]]
    schema: Schema
    encoding: Encoding
    recipe: Recipe
    tasks: tuple[str, ...]
    arrival: tuple[int, ...]
    test_origin: pd.DataFrame
    wholes: dict[str, Rows] = field(default_factory=dict)

    @cached_property
    def scenario(self) -> Any:
        """Built when it is first asked for: importing Avalanche takes seconds."""
        names = [self.tasks[task] for task in self.arrival]
        return avalanche_benchmark(self.parts, names, self.schema.target)

    def train_rows(self, task: int) -> Rows:
        return self.parts["train"][self.arrival.index(task)]

    def all_rows(self, part: str) -> Rows:
        """Every task's "train", "validation" or "test" rows."""
        return Rows.concat([self.wholes[part]] if part in self.wholes else self.parts[part])


def build_stream(table: TaskTable, settings: Settings) -> Stream:
    """Split and encode `table`. Only test rows keep the labels that `settings` hides."""
    splits = split_tasks(table, settings.seed, settings.all_rows)
    if pd.Series(table.label[splits[0].train]).nunique() < 2:
        wanted = READERS[table.recipe.target].variety
        raise DataError(
            f"The training rows of the first task, {table.tasks[0]!r}, do not hold {wanted} "
            "of the label. Start from a task with more labelled rows."
        )
    inputs = list(table.groups) if settings.sensitive_input else []
    encoding = Encoding.fit(table.features, splits[0].train, inputs, table.media)
    encoding = with_rare(encoding, table.features, table.group.codes, table.people)
    encoding = with_usual(encoding, table.features, table.task.codes)
    later = np.arange(1, len(table.tasks))
    if settings.order == "shuffled":
        later = later[np.random.PCG64(settings.seed).random_raw(len(later)).argsort()]
    return assemble_stream(table, splits, encoding, (0, *later.tolist()), settings)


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
        rows = encode_rows(
            table, encoding, np.concatenate([getattr(splits[t], part) for t in tasks])
        )
        if settings.labelled == "all" or part == "test":
            return rows
        return rows.with_labels(rows.y.masked_fill(rows.task >= taught, torch.nan))

    # A task's training rows share no memory with any others, since a strategy is given them.
    parts = {"train": [encoded("train", [task]) for task in arrival]}
    wholes = {part: encoded(part, arrival) for part in ("validation", "test")}
    for part, rows in wholes.items():
        ends = np.cumsum([0, *(len(getattr(splits[task], part)) for task in arrival)])
        parts[part] = [rows[start:end] for start, end in pairwise(ends)]

    test_positions = np.concatenate([splits[task].test for task in arrival])
    if not (len(test_positions) or settings.all_rows):
        why = "no group has two rows in any of them"
        why = why if table.people is None else "none of their people falls among the test rows"
        raise DataError(f"The tasks are too small to split: {why}.")
    schema = schema_of(encoding, table.groups, table.recipe, settings)
    test_origin = table.origin.iloc[test_positions]
    return Stream(parts, schema, encoding, table.recipe, table.tasks, arrival, test_origin, wholes)


def schema_of(
    encoding: Encoding, groups: tuple[str, ...], recipe: Recipe, settings: Settings
) -> Schema:
    goal = recipe.target, settings.criterion, settings.budget
    outcome = recipe.favourable, settings.approval_rate
    return Schema(encoding.outputs, groups, *goal, recipe.classes, encoding.image_shape, *outcome)


def encode_rows(table: TaskTable, encoding: Encoding, positions: Positions) -> Rows:
    group = table.group.codes[positions].astype(np.int64)
    task = table.task.codes[positions].astype(np.int64)
    media = {name: medium.of_rows(positions) for name, medium in table.media.items()}
    x = encoding.inputs(table.features.iloc[positions], group, media)
    return Rows(x, *map(torch.from_numpy, (table.label[positions], group, task)))
