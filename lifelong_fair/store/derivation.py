"""Derives ``result.json`` from a run's header and the counts of its steps."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from lifelong_fair import __version__
from lifelong_fair.json_values import rows_of, to_json, unstacked
from lifelong_fair.metrics import figures
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.figures import PROBE_METRICS, Counts, Floats, mean_over_tasks
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.store.lineage import (
    APPROVED,
    BEFORE,
    CALLS,
    EVALUATED,
    FITTING,
    SCORED,
    TRIAL,
    WHEN_LEARNED,
    Header,
    Steps,
    earlier_tasks,
    inherited_steps,
    unchecked_tasks,
)
from lifelong_fair.store.matrices import Matrix, matrix_of, picked
from lifelong_fair.store.migrations.reweighting import reweighted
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
_NOT_KEPT = ("per_task", FITTING, WHEN_LEARNED, TRIAL, CALLS, APPROVED, EVALUATED, BEFORE, SCORED)
_PLAIN = {"accelerator": "cpu", "precision": "32-true"}
_version = cache(version)
# +1 where a higher figure is better.
_DIRECTION = {"balanced_accuracy": 1, "dp_gap": -1, "mae": -1, "mean_gap": -1}


def step_figures(
    objective: Objective, tally: np.ndarray, per_task: dict[str, Floats]
) -> dict[str, Any]:
    """What a step's entry keeps of the test rows that it scored."""
    metrics = objective.summarise(tally)
    # The figures that only scores can give are averaged.
    for name in (n for n in per_task if n not in (*metrics, objective.group_figure)):
        metrics[name] = mean_over_tasks(per_task[name], objective.weights(tally, name))
    step = {"metrics": metrics, "squared_gaps": objective.squared_gaps(tally), "per_task": per_task}
    return dict(to_json(step))


def counted_by_task(header: Header, steps: Steps) -> dict[int, dict[str, Any]]:
    """What the steps hold under `SCORED`, for the tasks whose test rows count, in their order."""
    number = {name: at for at, name in enumerate(header["tasks"])}
    counted: dict[int, dict[str, Any]] = {}
    for step in steps:
        own = zip(step["tasks"][-len(step[SCORED]) :], step[SCORED], strict=True)
        counted |= {number[name]: one for name, one in own}
    return {t: one for t, one in counted.items() if t or header["config"]["scored"] != "live"}


def stacked(counted: Sequence[Header]) -> tuple[np.ndarray, dict[str, Floats]]:
    """The test tally and the figures of some tasks under `SCORED`."""
    names = counted[0]["figures"]
    by_task = {name: np.array([one["figures"][name] for one in counted], float) for name in names}
    return np.array([one["tallies"]["test"] for one in counted]), by_task


def _as_scored(header: Header, steps: Steps) -> tuple[dict[str, np.ndarray], dict[str, Floats]]:
    """The tallies by part and the figures, of all tasks. One that does not count has no rows."""
    counted, config = counted_by_task(header, steps), header["config"]
    some = next(iter(counted.values()))
    empty = {part: 0 * np.array(tally) for part, tally in some["tallies"].items()}
    if config["labelled"] != "all" and not config["label_delay"]:
        # No other validation rows have labels to choose a setting by.
        empty["validation"] = steps[0][SCORED][0]["tallies"]["validation"]
    left_out = {"tallies": empty, "figures": dict.fromkeys(some["figures"])}
    every = [counted.get(task, left_out) for task in range(len(header["tasks"]))]
    return {p: np.array([one["tallies"][p] for one in every]) for p in empty}, stacked(every)[1]


