"""Derives ``result.json`` from a run's header and the counts of its steps."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from lifelong_fair import __version__
from lifelong_fair.metrics import regression
from lifelong_fair.metrics.figures import (
    PROBE_METRICS,
    Counts,
    Floats,
    PairGaps,
    group_rows,
    mean_over_tasks,
    near_constant,
    positive_rates,
    scores_per_task,
    summarise,
    task_rows,
)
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
_version = cache(version)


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


def numeric_step_figures(sums: Floats, others: dict[str, Floats]) -> dict[str, Any]:
    """`step_figures` for a numeric label. `others` are per-task figures that sums cannot give."""
    rows = regression.group_rows(sums).sum(axis=1)
    means = {name: mean_over_tasks(values, rows) for name, values in others.items()}
    figures: dict[str, Any] = to_json(
        {
            "metrics": regression.summarise(sums) | means,
            "squared_gaps": regression.squared_gaps(sums),
            "per_task": regression.per_task(sums) | others,
        }
    )
    return figures


def build_record(
    header: dict[str, Any],
    steps: list[dict[str, Any]],
    tallies: dict[str, np.ndarray],
    probes: dict[str, float],
) -> dict[str, Any]:
    """`tallies` are the final model's counts, or for a numeric label its sums, by part."""
    tasks, final = header["tasks"], steps[-1]
    matrices = {name: _matrix(steps, name, len(tasks)) for name in final["per_task"]}
    step_of = {name: index for index, step in enumerate(steps) for name in step["tasks"]}
    transfer = transfer_per_task(matrices, np.array([step_of[name] for name in tasks]))
    by_task = {name: matrix[-1] for name, matrix in matrices.items()} | transfer
    describe = _from_sums if header["target"] == "numeric" else _from_counts
    rows, by_group, facts = describe(header, tallies)
    metrics = {
        **final["metrics"],
        **{name: mean_over_tasks(values, rows.sum(axis=1)) for name, values in transfer.items()},
        **dict.fromkeys(PROBE_METRICS),
        **probes,
        **{name: _by_task_and_group(values, header) for name, values in by_group.items()},
    }
    record: dict[str, Any] = to_json(
        {
            "format_version": RESULT_FORMAT,
            **header,
            "order": list(step_of),
            "metrics": metrics,
            "undefined_tasks": {name: np.isnan(values).sum() for name, values in by_task.items()},
            "per_task": _by_task(by_task, header),
            "test_rows": _by_task_and_group(rows, header),
            "train_seconds": sum(step["train_seconds"] for step in steps),
            "kept_rows": final["kept_rows"],
            "versions": {
                "lifelong_fair": __version__,
                "python": platform.python_version(),
                **{library: _version(library) for library in _LIBRARIES},
            },
            **facts,
            "matrices": matrices,
            "steps": [{k: v for k, v in step.items() if k != "per_task"} for step in steps],
        }
    )
    return record


def implied_by_counts(header: dict[str, Any], counts: dict[str, Counts]) -> dict[str, Any]:
    """The keys of a record, or their parts, that follow from its final counts alone."""
    test, budget = counts["test"], header["config"]["budget"]
    rows, by_group, facts = _from_counts(header, counts)
    named = {name: _by_task_and_group(values, header) for name, values in by_group.items()}
    implied: dict[str, Any] = to_json(
        {
            "metrics": summarise(test, budget) | named,
            "per_task": _by_task(scores_per_task(test, budget), header),
            "test_rows": _by_task_and_group(rows, header),
            **facts,
        }
    )
    return implied


def _from_counts(
    header: dict[str, Any], tallies: dict[str, Counts]
) -> tuple[Counts, dict[str, Floats], dict[str, Any]]:
    """Test rows and figures by task and group, and the keys that depend on the kind of label."""
    counts, budget = tallies["test"], header["config"]["budget"]
    pair_gaps = PairGaps.from_counts(counts)
    flagged = zip(header["tasks"], near_constant(counts), strict=True)
    facts = {
        "validation_metrics": summarise(tallies["validation"], budget),
        "near_constant_tasks": [task for task, flag in flagged if flag],
        "gap_is_noisy": pair_gaps.noisy(budget),
        "group_pairs": _pairs(pair_gaps, header["groups"], budget),
        "counts": tallies,
    }
    return group_rows(counts), {"positive_rate": positive_rates(counts)}, facts


def _from_sums(
    header: dict[str, Any], tallies: dict[str, Floats]
) -> tuple[Counts, dict[str, Floats], dict[str, Any]]:
    sums = tallies["test"]
    flagged = zip(header["tasks"], regression.constant(sums), strict=True)
    facts = {
        "validation_metrics": regression.summarise(tallies["validation"]),
        "near_constant_tasks": [task for task, flag in flagged if flag],
        "sums": tallies,
    }
    return regression.group_rows(sums), {"mean_prediction": regression.group_means(sums)}, facts


def _matrix(steps: list[dict[str, Any]], name: str, n_tasks: int) -> Floats:
    """Step x task. A task that was added to a saved run has no figure at the earlier steps."""
    rows = [step["per_task"][name] for step in steps]
    return np.array([row + [None] * (n_tasks - len(row)) for row in rows], dtype=float)


def _by_task(figures: dict[str, Floats], header: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        task: {name: values[number] for name, values in figures.items()}
        for number, task in enumerate(header["tasks"])
    }


def _by_task_and_group(values: np.ndarray, header: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rows = zip(header["tasks"], values, strict=True)
    return {task: dict(zip(header["groups"], row, strict=True)) for task, row in rows}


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
