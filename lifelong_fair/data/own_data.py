"""The user's own data as a benchmark: files, DataFrames, or an Avalanche benchmark."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lifelong_fair.data.avalanche_images import as_bytes
from lifelong_fair.data.avalanche_streams import rows_of
from lifelong_fair.data.benchmark import Benchmark, TableBenchmark
from lifelong_fair.data.split import TRAIN
from lifelong_fair.errors import ConfigError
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

    Each training experience is a task, in stream order. Its test stream is kept as the test rows,
    and any validation stream as the validation rows. A label of -1 means none, unless the labels
    are -1 and 1 or are numeric.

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
        binary, classes, or numeric if the label is a number to regress on. The default is classes
        for integers of over two values, unless `positive` is given, and else binary.
    favourable
        The label's value that people want. An approval rate needs it.
    vouch
        As for a table. Its columns are x0, x1, ... or image, and label and group.
    """

    implied_options = {"positive": None, "target": None, "favourable": None, "vouch": ()}

    def __init__(
        self,
        scenario: Any,
        sensitive: str,
        title: str = "avalanche",
        positive: Value | tuple[Value, ...] | None = None,
        target: Target | None = None,
        favourable: Value | None = None,
        vouch: Names = (),
    ) -> None:
        self.scenario, self.sensitive, self.title = scenario, sensitive, title
        self.positive, self.target, self.favourable = positive, target, favourable
        self.vouch = vouch

    def load(self) -> TaskTable:
        has_classes, notices = KINDS[self.target or "classes"].has_classes, list[str]()
        frame = rows_of(self.scenario.streams, self.sensitive, has_classes, notices)
        part = frame.pop("part").to_numpy(np.int8)
        images = as_bytes(frame, notices) if "image" in frame else {}
        label = frame["label"]
        are_classes = label.dtype.kind in "iu" and label.nunique() > 2 and self.positive is None
        table = tabulate(
            frame,
            label="label",
            sensitive="group",
            task="task",
            first_task="0",
            numeric=[column for column in frame if column.startswith("x")],
            positive=self.positive,
            target=self.target or ("classes" if are_classes else "binary"),
            favourable=self.favourable,
            vouch=self.vouch,
            **images,
        )
        given = part[table.origin["row"]] if (part != TRAIN).any() else None
        return replace(table, notices=(*table.notices, *notices), part=given)
