"""The train, validation and test split. It never looks at a label."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifelong_fair.metrics.figures import rows_by_task
from lifelong_fair.readers.sheet import fold
from lifelong_fair.readers.task_table import TaskTable

Positions = NDArray[np.int64]
VALIDATION_SHARE = 0.14
TEST_SHARE = 0.30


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
    """
    members = rows_by_task(table.task.codes, len(table.tasks))
    if all_rows:
        return [Split(rows, rows[:0], rows[:0]) for rows in members]
    if table.people is not None:
        draw = _uniform(table.people, seed)
        part = (draw < TEST_SHARE).astype(int) + (draw < TEST_SHARE + VALIDATION_SHARE)
        return [Split(*(rows[part[rows] == which] for which in range(3))) for rows in members]
    return [
        _split_task(name, positions, table.group.codes[positions], seed)
        for name, positions in zip(table.tasks, members, strict=True)
    ]


def _uniform(hashes: NDArray[np.uint64], seed: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each hash, by multiplying with a random odd number modulo 2^64."""
    return (hashes * np.uint64(np.random.PCG64(seed).random_raw() | 1)) / 2**64


def _split_task(name: str, positions: Positions, group: Positions, seed: int) -> Split:
    entropy = [seed, zlib.crc32(fold(name).encode())]
    # A bit generator's raw stream is the same in every NumPy release; its methods' are not.
    shuffled = np.random.PCG64(entropy).random_raw(len(positions)).argsort(kind="stable")
    part = np.zeros(len(positions), dtype=np.int8)
    for code in np.unique(group):
        members = shuffled[group[shuffled] == code]
        n_test = round(TEST_SHARE * len(members))
        n_validation = round(VALIDATION_SHARE * len(members))
        part[members[:n_test]] = 2
        part[members[n_test : n_test + n_validation]] = 1
    return Split(*(positions[part == which] for which in range(3)))
