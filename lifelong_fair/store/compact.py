"""A record cut down to what a ranking reads, and built up again. The counts stay exact."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

import numpy as np

from lifelong_fair.objectives.figures import summarise
from lifelong_fair.store.derivation import implied_by_counts
from lifelong_fair.store.result import IDENTITY, RESULT_FORMAT

COMPACT = "compact"
"""The key that marks a record which was built up from a compact one."""
_WHOLE = (
    *("benchmark", "strategy", "seed", *IDENTITY, "target", "tasks", "groups", "needs"),
    *("sees_group", "versions", "kept_rows", "counts"),
)
_ALONG_THE_STREAM = ("accuracy", "balanced_accuracy", "dp_gap")
_MATRICES = ("balanced_accuracy", "dp_gap")
_AT_A_TIME = 32
Record = Mapping[str, Any]


def compacted(record: Record, pictured: bool) -> dict[str, Any]:
    """Matrices and hedge weights are kept only if `pictured`: a report draws one seed's."""
    implied = summarise(np.array(record["counts"]["test"]), record["config"]["budget"])
    metrics = {k: v for k, v in record["metrics"].items() if not isinstance(v, dict)}
    steps, numbers = record["steps"], {task: at for at, task in enumerate(record["tasks"])}
    matrices = {name: values for name, values in record["matrices"].items() if name in _MATRICES}
    # By column and by number, which compresses better than a dict per step.
    return {key: record[key] for key in _WHOLE} | {
        "train_seconds": round(record["train_seconds"], 2),
        "metrics": _rounded({k: v for k, v in metrics.items() if k not in implied}, 5),
        "learned": [[numbers[task] for task in step["tasks"]] for step in steps],
        "stream": _rounded({n: [step["metrics"][n] for step in steps] for n in _ALONG_THE_STREAM}),
        "divergences": _rounded([step["divergences"] for step in steps], 3),
        "matrices": _rounded(matrices, 3) if pictured else {},
        "hedge_weights": _rounded(_hedge_weights(steps), 3) if pictured else [],
    }


def expanded(compacts: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """Each as a ``result.json`` in which what `compacted` dropped is absent."""

    def shared(compact: Record) -> tuple[object, ...]:
        return compact["tasks"], compact["groups"], compact["config"]["budget"]

    for _, alike in groupby(compacts, shared):
        while batch := list(islice(alike, _AT_A_TIME)):
            counts = {
                part: np.array([one["counts"][part] for one in batch], dtype=np.int64)
                for part in ("validation", "test")
            }
            yield from map(_expanded, batch, implied_by_counts(dict(batch[0]), counts))


def _expanded(compact: Record, implied: Record) -> dict[str, Any]:
    tasks, weights = compact["tasks"], compact["hedge_weights"]
    steps = [
        {
            "tasks": [tasks[number] for number in learned],
            "metrics": {name: values[at] for name, values in compact["stream"].items()},
            "divergences": compact["divergences"][at],
            "report": {"hedge_weights": weights[at]} if weights else {},
        }
        for at, learned in enumerate(compact["learned"])
    ]
    return {
        "format_version": RESULT_FORMAT,
        COMPACT: True,
        **{key: compact[key] for key in (*_WHOLE, "train_seconds", "matrices")},
        "notices": [],
        "order": [task for step in steps for task in step["tasks"]],
        **implied,
        "metrics": compact["metrics"] | implied["metrics"],
        "steps": steps,
    }


def _hedge_weights(steps: list[dict[str, Any]]) -> list[Any]:
    weights = [step["report"].get("hedge_weights") for step in steps]
    return weights if all(weights) else []


def _rounded(value: Any, digits: int = 4) -> Any:
    if isinstance(value, Mapping):
        return {key: _rounded(item, digits) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item, digits) for item in value]
    return round(value, digits) if isinstance(value, float) else value
