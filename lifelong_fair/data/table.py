"""A dataset divided into tasks, before any split or encoding."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lifelong_fair.errors import DataError, unknown


@dataclass(frozen=True, eq=False)
class TaskTable:
    """Rows with a label, a group and a task. `from_frame` builds one from a DataFrame.

    Attributes
    ----------
    features : DataFrame
        Float and categorical columns. Neither the group nor the task is among them.
    label : float32 array
        0, 1, or NaN where it is blank.
    group, task : Categorical
        The tasks' categories are in order of arrival, the labelled task first.
    origin : DataFrame
        Columns that identify a row in ``predictions.parquet``; at least ``row``.
    lookahead : int or None
        The benchmark's own limit on re-ordering, such as 1 for tasks in time order.
    notices : tuple of str
        What the user should know about how the data was read.
    """

    features: pd.DataFrame
    label: NDArray[np.float32]
    group: pd.Categorical
    task: pd.Categorical
    origin: pd.DataFrame
    lookahead: int | None = None
    notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.label)

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(self.task.categories)

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(self.group.categories)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        label: str,
        positive: object,
        sensitive: str,
        task: str,
        order: Sequence[str] = (),
        min_task_rows: int = 1,
    ) -> "TaskTable":
        """Divide `frame` into tasks. Its index is taken for each row's position in the source.

        `order` names the leading tasks; the rest follow by name. Without it the largest is first.
        """
        for column in (label, sensitive, task):
            if column not in frame:
                raise DataError(unknown("column", column, frame.columns))
        sizes = frame[task].astype(str).value_counts().sort_index()
        sizes = sizes[sizes >= min_task_rows]
        for name in order:
            if name not in sizes:
                raise DataError(unknown("task", name, sizes.index))
        names = list(dict.fromkeys([*(order or [sizes.idxmax()]), *sizes.index]))
        frame = frame[frame[task].astype(str).isin(names)]
        features = frame.drop(columns=[label, sensitive, task]).reset_index(drop=True)
        numeric = features.select_dtypes("number").columns
        return cls(
            features.astype({c: float if c in numeric else "category" for c in features}),
            (frame[label] == positive).where(frame[label].notna()).to_numpy(np.float32),
            pd.Categorical(frame[sensitive].astype(str)),
            pd.Categorical(frame[task].astype(str), names),
            pd.DataFrame({"row": frame.index}),
        )

    def fingerprint(self) -> str:
        """A SHA-256 of every value that a run depends on."""
        digest = hashlib.sha256()

        def add(name: str, values: pd.Categorical | NDArray[np.floating]) -> None:
            if isinstance(values, pd.Categorical):
                digest.update(json.dumps([name, *map(str, values.categories)]).encode())
                digest.update(values.codes.astype("<i4").tobytes())
            else:
                digest.update(json.dumps(name).encode())
                # NaN and zero each have more than one bit pattern.
                digest.update((np.where(np.isnan(values), np.inf, values) + 0.0).astype("<f8"))

        for name, column in self.features.items():
            add(name, column.array if column.dtype == "category" else column.to_numpy())
        add("label", self.label)
        add("group", self.group)
        add("task", self.task)
        return digest.hexdigest()
