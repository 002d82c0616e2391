"""Corrects a record whose means weighted a partly labelled task by all its rows."""

from typing import Any

import numpy as np

from lifelong_fair.json_values import to_json
from lifelong_fair.metrics.figures import CHANCE, COIN_TOSS, fair_accuracy, mean_over_tasks
from lifelong_fair.metrics.intervals import SCORE
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.store.lineage import inherited_steps
from lifelong_fair.store.matrices import is_whole

CORRECTED = (
    "This run was saved when a partly labelled task was weighted by all its rows. Its means are "
    "now weighted by labelled rows, so they differ from those in its files."
)


def reweighted(record: dict[str, Any]) -> dict[str, Any]:
    """`record` itself, unless a task is partly labelled. The figures by task were always right."""
    objective = objective_of(record)
    tallies = {part: np.array(tally) for part, tally in record[objective.tally_key].items()}
    if not any(_is_partly_labelled(objective, tally) for tally in tallies.values()):
        return record

    def with_means(metrics: dict[str, Any], by_task: dict[str, Any]) -> dict[str, Any]:
        means = {
            name: mean_over_tasks(np.array(values, float), objective.weights(tallies["test"], name))
            for name, values in by_task.items()
            if name in metrics and name != objective.group_figure and "corrected" not in name
        }
        if SCORE in means:
            gap = np.array(metrics[objective.criterion.corrected], float)
            accuracy, chance = means["balanced_accuracy"], metrics.get(CHANCE, COIN_TOSS)
            means[SCORE] = float(fair_accuracy(accuracy, gap, objective.budget, chance))
        return dict(metrics | to_json(means))

    steps = []
    for at, step in enumerate(record["steps"]):
        # The tallies do not cover the rows of a run that this one added tasks to.
        by_task = {name: matrix[at] for name, matrix in record["matrices"].items()}
        if at >= inherited_steps(record) and all(map(is_whole, by_task.values())):
            step = step | {"metrics": with_means(step["metrics"], by_task)}
        steps.append(step)
    tasks = [record["per_task"][task] for task in record["tasks"]]
    final = {name: [task[name] for task in tasks] for name in tasks[0]}
    return record | {
        "metrics": with_means(record["metrics"], final),
        "validation_metrics": to_json(objective.summarise(tallies["validation"])),
        "steps": steps,
    }


def _is_partly_labelled(objective: Objective, tally: np.ndarray) -> bool:
    # A pictured accuracy is weighted by labelled rows, and a pictured gap by all.
    labelled, rows = (objective.weights(tally, figure) for figure in objective.pictured)
    return bool(((labelled > 0) & (labelled < rows)).any())
