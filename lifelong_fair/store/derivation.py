"""Derives ``result.json`` from a run's header and the counts of its steps."""

import platform
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from itertools import compress
from typing import Any

import numpy as np

from lifelong_fair import __version__
from lifelong_fair.objectives import regression
from lifelong_fair.objectives.figures import (
    PROBE_METRICS,
    Counts,
    Floats,
    PairGaps,
    group_rows,
    mean_over_tasks,
    near_constant,
    positive_rates,
    scores_per_task,
    summaries,
    summarise,
    task_rows,
)
from lifelong_fair.objectives.transfer import transfer_per_task
from lifelong_fair.store.json_values import to_json
from lifelong_fair.store.result import RESULT_FORMAT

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


def implied_by_counts(header: dict[str, Any], counts: dict[str, Counts]) -> list[dict[str, Any]]:
    """The keys of a record, or their parts, that follow from its final counts alone.

    `counts` are those of several runs on the same tasks and groups, stacked.
    """
    test, budget = counts["test"], header["config"]["budget"]
    by_run = zip(
        _unstacked(summaries(test, budget)),
        to_json(positive_rates(test)),
        _unstacked(scores_per_task(test, budget)),
        group_rows(test).tolist(),
        _facts(header, counts),
        strict=True,
    )
    return [
        {
            "metrics": metrics | {"positive_rate": _by_task_and_group(rates, header)},
            "per_task": _by_task(per_task, header),
            "test_rows": _by_task_and_group(rows, header),
            **facts,
        }
        for metrics, rates, per_task, rows, facts in by_run
    ]


def _unstacked(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """As JSON values, a dict for each place along the first axis."""
    return _rows_of({name: to_json(values) for name, values in columns.items()})


def _rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _facts(header: dict[str, Any], counts: dict[str, Counts]) -> list[dict[str, Any]]:
    """What qualifies the figures of each of the stacked runs."""
    test, budget, tasks = counts["test"], header["config"]["budget"], header["tasks"]
    gaps = PairGaps.from_counts(test)
    groups = [[header["groups"][a], header["groups"][b]] for a, b in gaps.pairs]
    pairs = {"gap": gaps.gaps, "squared_gap": gaps.squared, "noise": gaps.noise}
    flags = {"resolved": gaps.resolved(budget), "scored": gaps.scored(budget)}
    return _rows_of(
        {
            "validation_metrics": _unstacked(summaries(counts["validation"], budget)),
            "near_constant_tasks": [list(compress(tasks, run)) for run in near_constant(test)],
            "gap_is_noisy": gaps.noisy(budget).tolist(),
            "group_pairs": [
                _rows_of({"groups": groups} | run) for run in _unstacked(pairs | flags)
            ],
        }
    )


def _from_counts(
    header: dict[str, Any], tallies: dict[str, Counts]
) -> tuple[Counts, dict[str, Floats], dict[str, Any]]:
    """Test rows and figures by task and group, and the keys that depend on the kind of label."""
    (facts,) = _facts(header, {part: counts[None] for part, counts in tallies.items()})
    test = tallies["test"]
    return group_rows(test), {"positive_rate": positive_rates(test)}, facts | {"counts": tallies}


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


def _by_task(figures: Mapping[str, Any], header: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return dict(zip(header["tasks"], _rows_of(figures), strict=True))


def _by_task_and_group(values: Iterable[Any], header: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rows = zip(header["tasks"], values, strict=True)
    return {task: dict(zip(header["groups"], row, strict=True)) for task, row in rows}
