"""The streams of a user's Avalanche benchmark as one frame, with each row's task and part."""

from collections.abc import Mapping, Sized
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair import limits
from lifelong_fair.data.avalanche_images import channels_last
from lifelong_fair.data.avalanche_import import import_avalanche
from lifelong_fair.data.split import TEST, TRAIN, VALIDATION
from lifelong_fair.errors import DataError, unknown

_NAMES = {TRAIN: ("train",), TEST: ("test",), VALIDATION: ("valid", "validation", "val")}
# Avalanche renames a stream when it cuts it, or the training stream, into small experiences.
_RENAMED = ("{}", "{}_online", "original_{}")
_IF_ONLINE = "If the training stream is an online one, give the benchmark that it was cut from."


def rows_of(
    streams: Mapping[str, Any], sensitive: str, has_classes: bool, notices: list[str]
) -> pd.DataFrame:
    """The training rows, the test rows and then the validation rows, each in their stream's order.

    Beside the inputs, its columns are label, group, task and part.
    """
    spelt = {part: [f.format(n) for f in _RENAMED for n in own] for part, own in _NAMES.items()}
    names = {part: next(filter(streams.__contains__, own), "") for part, own in spelt.items()}
    if not names[TRAIN]:
        raise DataError(unknown("stream of the Avalanche benchmark", "train", streams))
    for name in (name for name in streams if name not in names.values()):
        notices.append(f"The {name} stream is not for training, validation or test, and is unused.")
    datasets = {part: _datasets(name, streams[name]) for part, name in names.items() if name}
    tasks = len(datasets[TRAIN])
    if not tasks or not all(map(len, datasets[TRAIN])):
        raise DataError("The train stream needs experiences, and each of them needs rows.")
    for part, own in datasets.items():
        if len(own) not in (0, 1, tasks):
            raise DataError(
                f"The {names[part]} stream has {len(own)} experiences and the {names[TRAIN]} "
                f"stream {tasks}, so its rows cannot be matched to tasks. It needs one for each "
                f"training experience, or a single one for all. {_IF_ONLINE}"
            )
    frames = [
        _rows(dataset, sensitive).assign(task=task, part=part)
        for part, own in datasets.items()
        for task, dataset in enumerate(own)
        if len(dataset)
    ]
    frame = pd.concat(frames, ignore_index=True)
    label = frame["label"]
    if has_classes and (hidden := label == -1).any() and set(label.dropna()) - {-1, 1}:
        frame["label"] = (label.astype("Int64") if label.dtype.kind == "i" else label).mask(hidden)
        notices.append(f"Took -1 for no label, in {hidden.sum():,} row(s).")
    by_part = dict(list(frame[["task", "task_label", "label", "part"]].groupby("part")))
    train = by_part.pop(TRAIN)
    task_labels = _task_labels(train)
    for part, rows in by_part.items():
        # Avalanche gives 0 to all rows that were given no task label.
        is_told = bool(rows["task_label"].any())
        if len(datasets[part]) < tasks:
            frame.loc[rows.index, "task"] = _dealt(rows, train, is_told, has_classes)
            notices.append(
                f"The {names[part]} stream is one set for all tasks. Its rows are dealt to the "
                "tasks that train on their like, so a task's figures are of a sample of that set."
            )
        other = rows["task_label"][rows["task_label"] != frame["task"][rows.index].map(task_labels)]
        if is_told and len(other):
            raise DataError(
                f"The {names[part]} stream has rows with task label {other.iloc[0]} where the "
                "train stream has another. Give both the same tasks, in the same order."
            )
    return frame.drop(columns="task_label")


def _task_labels(train: pd.DataFrame) -> pd.Series:
    labels = train.groupby("task")["task_label"]
    if len(mixed := np.flatnonzero(labels.nunique() > 1)):
        raise DataError(
            f"Training experience {mixed[0]} has several task labels, and here an experience is "
            "one task. Make an experience of each."
        )
    return labels.first()


def _datasets(name: str, stream: Any) -> list[Any]:
    """A lazy stream may have no end, or be used up."""
    datasets = [experience.dataset for experience in islice(stream, limits.TASKS + 1)]
    if len(datasets) > limits.TASKS:
        raise DataError(
            f"The {name} stream has over {limits.TASKS:,} experiences, which is the most tasks "
            f"that a run can have. {_IF_ONLINE}"
        )
    if not (datasets or isinstance(stream, Sized)):
        raise DataError(
            f"The {name} stream is lazy and gives no experience, as when it has been read once "
            "already. Build the benchmark again, from lists."
        )
    return datasets


def _rows(dataset: Any, sensitive: str) -> pd.DataFrame:
    kind = import_avalanche().benchmarks.utils.DataAttribute
    attributes = {name: one for name, one in vars(dataset).items() if isinstance(one, kind)}
    if sensitive not in attributes:
        raise DataError(unknown("DataAttribute", sensitive, attributes))
    rows = dataset.eval()
    items = [rows[at] for at in range(len(rows))]
    inputs = [np.asarray(item[0]) for item in items]
    if inputs[0].ndim == 1:
        frame = pd.DataFrame(np.array(inputs, dtype=float)).add_prefix("x")
    else:
        frame = pd.DataFrame({"image": pd.Series(map(channels_last, inputs), dtype=object)})
    labels = [np.asarray(item[1]) for item in items]
    if any(label.size != 1 for label in labels):
        raise DataError("Each row's label must be one number, and not a vector.")

    def values(attribute: Any) -> list[Any]:
        return [np.asarray(attribute[at]).item() for at in range(len(rows))]

    return frame.assign(
        label=[label.item() for label in labels],
        group=values(attributes[sensitive]),
        task_label=values(getattr(dataset, "targets_task_labels", [0] * len(rows))),
    )


def _dealt(rows: pd.DataFrame, train: pd.DataFrame, is_told: bool, has_classes: bool) -> pd.Series:
    """A task for each row, in proportion to the tasks' training rows of its task label and class.

    To give every task the whole set would count each row many times, and narrow every interval.
    """
    # A bit generator's raw stream is the same in every NumPy release.
    shuffled = rows.iloc[np.random.PCG64(0).random_raw(len(rows)).argsort(kind="stable")]
    keys, dealt = ["task_label"] * is_told + ["label"] * has_classes, []
    for _, alike in shuffled.groupby(["part", *keys], dropna=False):
        like = train
        for key in keys:
            # A row without a label may be of any class.
            fits = like[key].isna() | like[key].isin(alike[key].iloc[:1])
            like = like[fits] if fits.any() else like
        evenly = (2 * np.arange(len(alike)) + 1) * len(like) // (2 * len(alike))
        dealt.append(pd.Series(like["task"].to_numpy()[evenly], alike.index))
    return pd.concat(dealt)
