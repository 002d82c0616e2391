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
    per_task,
    positive_rates,
    share,
    summarise,
    task_rows,
)
from lifelong_fair.metrics.probes import PROBE_METRICS
from lifelong_fair.metrics.transfer import transfer_per_task
from lifelong_fair.record.json_values import to_json
from lifelong_fair.record.result import RESULT_FORMAT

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


def step_metrics(step: dict[str, Any], budget: float) -> dict[str, float]:
    """One step's test figures over all tasks, learned or not."""
    counts = np.array(step["counts"]["test"])
    auc = mean_over_tasks(np.array(step["auc"], dtype=float), task_rows(counts))
    return summarise(counts, budget) | {"auc": auc}


def task_figures(step: dict[str, Any], budget: float) -> dict[str, Floats]:
    """One step's row of each step x task matrix."""
    counts = np.array(step["counts"]["test"])
    alone = [summarise(task[None], budget) for task in counts]
    return per_task(counts) | {
        "auc": np.array(step["auc"], dtype=float),
        "positive_rate": share(counts[..., 1].sum(axis=(1, 2)), task_rows(counts)),
        "dp_gap_corrected": np.array([figures["dp_gap_corrected"] for figures in alone]),
        "fair_accuracy": np.array([figures["fair_accuracy"] for figures in alone]),
    }


def build_record(
    header: dict[str, Any], steps: list[dict[str, Any]], probes: dict[str, float]
) -> dict[str, Any]:
    tasks, groups, budget = header["tasks"], header["groups"], header["config"]["budget"]
    final = steps[-1]
    counts = np.array(final["counts"]["test"])
    rows = [task_figures(step, budget) for step in steps]
    matrices = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    step_of = {name: index for index, step in enumerate(steps) for name in step["tasks"]}
    transfer = transfer_per_task(matrices, np.array([step_of[name] for name in tasks]))
    by_task = rows[-1] | transfer
    pair_gaps = PairGaps.from_counts(counts)
    metrics = {
        **step_metrics(final, budget),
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
            "validation_metrics": summarise(np.array(final["counts"]["validation"]), budget),
            "undefined_tasks": {name: np.isnan(values).sum() for name, values in by_task.items()},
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
            "counts": final["counts"],
            "matrices": matrices,
            "steps": [step | {"metrics": step_metrics(step, budget)} for step in steps],
        }
    )
    return record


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
