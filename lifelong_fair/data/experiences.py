"""Rows in Avalanche's vocabulary. Importing this imports Avalanche, so it is done late."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset, TensorDataset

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
    def dataset(self) -> Any:
        """The same rows for Avalanche's own strategies. A hidden class is -1."""
        rows, utils = self.rows, _avalanche.utils
        y = rows.y.nan_to_num(-1).long() if self._has_classes else rows.y
        attributes = [
            utils.DataAttribute(y.tolist(), "targets"),
            utils.DataAttribute(rows.group.tolist(), "sensitive"),
            utils.DataAttribute(rows.task.tolist(), "targets_task_labels", use_in_getitem=True),
        ]
        is_bytes = isinstance(rows.held, Pixels)
        pairs = _PixelPairs(rows.held, y) if is_bytes else TensorDataset(rows.x, y)
        plain = utils.AvalancheDataset([pairs], data_attributes=attributes)
        return utils.as_taskaware_classification_dataset(plain) if self._has_classes else plain


class _PixelPairs(Dataset[tuple[Tensor, Tensor]]):
    """Avalanche keeps whole datasets for its buffers, so the pixels stay bytes."""

    def __init__(self, x: Pixels, y: Tensor) -> None:
        self._x, self._y = x, y

    def __len__(self) -> int:
        return len(self._y)

    def __getitem__(self, index: Any) -> tuple[Tensor, Tensor]:
        return self._x[index].as_floats(), self._y[index]


def lazy_scenario(train: Iterable[Experience]) -> Any:
    """A benchmark whose ``train_stream`` makes each experience as it is asked for."""
    # Avalanche would keep every experience of a generator.
    return _avalanche.CLScenario([_avalanche.CLStream("train", chain(train))])


def eager_scenario(**streams: Sequence[Experience]) -> Any:
    """A benchmark whose streams can be indexed."""
    return _avalanche.CLScenario([_avalanche.EagerCLStream(*stream) for stream in streams.items()])
