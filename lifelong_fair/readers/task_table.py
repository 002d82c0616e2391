"""A dataset divided into tasks, before any split or encoding."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair.readers.doubts import Doubt
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.readers.sheet import fold


@dataclass(frozen=True, eq=False)
class Medium:
    """A column of images or texts, as numbers.

    Attributes
    ----------
    values : array
        For each distinct one, its float32 vector or its uint8 pixels (3, side, side).
    codes : array
        Each row's position among them; -1 for an empty text.
    reading : dict
        The ``size`` of images, and any ``model`` with the ``digest`` of its files.
    fingerprint : str
        Of the rows' bytes and `reading`. Vectors would differ from one processor to the next.
    """

    values: np.ndarray
    codes: NDArray[np.int64]
    reading: dict[str, Any]
    fingerprint: str

    @property
    def is_pixels(self) -> bool:
        return "model" not in self.reading

    def of_rows(self, positions: NDArray[np.int64]) -> "Medium":
        return replace(self, codes=self.codes[positions])


@dataclass(frozen=True, eq=False)
class TaskTable:
    """Rows with a label, a group and a task. `tabulate` builds one from a DataFrame.

    Attributes
    ----------
    features : DataFrame
        Float and categorical columns. Neither the group nor the task is among them.
    label : float32 array
        0 or 1, a position in ``recipe.classes``, or a number; NaN where it is blank.
    group, task : Categorical
        The tasks' categories are in order of arrival, the labelled task first.
    origin : DataFrame
        Columns that identify a row in ``predictions.parquet``.
    recipe : Recipe
        How to read more rows the same way.
    lookahead : int or None
        The benchmark's own limit on re-ordering, such as 1 for tasks in time order.
    notices : tuple of str
        What the user should know about how the data was read.
    people : uint64 array or None
        With ``split_by``, a number that is the same for all rows of one person.
    media : mapping of name to Medium
        The columns of images and texts, which are not among `features`.
    doubts : tuple of Doubt
        Why its figures may mislead. Records keep each one's kind and columns, and boards show them.
    part : int8 array or None
        For data that brings its own split: 0 for a training row, 1 for validation and 2 for test.
    """

    features: pd.DataFrame
    label: NDArray[np.float32]
    group: pd.Categorical
    task: pd.Categorical
    origin: pd.DataFrame
    recipe: Recipe
    lookahead: int | None = None
    notices: tuple[str, ...] = ()
    people: NDArray[np.uint64] | None = None
    media: Mapping[str, Medium] = field(default_factory=dict)
    doubts: tuple[Doubt, ...] = ()
    part: NDArray[np.int8] | None = None

    def __len__(self) -> int:
        return len(self.label)

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(self.task.categories)

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(self.group.categories)

    @cached_property
    def labels_by_task(self) -> NDArray[np.int64]:
        """How many rows of each task have a label."""
        return np.bincount(self.task.codes[~np.isnan(self.label)], minlength=len(self.tasks))

    def fingerprint(self) -> str:
        """A SHA-256 of every value that a run depends on."""
        digest = hashlib.sha256()

        def add(name: str, values: pd.Categorical | NDArray[np.floating]) -> None:
            if isinstance(values, pd.Categorical):
                digest.update(json.dumps([*map(fold, [name, *values.categories])]).encode())
                digest.update(values.codes.astype("<i4").tobytes())
            else:
                digest.update(json.dumps(fold(name)).encode())
                # NaN and zero each have more than one bit pattern.
                digest.update((np.where(np.isnan(values), np.inf, values) + 0.0).astype("<f8").data)

        for name, column in self.features.items():
            add(name, column.array if column.dtype == "category" else column.to_numpy())
        add("label", self.label)
        add("group", self.group)
        add("task", self.task)
        if self.people is not None:
            digest.update(self.people.astype("<u8").data)
        if self.part is not None:
            add("part", self.part.astype(float))
        for name, medium in self.media.items():
            digest.update(json.dumps([fold(name), medium.fingerprint]).encode())
        # Records name the classes, and two of them are not learned as a binary label is.
        if self.recipe.classes:
            digest.update(json.dumps([*map(fold, self.recipe.classes)]).encode())
        # Counts are scored otherwise, so its runs must not share a leaderboard with the others.
        if self.recipe.favourable is not None:
            digest.update(json.dumps(["favourable", self.recipe.favourable]).encode())
        return digest.hexdigest()
