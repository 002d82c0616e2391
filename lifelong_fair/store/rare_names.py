"""The tasks, groups and classes of a record that only a few people are in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lifelong_fair.data.rarity import FEW_PEOPLE, withheld
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.registry import is_built_in_benchmark
from lifelong_fair.store.lineage import LATE

Record = Mapping[str, Any]
# A record counts only the rows that were held out, which are under half.
_FEW_HELD_OUT = FEW_PEOPLE / 2


def rare_names(record: Record) -> dict[str, list[int]]:
    """Positions by key, if there are any. A built-in benchmark's names are public."""
    if is_built_in_benchmark(record["config"]["benchmark"]["name"]):
        return {}
    objective = objective_of(record)
    tally = np.sum(list(record[objective.tally_key].values()), axis=0)
    if objective.criterion.by_steps:  # Each task's tally includes those before it.
        order = [*map(record["tasks"].index, record["order"])]
        tally[order] = np.diff(tally[order], axis=0, prepend=0)
    rows = objective.group_rows(tally)
    sizes = {"tasks": rows.sum(axis=1), "groups": rows.sum(axis=0)}
    if record["config"]["scored"] == "live":  # The first task's rows are not counted.
        sizes["tasks"][0] = FEW_PEOPLE
    if "classes" in record:
        sizes["classes"] = tally.sum(axis=(0, 1, 3))[:-1]
    rare = {key: np.flatnonzero(own < _FEW_HELD_OUT).tolist() for key, own in sizes.items()}
    return {key: positions for key, positions in rare.items() if positions}


def without_rare_names(record: Record) -> dict[str, Any]:
    """In the parts that are logged, which leave out notices and reports."""
    renamed = {key: withheld(record[key], at) for key, at in rare_names(record).items()}
    task, group = (
        dict(zip(record[key], renamed.get(key) or record[key], strict=True))
        for key in ("tasks", "groups")
    )

    def by_task(values: Record) -> dict[str, Any]:
        return {task[name]: value for name, value in values.items()}

    def figures(metrics: Record) -> dict[str, Any]:
        tables = {name: one for name, one in metrics.items() if isinstance(one, dict)}
        return dict(metrics) | {
            name: {task[t]: {group[g]: v for g, v in row.items()} for t, row in table.items()}
            for name, table in tables.items()
        }

    steps = [
        step
        | {"tasks": [task[name] for name in step["tasks"]]}
        | {key: by_task(step[key]) for key in ("divergences", LATE) if key in step}
        for step in record["steps"]
    ]
    return {
        **record,
        **renamed,
        **{key: figures(record[key]) for key in ("metrics", "validation_metrics")},
        "order": [task[name] for name in record["order"]],
        "per_task": by_task(record["per_task"]),
        "steps": steps,
    }
