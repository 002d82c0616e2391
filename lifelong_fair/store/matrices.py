"""A record's ``matrices``: a figure by step and task, and which of those are measured.

A row is a list with a value for each task. In a long stream most steps score only a task or two,
and their rows are mappings from the task's number, as text. So a record grows in line with tasks.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lifelong_fair.metrics.figures import Floats
from lifelong_fair.store.lineage import BEFORE, EVALUATED, Steps

SHORT_STREAM = 40
"""The most tasks of a stream that is not *long*."""
PARTS = 10
Matrix = Sequence[Any]


def scores_all_tasks(step: int, n_steps: int) -> bool:
    """With ``--scored end``. A long stream's first step does, and the last of each of `PARTS`."""
    ends_a_part = (step + 1) * PARTS // n_steps > step * PARTS // n_steps
    return n_steps <= SHORT_STREAM or not step or ends_a_part


def matrix_of(steps: Steps, name: str, n_tasks: int) -> Matrix:
    """A task that a step did not evaluate, or that was added later, has no figure."""
    rows: list[dict[int, Any]] = []
    for step in steps:
        if BEFORE in step:
            task, figures = step[BEFORE]
            rows[-1][task] = figures[name][0]
        values = step["per_task"][name]
        rows.append(dict(zip(step.get(EVALUATED, range(len(values))), values, strict=True)))
    return [
        {str(task): value for task, value in row.items()}
        if n_tasks > SHORT_STREAM and len(row) < n_tasks
        else np.array([*map(row.get, range(n_tasks))], dtype=float)
        for row in rows
    ]


def is_whole(row: Any) -> bool:
    return not isinstance(row, Mapping)


def dense(matrix: Matrix, n_tasks: int) -> Floats:
    """Step x task, with NaN for what was not measured."""
    values = np.full((len(matrix), n_tasks), np.nan)
    for own, row in zip(values, matrix, strict=True):
        tasks, held = (slice(None), row) if is_whole(row) else ([*map(int, row)], [*row.values()])
        own[tasks] = np.array(held, dtype=float)
    return values


def picked(matrix: Matrix, steps: Iterable[int]) -> Floats:
    """Each task's figure, at the step that is given for it."""
    rows = enumerate(matrix[step] for step in steps)
    return np.array([row[t] if is_whole(row) else row.get(str(t)) for t, row in rows], dtype=float)
