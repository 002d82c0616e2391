"""The user's own data as a benchmark: files, DataFrames, or an Avalanche benchmark."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.data.avalanche_images import as_bytes, channels_last
from lifelong_fair.data.avalanche_import import import_avalanche
from lifelong_fair.data.benchmark import Benchmark, TableBenchmark
from lifelong_fair.errors import ConfigError, DataError, unknown
from lifelong_fair.metrics.criteria import Target
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.readers.files.opening import Opening, open_sheets
from lifelong_fair.readers.roles import Names, Value
from lifelong_fair.readers.tabulate import build_table, tabulate
from lifelong_fair.readers.task_table import TaskTable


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
    encoding
        Of text files, such as cp1250 or gbk. UTF-8, UTF-16 and Windows-1252 need none.
    """

    data: Any = None
    sheet: str | None = None
    title: str | None = None
    encoding: str | None = None
    implied_options = {"encoding": None}

    def __post_init__(self) -> None:
        if isinstance(self.data, int | float):
            self.data = str(self.data)
        if self.data is None or isinstance(self.data, list | tuple):
            raise ConfigError("--data must be one file, folder or quoted glob, or a DataFrame.")
        if self.title is None and isinstance(self.data, str | Path):
            named = [part for part in Path(self.data).absolute().parts if not set(part) & set("*?")]
            self.title = named[-1].partition(".")[0]
        self.title = self.title or "own_data"
        super().__post_init__()

    def load(self) -> TaskTable:
        with open_sheets(self.data, Opening(self, self.sheet, self.encoding)) as sheets:
            return build_table(sheets, self)


class FromAvalanche(Benchmark):
    """An existing Avalanche benchmark whose rows are vectors or images.

    Each training experience is a task, in stream order. A test experience at the same position
    adds its rows, and all are then split by the protocol. A label of -1 means none, unless the
    labels are -1 and 1 or are numeric.

    Parameters
    ----------
    scenario
        The Avalanche benchmark.
    sensitive
        The name of the datasets' `DataAttribute` that holds each row's group.
    title
        The benchmark's name in results.
    positive
        The label's value or values that count as 1. Not needed for 0/1 or -1/1.
    target
        binary, classes, or numeric if the label is a number to regress on.
    favourable
        The label's value that people want. An approval rate needs it.
    vouch
        As for a table. Its columns are x0, x1, ... or image, and label and group.
    """

    implied_options = {"positive": None, "target": "binary", "favourable": None, "vouch": ()}

    def __init__(
        self,
        scenario: Any,
        sensitive: str,
        title: str = "avalanche",
        positive: Value | tuple[Value, ...] | None = None,
        target: Target = "binary",
        favourable: Value | None = None,
        vouch: Names = (),
    ) -> None:
        self.scenario, self.sensitive, self.title = scenario, sensitive, title
        self.positive, self.target, self.favourable = positive, target, favourable
        self.vouch = vouch

    def load(self) -> TaskTable:
        streams = {name: list(stream) for name, stream in self.scenario.streams.items()}
        if not streams.get("train"):
            raise DataError(unknown("stream of the Avalanche benchmark", "train", streams))
        train, notices = streams.pop("train"), []
        test = streams.pop("test") if len(streams.get("test", ())) == len(train) else []
        for name in (name for name, experiences in streams.items() if experiences):
            why = "does not match the tasks" if name == "test" else "is neither train nor test"
            notices.append(f"The {name} stream {why}, and is unused.")
        experiences = [*enumerate(train), *enumerate(test)]
        frames = [self._collate(e.dataset).assign(task=task) for task, e in experiences]
        frame = pd.concat(frames, ignore_index=True)
        images = as_bytes(frame, notices) if "image" in frame else {}
        hidden = frame["label"] == -1
        if KINDS[self.target].has_classes and set(frame["label"].dropna()) - {-1, 1}:
            frame["label"] = frame["label"].mask(hidden)
            notices += [f"Took -1 for no label, in {hidden.sum():,} row(s)."] * bool(hidden.any())
        table = tabulate(
            frame,
            label="label",
            sensitive="group",
            task="task",
            first_task="0",
            numeric=[column for column in frame if column.startswith("x")],
            positive=self.positive,
            target=self.target,
            favourable=self.favourable,
            vouch=self.vouch,
            **images,
        )
        return replace(table, notices=(*table.notices, *notices))

    def _collate(self, dataset: Any) -> pd.DataFrame:
        kind = import_avalanche().benchmarks.utils.DataAttribute
        attributes = {name: one for name, one in vars(dataset).items() if isinstance(one, kind)}
        if self.sensitive not in attributes:
            raise DataError(unknown("DataAttribute", self.sensitive, attributes))
        rows = dataset.eval()
        items = [rows[at] for at in range(len(rows))]
        inputs = [np.asarray(item[0]) for item in items]
        if not inputs or inputs[0].ndim == 1:
            frame = pd.DataFrame(np.array(inputs, dtype=float)).add_prefix("x")
        else:
            frame = pd.DataFrame({"image": pd.Series(map(channels_last, inputs), dtype=object)})
        labels = [np.asarray(item[1]) for item in items]
        if any(label.size != 1 for label in labels):
            raise DataError("Each row's label must be one number, and not a vector.")
        groups = attributes[self.sensitive]
        return frame.assign(
            label=[label.item() for label in labels],
            group=[np.asarray(groups[at]).item() for at in range(len(rows))],
        )
