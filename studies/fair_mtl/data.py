"""A benchmark's rows, split and scaled as the paper does."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lifelong_fair import DataError, TaskTable
from lifelong_fair.data.split import split_tasks
from lifelong_fair.metrics.figures import MIN_GROUP_ROWS
from lifelong_fair.strategies.multitask.frames import Design
from lifelong_fair.strategies.multitask.moments import Codes, Floats, Sample

# The paper's gap needs a finite set of outputs, which a continuous label has to be given.
EVEN_LEVELS = 20
MIN_TASKS = 3


@dataclass(frozen=True)
class Repetition:
    """One draw of 70% training and 30% test rows per task, and of the tasks that count as new.

    Features and labels are standardised on all training rows; `levels` are in those units.
    """

    train: Sample
    test: Sample
    is_new: np.ndarray
    levels: Floats
    binary: bool

    @classmethod
    def draw(
        cls, table: TaskTable, seed: int, group_input: bool, new_share: float | None
    ) -> "Repetition":
        splits = split_tasks(table, seed)
        train = np.concatenate([part for split in splits for part in split[:2]])
        test = np.concatenate([split.test for split in splits])
        features = table.features
        if group_input:
            features = pd.concat([features, pd.Series(table.group, name="(group)")], axis=1)
        design = Design.fit(features.iloc[train], (), standardise=True)
        label = table.label.astype(float)
        mean, scale = label[train].mean(), label[train].std()
        levels = np.unique(label)
        if not table.recipe.label_values:
            levels = np.linspace(levels[0], levels[-1], EVEN_LEVELS)
        codes = (column.codes.astype(np.int64) for column in (table.group, table.task))
        rows = Sample(design.transform(features), (label - mean) / scale, *codes)
        is_new = _new_tasks(rows[test], len(table.tasks), seed, new_share)
        binary = table.recipe.target == "binary"
        return cls(rows[train], rows[test], is_new, (levels - mean) / scale, binary)

    def part(self, rows: Sample, new: bool) -> Sample:
        """The rows of the new tasks or of the others, with their tasks numbered from 0."""
        chosen = self.is_new == new
        rows = rows[chosen[rows.task]]
        return replace(rows, task=(chosen.cumsum() - 1)[rows.task])


def require_usable(name: str, table: TaskTable) -> None:
    if np.isnan(table.label).any():
        raise DataError(f"The study needs a label on every row, and {name} has blank ones.")
    if table.media or table.recipe.classes:
        raise DataError(
            f"The study takes no images, texts or --target classes, and {name} has some."
        )
    if len(table.tasks) < MIN_TASKS:
        raise DataError(f"The study needs {MIN_TASKS} tasks, and {name} has {len(table.tasks)}.")


def folds_of(rows: Sample, count: int, seed: int) -> Codes:
    """Each row's fold, dealt in turn within its task and group."""
    order = np.lexsort((np.random.default_rng(seed).random(len(rows)), rows.group, rows.task))
    return order.argsort() % count


def _new_tasks(test: Sample, n_tasks: int, seed: int, share: float | None) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(n_tasks)
    members = test.members(n_tasks)
    has_gap = [(np.bincount(test.group[members[t]]) >= MIN_GROUP_ROWS).sum() > 1 for t in order]
    # The first has a gap to measure, if any task does.
    order = np.roll(order, -int(np.argmax(has_gap)))
    return np.isin(np.arange(n_tasks), order[: max(1, round((share or 0) * n_tasks))])
