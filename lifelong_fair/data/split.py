"""The train, validation and test split. It never looks at a label."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifelong_fair.errors import ConfigError
from lifelong_fair.metrics.figures import rows_by_task
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.task_table import TaskTable

Positions = NDArray[np.int64]
VALIDATION_SHARE = 0.14
TEST_SHARE = 0.30
SPARED_SHARE = 0.1
"""Of the training rows, for validation, where a table brings test rows alone."""
TRAIN, VALIDATION, TEST = range(3)


class Split(NamedTuple):
    """One task's rows, as ascending positions in the table."""

    train: Positions
    validation: Positions
    test: Positions


def split_tasks(table: TaskTable, seed: int, all_rows: bool = False) -> list[Split]:
    """Split each task within each group, unless `all_rows` are for training.

    A task's split depends on the seed, its name and which of its rows share a group, so neither
    the other tasks nor the groups' names can move it. With `table.people`, a row's side depends
    on the seed and its person alone, and so is the same in every task and in any learned later.
    A table's own split is kept, and a part that it lacks is drawn from its training rows.
    """
    members = rows_by_task(table.task.codes, len(table.tasks))
    if all_rows:
        return [Split(rows, rows[:0], rows[:0]) for rows in members]
    part = _parts(table, members, seed)
    return [Split(*(rows[part[rows] == which] for which in range(3))) for rows in members]


def _parts(table: TaskTable, members: Sequence[Positions], seed: int) -> NDArray[np.int8]:
    if table.people is not None:
        if table.part is not None:
            raise ConfigError("This benchmark brings its own split. Leave out --split-by.")
        draw = _uniform(table.people, seed)
        return (draw < TEST_SHARE).astype(np.int8) + (draw < TEST_SHARE + VALIDATION_SHARE)
    if table.part is None:
        part, shares = np.full(len(table), TRAIN, np.int8), (TEST_SHARE, VALIDATION_SHARE)
    else:
        part = table.part.copy()
        shares = TEST_SHARE * (TEST not in part), SPARED_SHARE * (VALIDATION not in part)
    for name, rows in zip(table.tasks, members, strict=True):
        rows = rows[part[rows] == TRAIN]
        part[rows] = _drawn(name, table.group.codes[rows], seed, *shares)
    return part


def _uniform(hashes: NDArray[np.uint64], seed: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each hash, by multiplying with a random odd number modulo 2^64."""
    return (hashes * np.uint64(np.random.PCG64(seed).random_raw() | 1)) / 2**64


def _drawn(
    task: str, group: Positions, seed: int, test_share: float, validation_share: float
) -> NDArray[np.int8]:
    entropy = [seed, zlib.crc32(fold(task).encode())]
    # A bit generator's raw stream is the same in every NumPy release; its methods' are not.
    shuffled = np.random.PCG64(entropy).random_raw(len(group)).argsort(kind="stable")
    part = np.full(len(group), TRAIN, np.int8)
    for code in np.unique(group):
        members = shuffled[group[shuffled] == code]
        n_test = round(test_share * len(members))
        n_validation = round(validation_share * len(members))
        part[members[:n_test]] = TEST
        part[members[n_test : n_test + n_validation]] = VALIDATION
    return part
