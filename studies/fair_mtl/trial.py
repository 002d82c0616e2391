"""One method on one repetition: choose its setting, then score it on the same and on new tasks."""

import warnings
from dataclasses import asdict
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lifelong_fair import TaskTable, output_gap
from lifelong_fair.metrics import numeric
from lifelong_fair.strategies.multitask.bounds import Theorem
from lifelong_fair.strategies.multitask.linear import LinearModel, NothingToLearnWarning
from lifelong_fair.strategies.multitask.moments import Floats, Moments, Sample
from lifelong_fair.strategies.multitask.selection import two_step_choice

from .data import Repetition, folds_of
from .methods import Grid, Setting, fit, fit_each

SHUFFLES = 10
WITH_BOUNDS = ("MTL", "MTL soft")
Row = dict[str, Any]


def run_trial(table: TaskTable, grid: Grid, method: str, seed: int, group_input: bool) -> list[Row]:
    """A row for each way of choosing, on the same and on new tasks."""
    with threadpool_limits(1), warnings.catch_warnings():
        # The tables say where a prediction is constant.
        warnings.simplefilter("ignore", NothingToLearnWarning)
        data = Repetition.draw(table, seed, group_input, grid.new_share)
        settings = grid.settings(method, data.train.x.shape[1])
        errors, gaps = _cross_validate(data, method, settings, grid.folds, seed)
        chosen = {"two_step": two_step_choice(errors, gaps), "error": int(np.argmin(errors))}
        scored = {at: _refit(data, method, settings[at], seed) for at in set(chosen.values())}
    return [
        {"selection": selection, **settings[at], **row}
        for selection, at in chosen.items()
        for row in scored[at]
    ]


def _cross_validate(
    data: Repetition, method: str, settings: list[Setting], folds: int, seed: int
) -> tuple[list[float], list[float]]:
    """On the training rows of the tasks that are not new.

    A gap is taken over all folds' predictions at once, since a fold has a few rows of a task.
    """
    rows = data.part(data.train, new=False)
    fold, n_tasks = folds_of(rows, folds, seed), int((~data.is_new).sum())
    predictions = np.zeros((len(settings), len(rows)))
    for number in range(folds):
        rest, held = rows[fold != number], rows[fold == number]
        moments = Moments.of(rest, n_tasks)
        for at, model in fit_each(method, rest, moments, settings):
            predictions[at, fold == number] = model.predict(held.x, held.task)
    return (
        [_error(data, values, rows) for values in predictions],
        [output_gap(values, rows.group, rows.task, data.levels) for values in predictions],
    )


def _refit(data: Repetition, method: str, setting: Setting, seed: int) -> list[Row]:
    everything = fit(method, data.train, Moments.of(data.train), setting)
    seen, new_train = (data.part(data.train, new) for new in (False, True))
    new_test, learned = data.part(data.test, new=True), fit(method, seen, Moments.of(seen), setting)
    transferred = learned.transferred(Moments.of(new_train))
    new = {"tasks": "new", **_score(data, transferred, new_test, seed)}
    if method in WITH_BOUNDS and learned.representation.size:
        theorem = Theorem(learned, seen)
        new_risk, new_unfairness = theorem.measure(new_train, new_test)
        new |= asdict(theorem.bounds()) | {"new_risk": new_risk, "new_unfairness": new_unfairness}
    return [{"tasks": "same", **_score(data, everything, data.test, seed)}, new]


def _error(data: Repetition, predictions: Floats, rows: Sample) -> float:
    """The mean absolute error in percent of the label's range; for two classes, the error rate."""
    low, high = data.levels[0], data.levels[-1]
    if data.binary:
        predictions = np.where(predictions > (low + high) / 2, high, low)
    return float(100 * np.abs(predictions - rows.y).mean() / (high - low))


def _score(data: Repetition, model: LinearModel, rows: Sample, seed: int) -> Row:
    predictions, random = model.predict(rows.x, rows.task), np.random.default_rng(seed)
    by_task, shuffled = rows.task.argsort(kind="stable"), []
    for _ in range(SHUFFLES):
        group = rows.group.copy()
        group[by_task] = rows.group[np.lexsort((random.random(len(rows)), rows.task))]
        shuffled.append(output_gap(predictions, group, rows.task, data.levels))
    percent = 100 * predictions / np.ptp(data.levels)
    sums = numeric.prediction_sums(percent, rows.y, rows.group, rows.task)
    return {
        "err": _error(data, predictions, rows),
        "fair": output_gap(predictions, rows.group, rows.task, data.levels),
        "fair_shuffled": float(np.mean(shuffled)),
        "squared_mean_gap": float(np.fmax.reduce(numeric.squared_gaps(sums), initial=np.nan)),
        "constant": bool(np.abs(model.weights).max() < 1e-4),
    }
