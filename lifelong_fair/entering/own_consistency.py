"""The figures of a record that its other figures rule out."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lifelong_fair.objectives.figures import Counts, labelled_rows, mean_over_tasks, share
from lifelong_fair.objectives.kinds import objective_of
from lifelong_fair.store.derivation import transfer_per_task
from lifelong_fair.store.possible import ALONG_THE_STREAM, MATRICES

# An archive keeps three digits of a matrix, and forgetting is a difference of two.
_ROUNDING = 0.0011


def inconsistencies(record: Mapping[str, Any]) -> Iterator[str]:
    """`record` was built up from a compact one, so what counts can give is derived from them."""
    tasks, steps, metrics = record["tasks"], record["steps"], record["metrics"]
    counts, objective = np.array(record["counts"]["test"]), objective_of(record)
    if sorted(record["order"]) != sorted(tasks):
        yield "order of tasks"
        return
    if counts.shape[-1] == 2 and not _is_reachable(metrics.get("auc"), counts):
        yield "auc"
    for name in ALONG_THE_STREAM:
        if _differ(steps[-1]["metrics"][name], metrics[name]):
            yield f"{name} along the stream"
    if not record["matrices"]:
        return
    matrices = {name: np.array(record["matrices"][name], dtype=float) for name in MATRICES}
    for name, matrix in matrices.items():
        means = [mean_over_tasks(row, objective.weights(counts, name)) for row in matrix]
        final = [record["per_task"][task][name] for task in tasks]
        if _differ(matrix[-1], final) or _differ(means, [s["metrics"][name] for s in steps]):
            yield f"matrix of {name}"
    step_of = {task: at for at, step in enumerate(steps) for task in step["tasks"]}
    for name, values in transfer_per_task(matrices, np.array([step_of[t] for t in tasks])).items():
        if _differ(mean_over_tasks(values, objective.weights(counts, name)), metrics.get(name)):
            yield name


def _is_reachable(auc: float | None, counts: Counts) -> bool:
    """A ROC curve passes through the point that the counts give, and never falls."""
    confusion = counts[:, :, :2].sum(axis=1)
    recalls = share(confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=2))
    ends = recalls.prod(axis=1), 1 - (1 - recalls).prod(axis=1)
    least, most = (mean_over_tasks(end, labelled_rows(counts)) for end in ends)
    return bool(np.isnan(least)) if auc is None else least - _ROUNDING <= auc <= most + _ROUNDING


def _differ(one: Any, other: Any) -> bool:
    a, b = (np.array(values, dtype=float) for values in (one, other))
    return not np.allclose(a, b, rtol=0, atol=_ROUNDING, equal_nan=True)
