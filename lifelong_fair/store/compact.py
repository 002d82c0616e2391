"""A record cut down to what a ranking reads, and built up again. The counts stay exact."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby, islice
from typing import Any

import numpy as np

from lifelong_fair.errors import RecordError, listed
from lifelong_fair.json_values import to_json
from lifelong_fair.metrics.kinds import named_outcome, objective_of
from lifelong_fair.store.derivation import implied_by_counts
from lifelong_fair.store.identity import IDENTITY, REVISIONS
from lifelong_fair.store.possible import ALONG_THE_STREAM, BEYOND_COUNTS, MATRICES
from lifelong_fair.store.rare_names import rare_names
from lifelong_fair.store.result import RESULT_FORMAT

COMPACT = "compact"
"""The key that marks a record which was built up from a compact one."""
_WHOLE = (
    *("benchmark", "strategy", "seed", *IDENTITY, "target", "tasks", "groups", "needs"),
    *("sees_group", "versions", "kept_rows", "state_bytes", "row_scoring", "counts"),
    *("strategy_version", "strategy_id", "has_own_version", "implied", "favourable", "run_id"),
)
_BY_STEP = ("learned", "stream", "divergences", "series")
_AT_A_TIME = 32
Record = Mapping[str, Any]


def compacted(record: Record, pictured: bool) -> dict[str, Any]:
    """Matrices and series are kept only if `pictured`: a report draws one seed's."""
    if rare := [record[key][at] for key, own in rare_names(record).items() for at in own]:
        raise RecordError(
            f"An archive of {record['benchmark']} would name what only a few people are in: "
            f"{listed(rare, 8)}. Leave such tasks out with --min-task-rows, merge such groups or "
            "classes, and run it again."
        )
    implied = objective_of(record).summarise(np.array(record["counts"]["test"]))
    metrics = {k: v for k, v in record["metrics"].items() if not isinstance(v, dict)}
    steps, numbers = record["steps"], {task: at for at, task in enumerate(record["tasks"])}
    matrices = {name: values for name, values in record["matrices"].items() if name in MATRICES}
    # By column and by number, which compresses better than a dict per step.
    return _whole(record) | {
        "train_seconds": _rounded(record["train_seconds"], 2),
        "metrics": _rounded({k: v for k, v in metrics.items() if k not in implied}, 5),
        "learned": [[numbers[task] for task in step["tasks"]] for step in steps],
        "stream": _rounded({n: [step["metrics"][n] for step in steps] for n in ALONG_THE_STREAM}),
        "divergences": _rounded([step["divergences"] for step in steps], 3),
        "matrices": _rounded(matrices, 3) if pictured else {},
        "series": _rounded(to_json(series_of(record)), 4) if pictured else {},
    }


def _whole(record: Record) -> dict[str, Any]:
    optional = ("classes", "doubts", REVISIONS, *["label_values"] * bool(named_outcome(record)))
    return {key: record[key] for key in (*_WHOLE, *filter(record.__contains__, optional))}


def expanded(compacts: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each as a ``result.json`` in which what `compacted` dropped is absent."""

    def shared(compact: Record) -> tuple[object, ...]:
        return compact["tasks"], compact["groups"], objective_of(compact)

    for _, alike in groupby(compacts, shared):
        while batch := list(islice(alike, _AT_A_TIME)):
            counts = {
                part: np.array([one["counts"][part] for one in batch], dtype=np.int64)
                for part in ("validation", "test")
            }
            for compact, implied in zip(batch, implied_by_counts(batch[0], counts), strict=True):
                record = with_steps(unfolded(compact))
                yield record | implied | {"metrics": record["metrics"] | implied["metrics"]}


def unfolded(compact: Record) -> dict[str, Any]:
    """As `expanded`, less what follows from counts, and less what `with_steps` adds."""
    tasks, learned, series = compact["tasks"], compact["learned"], compact["series"]
    columns = compact["divergences"], *compact["stream"].values(), *series.values()
    if not all(isinstance(one, list) and len(one) >= len(learned) for one in columns):
        raise ValueError("a record lacks some of its steps")
    return {
        "format_version": RESULT_FORMAT,
        COMPACT: True,
        **_whole(compact),
        **{key: compact[key] for key in ("train_seconds", "matrices", *_BY_STEP)},
        "notices": [],
        "order": [tasks[number] for step in learned for number in step],
        "metrics": {k: v for k, v in compact["metrics"].items() if k in BEYOND_COUNTS},
    }


def with_steps(record: dict[str, Any]) -> dict[str, Any]:
    """An `unfolded` record with its ``steps``. Few need them: a board shows one setting's."""
    if "steps" in record:
        return record
    steps = [
        {
            "tasks": [record["tasks"][number] for number in learned],
            "metrics": {name: values[at] for name, values in record["stream"].items()},
            "divergences": record["divergences"][at],
            "report": {name: values[at] for name, values in record["series"].items()},
        }
        for at, learned in enumerate(record["learned"])
    ]
    return {key: value for key, value in record.items() if key not in _BY_STEP} | {"steps": steps}


def series_of(record: Record) -> dict[str, np.ndarray]:
    """The strategy's named series that hold numbers at every step, each as step x part."""
    found = {}
    for name in record["needs"]["series"]:
        with suppress(KeyError, TypeError, ValueError):
            values = np.array([step["report"][name] for step in record["steps"]], dtype=float)
            found[name] = values.reshape(len(values), -1)
    return {name: values for name, values in found.items() if values.size}


def _rounded(value: Any, digits: int = 4) -> Any:
    if isinstance(value, Mapping):
        return {key: _rounded(item, digits) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item, digits) for item in value]
    return round(value, digits) if isinstance(value, float) else value
