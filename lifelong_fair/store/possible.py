"""Refuses a record that no run can have written. It may be a stranger's, and whole or compact."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lifelong_fair.errors import RecordError, first_line
from lifelong_fair.metrics.figures import PROBE_METRICS
from lifelong_fair.readers.doubts import merged
from lifelong_fair.store.lineage import ALONE, NOT_ALONE
from lifelong_fair.store.matrices import Matrix, is_whole

Record = Mapping[str, Any]
ALONG_THE_STREAM = ("accuracy", "balanced_accuracy", "dp_gap")
MATRICES = ("balanced_accuracy", "dp_gap")
BEYOND_COUNTS = {
    **dict.fromkeys(("auc", *PROBE_METRICS), 0),
    **{f"{kind}_{name}": -1 for kind in ("forgetting", "forward_transfer") for name in MATRICES},
    **dict.fromkeys(("forgetting_accuracy", "forward_transfer_accuracy"), -1),
}
"""The figures that counts cannot give, each with its least value. The most is 1."""
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
# So that no sum or product of counts overflows.
_MOST_ROWS = 10**9


def require_possible(record: Record, where: object) -> None:
    """Of a label that has classes, since no other is ranked."""
    try:
        fault = next(_faults(record), None) if "counts" in record else None
    except MALFORMED as error:
        raise RecordError(f"{where} is damaged: {first_line(error)}.") from error
    if fault:
        raise RecordError(f"{where} is not a true record: {fault}.")


def _faults(record: Record) -> Iterator[str]:
    tasks, classes = record["tasks"], len(record.get("classes", ())) or 2
    shape = len(tasks), len(record["groups"]), classes + 1, classes
    for part in ("validation", "test"):
        counts = np.array(record["counts"][part])
        if counts.shape != shape:
            yield f"its {part} counts do not fit its tasks, groups and classes"
        if counts.dtype.kind != "i" or counts.min() < 0 or counts.max() > _MOST_ROWS:
            yield f"its {part} counts are not all whole numbers from 0 to {_MOST_ROWS:,}"
    yield from _faults_of_metrics(record)
    if not all(type(n) is str for one in merged(record.get("doubts", ())) for n in one["columns"]):
        yield "its doubts do not name columns"
    if type(record["kept_rows"]) is not int or not 0 <= record["kept_rows"] <= _MOST_ROWS:
        yield f"its kept_rows is {record['kept_rows']!r:.40}"
    yield from _faults_of_limits(record)
    if not 0 <= (record["train_seconds"] or 0) < math.inf:
        yield f"its train_seconds is {record['train_seconds']}"
    steps = len(record.get("learned") or record["steps"])
    for name in ALONG_THE_STREAM:
        if "stream" in record:
            values = record["stream"][name]
        else:
            values = [step["metrics"][name] for step in record["steps"]]
        if len(values) != steps or not _are_within(values, 0):
            yield f"its {name} along the stream is not a share at each step"
    for name in MATRICES if record["matrices"] else ():
        rows = record["matrices"][name]
        if len(rows) != steps or not _are_rows_of_shares(rows, len(tasks)):
            yield f"its matrix of {name} is not a share for each step and task"


def _are_rows_of_shares(rows: Matrix, n_tasks: int) -> bool:
    numbers = set(map(str, range(n_tasks)))
    return all(
        len(row) == n_tasks and _are_within(row, 0)
        if is_whole(row)
        else row.keys() <= numbers and _are_within(row.values(), 0)
        for row in rows
    )


def _faults_of_limits(record: Record) -> Iterator[str]:
    """An earlier release measured neither, and had no memory limit."""
    held, limit = record.get("state_bytes"), record["config"].get("memory")
    if (held is not None or limit) and not (type(held) is int and 0 <= held <= (limit or 2**62)):
        yield f"its state_bytes is {held!r:.40}" + f", with a memory of {limit}" * bool(limit)
    if record.get("row_scoring") not in (None, ALONE, *NOT_ALONE):
        yield f"its row_scoring is {record['row_scoring']!r:.40}"


def _faults_of_metrics(record: Record) -> Iterator[str]:
    metrics, derived = record["metrics"], record.get("validation_metrics", ())
    for name, value in metrics.items():
        if name in BEYOND_COUNTS:
            if not _are_within([value], BEYOND_COUNTS[name]):
                yield f"its {name} is {value}"
        elif name not in derived and name != "positive_rate":
            # A ranking would pool it with the others, and reads one called `chance`.
            yield f"no run gives its figure {name!r:.40}"
    larger, *probes = (metrics.get(name) for name in PROBE_METRICS)
    if larger != max((auc for auc in probes if auc is not None), default=None):
        yield "its probe_auc is not the larger of its probes'"


def _are_within(values: Iterable[float | None], least: int) -> bool:
    return all(value is None or least - 1e-9 <= value <= 1 + 1e-9 for value in values)
