"""Rows in Avalanche's vocabulary: datasets, experiences and benchmarks."""

import json
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor
from torch.utils.data import Dataset, TensorDataset

from lifelong_fair.errors import DataError, RecordError, first_line
from lifelong_fair.metrics.criteria import Target
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.safe_writes import write_text
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows


def avalanche_benchmark(
    parts: dict[str, list[Rows]], names: list[str], target: Target = "binary"
) -> Any:
    """A stream per part, and in each an experience per name."""
    benchmarks = import_avalanche().benchmarks
    datasets = {part: [_dataset(rows, target) for rows in tasks] for part, tasks in parts.items()}
    scenario = benchmarks.with_task_labels(benchmarks.benchmark_from_datasets(**datasets))
    for part, tasks in parts.items():
        for experience, rows, name in zip(scenario.streams[part], tasks, names, strict=True):
            experience.rows, experience.task_name = rows, name
    return scenario


def as_experience(rows: Rows, index: int) -> Any:
    """Experience number `index`, alone in its stream. Its task label is 0, as for one head."""
    one_task = Rows(rows.held, rows.y, rows.group, torch.zeros_like(rows.task))
    experience = avalanche_benchmark({"train": [one_task]}, [str(index)]).train_stream[0]
    experience.current_experience = index
    return experience


class _PixelPairs(Dataset[tuple[Tensor, Tensor]]):
    """Avalanche keeps whole datasets for its buffers, so the pixels stay bytes."""

    def __init__(self, x: Pixels, y: Tensor) -> None:
        self._x, self._y = x, y

    def __len__(self) -> int:
        return len(self._y)

    def __getitem__(self, index: Any) -> tuple[Tensor, Tensor]:
        return self._x[index].as_floats(), self._y[index]


def _dataset(rows: Rows, target: Target) -> Any:
    utils = import_avalanche().benchmarks.utils
    has_classes = KINDS[target].has_classes
    y = rows.y.nan_to_num(-1).long() if has_classes else rows.y
    attributes = [
        utils.DataAttribute(y.tolist(), "targets"),
        utils.DataAttribute(rows.group.tolist(), "sensitive"),
        utils.DataAttribute(rows.task.tolist(), "targets_task_labels", use_in_getitem=True),
    ]
    pairs = _PixelPairs(rows.held, y) if isinstance(rows.held, Pixels) else TensorDataset(rows.x, y)
    plain = utils.AvalancheDataset([pairs], data_attributes=attributes)
    return utils.as_taskaware_classification_dataset(plain) if has_classes else plain


def import_avalanche() -> Any:
    """The ``avalanche`` module, imported quietly. It is slow, and writes in the home folder."""
    config = Path("~/.avalanche/config.json").expanduser()
    if "avalanche" not in sys.modules:
        # Its own write is not atomic, so one of several parallel runs could read half a file.
        with suppress(OSError, RecordError):
            if not config.exists():
                write_text(config, json.dumps({"dataset_location": str(config.parent / "data")}))
    try:
        # Importing it draws random numbers, which would change a seeded run.
        with warnings.catch_warnings(action="ignore"), isolate_rng(include_cuda=False):
            import avalanche
    except (OSError, ValueError) as error:
        raise DataError(
            f"Avalanche could not start: {first_line(error)}. It needs to create and read "
            "~/.avalanche/config.json: delete that file, or set HOME to a writable folder."
        ) from error
    return avalanche
