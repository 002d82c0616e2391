"""Derives ``result.json`` from a run's header and the counts of its steps."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from lifelong_fair import __version__
from lifelong_fair.metrics.figures import (
    Counts,
    Floats,
    PairGaps,
    group_rows,
    mean_over_tasks,
    positive_rates,
    scores_per_task,
    summarise,
    task_rows,
)
from lifelong_fair.metrics.probes import PROBE_METRICS
from lifelong_fair.metrics.transfer import transfer_per_task
from lifelong_fair.record.json_values import to_json
from lifelong_fair.record.result import RESULT_FORMAT

NEAR_CONSTANT = 0.02
_ROWS_TO_TELL = 10
_LIBRARIES = (
    "torch",
    "lightning",
    "torchmetrics",
    "avalanche-lib",
    "wandb",
    "numpy",
    "pandas",
    "scikit-learn",
)


def step_figures(counts: Counts, auc: Floats, budget: float) -> dict[str, Any]:
    """What a step's entry keeps of its test counts, over all tasks, learned or not."""
    figures: dict[str, Any] = to_json(
        {
            "metrics": summarise(counts, budget) | {"auc": mean_over_tasks(auc, task_rows(counts))},
            "squared_gaps": PairGaps.from_counts(counts).squared,
            "per_task": scores_per_task(counts, budget) | {"auc": auc},
        }
    )
    return figures


def build_record(
    header: dict[str, Any],
    steps: list[dict[str, Any]],
    final_counts: dict[str, Counts],
    probes: dict[str, float],
) -> dict[str, Any]:
    tasks, groups, budget = header["tasks"], header["groups"], header["config"]["budget"]
    final, counts = steps[-1], final_counts["test"]
    matrices = {name: _matrix(steps, name, len(tasks)) for name in final["per_task"]}
    step_of = {name: index for index, step in enumerate(steps) for name in step["tasks"]}
    transfer = transfer_per_task(matrices, np.array([step_of[name] for name in tasks]))
    by_task = {name: matrix[-1] for name, matrix in matrices.items()} | transfer
    pair_gaps = PairGaps.from_counts(counts)
    metrics = {
        **final["metrics"],
        **{name: mean_over_tasks(values, task_rows(counts)) for name, values in transfer.items()},
        **dict.fromkeys(PROBE_METRICS),
        **probes,
        "positive_rate": _by_task_and_group(positive_rates(counts), tasks, groups),
    }
    record: dict[str, Any] = to_json(
        {
            "format_version": RESULT_FORMAT,
            **header,
            "order": list(step_of),
            "metrics": metrics,
            "validation_metrics": summarise(final_counts["validation"], budget),
            "undefined_tasks": {name: np.isnan(values).sum() for name, values in by_task.items()},
            "near_constant_tasks": _near_constant(tasks, by_task["positive_rate"], counts),
            "gap_is_noisy": pair_gaps.noisy(budget),
            "group_pairs": _pairs(pair_gaps, groups, budget),
            "per_task": {
                task: {name: values[number] for name, values in by_task.items()}
                for number, task in enumerate(tasks)
            },
            "test_rows": _by_task_and_group(group_rows(counts), tasks, groups),
            "train_seconds": sum(step["train_seconds"] for step in steps),
            "kept_rows": final["kept_rows"],
            "versions": {
                "lifelong_fair": __version__,
                "python": platform.python_version(),
                **{library: version(library) for library in _LIBRARIES},
            },
            "counts": final_counts,
            "matrices": matrices,
            "steps": [{k: v for k, v in step.items() if k != "per_task"} for step in steps],
        }
    )
    return record


def _matrix(steps: list[dict[str, Any]], name: str, n_tasks: int) -> Floats:
    """Step x task. A task that was added to a saved run has no figure at the earlier steps."""
    rows = [step["per_task"][name] for step in steps]
    return np.array([row + [None] * (n_tasks - len(row)) for row in rows], dtype=float)


def _near_constant(tasks: list[str], rates: Floats, counts: Counts) -> list[str]:
    flagged = (np.minimum(rates, 1 - rates) < NEAR_CONSTANT) & (task_rows(counts) >= _ROWS_TO_TELL)
    return [task for task, flag in zip(tasks, flagged, strict=True) if flag]


def _by_task_and_group(
    values: Counts | Floats, tasks: list[str], groups: list[str]
) -> dict[str, dict[str, Any]]:
    return {t: dict(zip(groups, row, strict=True)) for t, row in zip(tasks, values, strict=True)}


def _pairs(gaps: PairGaps, groups: list[str], budget: float) -> list[dict[str, Any]]:
    columns = {
        "groups": [[groups[a], groups[b]] for a, b in gaps.pairs],
        "gap": gaps.gaps,
        "squared_gap": gaps.squared,
        "noise": gaps.noise,
        "resolved": gaps.resolved(budget),
        "scored": gaps.scored(budget),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