def build_record(
    header: dict[str, Any],
    steps: list[dict[str, Any]],
    tallies: dict[str, np.ndarray] | None,
    probes: dict[str, float],
) -> dict[str, Any]:
    """The content of ``result.json``. `tallies` are the last model's by part, if it is scored.

    ``tasks`` and ``groups`` name those axes of every array. ``counts`` is task x group x label x
    prediction, where the last label is "none"; a numeric label has ``sums`` in its place, in the
    order of `Sum`. ``train_seconds`` covers learning and ordering, and no loading or evaluation.
    ``state_bytes`` is the most that the strategy held after any call of ``learn``.
    With ``--scored seen``, a task's counts and figures are of all tasks up to it, except in
    ``matrices``. A step's ``squared_gaps`` are unbiased estimates, one for each pair of groups.

    ``run_id`` hashes the run's identity, less the ``implied`` options. ``strategy_id`` hashes the
    strategy's source, or the version that stands for it. Runs that differ in ``protocol_version``
    or ``revisions`` are never pooled. A run that ``continues`` another has ``inherited_steps``,
    the tasks ``learned_again`` with late labels, and ``unchecked_tasks`` that no figure covers.
    """
    tasks, final, objective = header["tasks"], steps[-1], objective_of(header)
    matrices = {name: matrix_of(steps, name, len(tasks)) for name in final["per_task"]}
    step_of = {name: index for index, step in enumerate(steps) for name in step["tasks"]}
    scored = final["metrics"]
    by_task = {name: picked(matrix, [-1] * len(tasks)) for name, matrix in matrices.items()}
    if tallies is None:
        tallies, by_task = _as_scored(header, steps)
        by_task |= objective.tallied_per_task(tallies["test"])
        scored = step_figures(objective, tallies["test"], by_task)["metrics"]
    learned_at = np.array([step_of[name] for name in tasks])
    transfer = transfer_per_task(matrices, learned_at, objective.criterion.by_steps)
    # An earlier task's would come from the earlier run's rows.
    for name in (name for name in transfer if name.startswith("forward")):
        transfer[name][: len(earlier_tasks(header))] = np.nan
    by_task |= transfer
    by_group = objective.by_group(tallies["test"])
    metrics = {
        **scored,
        **{
            n: mean_over_tasks(v, objective.weights(tallies["test"], n))
            for n, v in transfer.items()
        },
        **dict.fromkeys(PROBE_METRICS),
        **probes,
        objective.group_figure: _by_task_and_group(by_group[objective.group_figure], header),
    }
    record = {
        "format_version": RESULT_FORMAT,
        **header,
        **_hardware_used(header, steps),
        "order": list(step_of),
        "unchecked_tasks": unchecked_tasks(header),
        "metrics": metrics,
        "undefined_tasks": {name: np.isnan(values).sum() for name, values in by_task.items()},
        "per_task": _by_task(by_task, header),
        "test_rows": _by_task_and_group(by_group["rows"], header),
        "train_seconds": sum(step["train_seconds"] for step in steps),
        "kept_rows": final["kept_rows"],
        # A step that an earlier release took has none.
        "state_bytes": max((s["state_bytes"] for s in steps if "state_bytes" in s), default=None),
        "versions": {
            "lifelong_fair": __version__,
            "python": platform.python_version(),
            **{library: _version(library) for library in _LIBRARIES},
        },
        **objective.facts(tallies, header),
        objective.tally_key: tallies,
        "matrices": matrices,
        "steps": [{k: v for k, v in step.items() if k not in _NOT_KEPT} for step in steps],
    }
    # A step that a checkpoint brought can be corrected only with the final tallies.
    plain: dict[str, Any] = to_json(record)
    return reweighted(plain) if header["config"]["scored"] == "end" else plain


def _hardware_used(header: dict[str, Any], steps: list[dict[str, Any]]) -> dict[str, Any]:
    """The configuration says what was asked for, and this what the strategy took up."""
    own = (step[FITTING]["hardware"] for step in steps[inherited_steps(header) :])
    if used := list(filter(None, own)):
        return {"trained_on": used[-1]}
    config, notices = header["config"], header["notices"]
    if unused := [f"--{k} {config[k]}" for k, v in _PLAIN.items() if config[k] not in (v, "auto")]:
        notices = [
            *notices,
            f"Warning: {' and '.join(unused)} had no effect. {header['strategy']} never called "
            "fit, so it ran on the CPU in full precision.",
        ]
    return {"trained_on": _PLAIN, "notices": notices}


def implied_by_counts(header: dict[str, Any], counts: dict[str, Counts]) -> list[dict[str, Any]]:
    """The keys of a record, or their parts, that follow from its final counts alone.

    `counts` are those of several runs on the same tasks and groups, stacked.
    """
    test, config = counts["test"], header["config"]
    criterion, budget = objective_of(header).criterion, config["budget"]
    by_run = zip(
        unstacked(figures.summaries(test, budget, criterion)),
        to_json(figures.positive_rates(test)),
        unstacked(figures.scores_per_task(test, budget, criterion)),
        figures.group_rows(test).tolist(),
        Classes(criterion, budget, tuple(header.get("classes", ()))).facts_of_runs(counts, header),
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


def _by_task(columns: Mapping[str, Any], header: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return dict(zip(header["tasks"], rows_of(columns), strict=True))


def _by_task_and_group(values: Iterable[Any], header: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rows = zip(header["tasks"], values, strict=True)
    return {task: dict(zip(header["groups"], row, strict=True)) for task, row in rows}


def transfer_per_task(
    matrices: Mapping[str, Matrix], learned_at: Counts, by_steps: bool = False
) -> dict[str, Floats]:
    """Per task: what was lost after its step, and what was gained before it.

    Forgetting is positive when the final figure is worse than right after the task was learned.
    Forward transfer is positive when the figure just before the task was learned is better than
    after the first step. Each is NaN where no step lies in between. A run that is scored
    `by_steps` also has them for plain accuracy, as the class-incremental literature does.
    """
    figures = {}
    directions = _DIRECTION | ({"accuracy": 1} if by_steps else {})
    for name in filter(matrices.__contains__, directions):
        end = len(matrices[name]) - 1
        moments = np.broadcast_arrays(0, learned_at - 1, learned_at, end)
        first, before, after, last = (
            directions[name] * picked(matrices[name], at) for at in moments
        )
        figures[f"forgetting_{name}"] = np.where(learned_at < end, after - last, np.nan)
        figures[f"forward_transfer_{name}"] = np.where(learned_at > 1, before - first, np.nan)
    return figures
