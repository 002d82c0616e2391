"""Rows in Avalanche's vocabulary. Importing this imports Avalanche, so it is done late."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset

from lifelong_fair.data.avalanche_import import import_avalanche
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows

_avalanche = import_avalanche().benchmarks


class Experience(_avalanche.CLExperience):  # type: ignore[misc,name-defined]
    """One step of a stream: a task's rows, or those of all tasks for an offline strategy.

    Attributes
    ----------
    rows : Rows
        Whole tensors, which cost 40 to 130 times less to cut into batches than `dataset` does.
    tasks : mapping of task number to name
    divergences : mapping of task name to float
        The figures by which the strategy chose this task, if it did.
    late : Experience or None
        An earlier task's rows again, with the labels that have come for them by this step.
    """

    def __init__(self, rows: Rows, tasks: Mapping[int, str], has_classes: bool = True) -> None:
        super().__init__(current_experience=None, origin_stream=None)
        self.rows, self.tasks, self._has_classes = rows, dict(tasks), has_classes
        self.divergences: dict[str, float | None] = {}
        self.late: Experience | None = None
        self.task_labels = list(tasks)
        self.task_label, self.task_name = next(iter(tasks.items()))

    @cached_property
    def classes_in_this_experience(self) -> list[int]:
        y = self.rows.y[self.rows.has_label]
        return y.long().unique().tolist() if self._has_classes else []

    @property
    def pairs(self) -> "_Pairs":
        """Each row's features and label, with no attribute."""
        return _Pairs(self.rows, self._has_classes)

    @cached_property
    def dataset(self) -> Any:
        """The same rows for Avalanche's own strategies. A hidden class is -1."""
        rows, pairs, utils = self.rows, self.pairs, _avalanche.utils
        attributes = [
            utils.DataAttribute(pairs.labels(rows.y).tolist(), "targets"),
            utils.DataAttribute(rows.group.tolist(), "sensitive"),
            utils.DataAttribute(rows.task.tolist(), "targets_task_labels", use_in_getitem=True),
        ]
        plain = utils.AvalancheDataset([pairs], data_attributes=attributes)
        return utils.as_taskaware_classification_dataset(plain) if self._has_classes else plain


class _Pairs(Dataset[tuple[Tensor, Any]]):
    """Pixels stay bytes until a row is read."""

    def __init__(self, rows: Rows, has_classes: bool) -> None:
        self.rows, self._has_classes = rows, has_classes

    def labels(self, y: Tensor) -> Tensor:
        return y.nan_to_num(-1).long() if self._has_classes else y

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> tuple[Tensor, Any]:
        x, y = self.rows.held[index], self.rows.y[index]
        # A class is an int, as in the rows that Avalanche's plugins put in the same batch.
        label = (-1 if math.isnan(y) else int(y)) if self._has_classes else y
        return x.as_floats() if isinstance(x, Pixels) else x, label


def lazy_scenario(train: Iterable[Experience]) -> Any:
    """A benchmark whose ``train_stream`` makes each experience as it is asked for."""
    # Avalanche would keep every experience of a generator.
    return _avalanche.CLScenario([_avalanche.CLStream("train", chain(train))])


def eager_scenario(**streams: Sequence[Experience]) -> Any:
    """A benchmark whose streams can be indexed."""
    return _avalanche.CLScenario([_avalanche.EagerCLStream(*stream) for stream in streams.items()])
