"""The user's own data as a benchmark: files, DataFrames, or an Avalanche benchmark."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.data.benchmark import Benchmark, TableBenchmark
from lifelong_fair.data.experiences import import_avalanche
from lifelong_fair.errors import ConfigError, DataError, unknown
from lifelong_fair.ingest.tabulate import build_table, tabulate
from lifelong_fair.ingest.task_table import TaskTable
from lifelong_fair.ingest.user_files import open_sheets


class OwnData(TableBenchmark):
    """Your own table or tables.

    Parameters
    ----------
    data
        A file, a folder or a glob; in Python also a DataFrame, or a dict of them by task.
    sheet
        The sheet of a workbook, where several have the columns.
    title
        The benchmark's name in results. The default is the file's or folder's name.
    """

    data: Any = None
    sheet: str | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.data, int | float):
            self.data = str(self.data)
        if not isinstance(self.data, str | Path | pd.DataFrame | dict):
            raise ConfigError("--data must be one file, folder or quoted glob, or a DataFrame.")
        if self.title is None and isinstance(self.data, str | Path):
            named = [part for part in Path(self.data).absolute().parts if not set(part) & set("*?")]
            self.title = named[-1].partition(".")[0]
        self.title = self.title or "own_data"
        super().__post_init__()

    def load(self) -> TaskTable:
        with open_sheets(self.data, self.named_columns, self.sheet) as sheets:
            return build_table(sheets, self)


class FromAvalanche(Benchmark):
    """An existing Avalanche benchmark whose rows are vectors with a binary label.

    Each training experience is a task, in stream order. A test experience at the same position
    adds its rows, and all are then split by the protocol.

    Parameters
    ----------
    scenario
        The Avalanche benchmark.
    sensitive
        The name of the datasets' `DataAttribute` that holds each row's group.
    title
        The benchmark's name in results.
    """

    def __init__(self, scenario: Any, sensitive: str, title: str = "avalanche") -> None:
        self.scenario, self.sensitive, self.title = scenario, sensitive, title

    def load(self) -> TaskTable:
        train = list(self.scenario.streams["train"])
        test = list(self.scenario.streams.get("test", ()))
        matched = len(test) == len(train)
        experiences = [*enumerate(train), *enumerate(test if matched else ())]
        frames = [self._collate(e.dataset).assign(task=task) for task, e in experiences]
        frame = pd.concat(frames, ignore_index=True)
        features = [column for column in frame if column.startswith("x")]
        roles = {"label": "label", "sensitive": "group", "task": "task", "first_task": "0"}
        table = tabulate(frame, **roles, numeric=features)
        if matched or not test:
            return table
        unused = "The test stream does not match the tasks, and is unused."
        return replace(table, notices=(*table.notices, unused))

    def _collate(self, dataset: Any) -> pd.DataFrame:
        kind = import_avalanche().benchmarks.utils.DataAttribute
        attributes = {name: one for name, one in vars(dataset).items() if isinstance(one, kind)}
        if self.sensitive not in attributes:
            raise DataError(unknown("DataAttribute", self.sensitive, attributes))
        rows = dataset.eval()
        if len(rows) and np.ndim(rows[0][0]) != 1:
            raise DataError(
                "Each row must be a vector of features: images and text are not supported."
            )
        items = [rows[at] for at in range(len(rows))]
        frame = pd.DataFrame(np.array([np.asarray(item[0]) for item in items], dtype=float))
        label = np.array([float(item[1]) for item in items])
        groups = attributes[self.sensitive]
        return frame.add_prefix("x").assign(
            label=np.where(label == -1, np.nan, label),
            group=[np.asarray(groups[at]).item() for at in range(len(rows))],
        )
