"""The checks of ``lifelong-fair check``. Each gives what went wrong, or None."""

import inspect
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from lifelong_fair import errors
from lifelong_fair.checks.trials import Trials, scores_of, trial_rows
from lifelong_fair.config import Choice, merge_config
from lifelong_fair.errors import (
    LifelongFairError,
    NeedsError,
    StrategyError,
    TrainingError,
    first_line,
    log,
)
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.options import parse_options
from lifelong_fair.registry import create
from lifelong_fair.runner.devices import run_environment
from lifelong_fair.runner.scoring_alone import try_alone
from lifelong_fair.store.result import Result
from lifelong_fair.strategy.base import Strategy, takes_late_labels
from lifelong_fair.strategy.state import UnsavedError

_SETTINGS_PER_STRATEGY = 4
_REVERSED_AUC = 0.3
_ROUNDING = 1e-5
_FIRST, _CLASSES = "runs on a small stream", "many classes, not all in every task"
_LATE = "labels that come late"
_HOOKS = {
    "build": ["schema"],
    "add_task": ["task"],
    "learn": ["step", "fit"],
    "loss": ["batch"],
    "forward": ["x"],
    "represent": ["x"],
}
_NOT_THEIRS = str(Path(__file__).parent.parent), sysconfig.get_path("stdlib"), "<frozen"


@dataclass(frozen=True)
class Outcome:
    """One check's verdict: "passed", "failed", "warning", "refused" (as declared) or "skipped"."""

    check: str
    status: str
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    def __str__(self) -> str:
        line = f"{self.status.upper() if self.failed else self.status:<8}{self.check}"
        return "\n".join([line, *(f"        {part}" for part in self.detail.splitlines())])


class _Doubt(Exception):
    """Something that is usually a slip, and may be meant."""


def _runs(trials: Trials) -> str | None:
    try:
        return None if trials.reference.order else "It learned no task."
    except TypeError as error:
        return "\n".join([described(error), *_misfit_hooks(trials.example)])


def _misfit_hooks(strategy: Strategy) -> Iterator[str]:
    """Those that cannot take the arguments that the runner gives them."""
    told = {"task": strategy.needs.task_at_prediction, "group": strategy.needs.group_at_prediction}
    declared = {name: None for name, is_told in told.items() if is_told}
    for hook, names in _HOOKS.items():
        keywords = declared if names == ["x"] else {}
        try:
            inspect.signature(getattr(strategy, hook)).bind(*names, **keywords)
        except TypeError:
            call = ", ".join([*names, *(f"{name}=" for name in keywords)])
            why = ", with task= and group= as its Needs declare" * (names == ["x"])
            yield f"To mend it: {hook} is called as {hook}({call}){why}."


def _scores_mean_something(trials: Trials) -> str | None:
    result = trials.reference
    assert result.predictions is not None
    if trials.example.needs.floor or result.metrics.get("auc") is None:
        return None
    # Of a score for each class, the largest predicts whatever their range.
    scores, auc = result.predictions.get("score", pd.Series([0.0])), result.metrics["auc"]
    if scores.between(0, 1).all() and scores.between(0, 0.5, "neither").any() and scores.std():
        return "Every score is between 0 and 1, so every row above 0 is accepted."
    if auc < _REVERSED_AUC:
        raise _Doubt(f"The AUC is {auc:.2f} on easy data. A higher score must mean label 1.")
    if result.predictions["prediction"].nunique() == 1:
        raise _Doubt("Every row gets the same prediction. A score above 0 predicts 1.")
    return None


def _hooks_are_called(trials: Trials) -> None:
    if trials.reference and trials.warnings:
        raise _Doubt("\n".join(sorted(trials.warnings)))


def _saved_model(trials: Trials) -> str | None:
    gap = abs(trials.scores_when_loaded() - scores_of(trials.reference)).max()
    return f"Once loaded, its scores differ by up to {gap:.2g}." if gap > _ROUNDING else None


def _difference(one: Result, other: Result) -> str | None:
    if one.order != other.order:
        return f"The order of tasks differs: {one.order} and {other.order}."
    gap = abs(scores_of(one) - scores_of(other)).max()
    return f"Scores differ by up to {gap:.2g}." if gap else None


def _same_seed(trials: Trials) -> str | None:
    return _difference(trials.reference, trials.run(trials.rows))


def _own_row(trials: Trials) -> str | None:
    assert trials.reference.strategy is not None
    stream = trials.prepared(trials.rows).stream
    rows, shape = stream.all_rows("test"), stream.schema.objective.score_shape
    for answer in ("scores", "representation"):
        if evidence := try_alone(trials.reference.strategy, rows, shape, answer).evidence:
            return evidence
    return None


def _resumes(trials: Trials) -> str | None:
    if changed := trials.changed_class_attributes():
        return f"It keeps state in its class, where no checkpoint looks: {errors.listed(changed)}."
    problem = _difference(trials.reference, trials.run_with_interruptions())
    # Some state only matters when a later task has labels.
    if problem is None and trials.example.needs.later_labels == "optional":
        whole = trials.run(trials.rows, all_labels=True)
        problem = _difference(whole, trials.run_with_interruptions(all_labels=True))
    return problem


def _works_on(rows: Callable[[int], pd.DataFrame]) -> Callable[[Trials], None]:
    def attempt(trials: Trials) -> None:
        trials.run(rows(trials.task_rows))
        if trials.example.needs.later_labels == "optional":
            trials.run(rows(trials.task_rows), all_labels=True)

    return attempt


def _one_group_task(size: int) -> pd.DataFrame:
    rows = trial_rows((size, 2 * size))
    return rows[(rows["task"] == 0) | (rows["group"] == 1)]


def _four_classes(size: int) -> pd.DataFrame:
    """Each task lacks one."""
    rows = trial_rows((2 * size, 2 * size))
    rows["label"] += 2 * (rows["x3"] > 0)
    return rows[rows["label"] != 3 * rows["task"]]


def _late_labels(trials: Trials) -> None:
    trials.run_with_late_labels("all")
    try:
        trials.run_with_late_labels(0.5)
    except Exception as error:
        problem = error if isinstance(error, LifelongFairError) else described(error)
        raise _Doubt(
            f"It fails where only some labels come, as with --labels-of: {problem}\n"
            "Learn from step.completed().rows, or from step.rows.labelled()."
        ) from error


def _search_space(trials: Trials) -> str | None:
    space = trials.example.search_space
    settings = [dict(zip(space, values, strict=True)) for values in product(*space.values())]
    for setting in settings:
        parse_options(type(trials.example), trials.example._given_options | setting, "strategy.")
    too_many = len(settings) > _SETTINGS_PER_STRATEGY
    return f"It holds {len(settings)} settings." if too_many else None


_CHECKS: dict[str, tuple[Callable[[Trials], str | None], str]] = {
    _FIRST: (_runs, ""),
    "scores are logits": (
        _scores_mean_something,
        "Return the logit from forward, with no sigmoid, or subtract 0.5 from a probability.",
    ),
    "every Lightning hook is called": (_hooks_are_called, ""),
    "same seed, same result": (
        _same_seed,
        "Draw from torch's, NumPy's or Python's global generator, which the runner seeds, and keep "
        "no state in the class or its module.",
    ),
    "a prediction depends on its own row alone": (
        _own_row,
        "Take no mean, rank or sample over the batch in forward, and change nothing there. Adapt "
        "to a task in learn, on its training rows.",
    ),
    "save and resume lose no state": (
        _resumes,
        "Keep state in attributes, as tensors, Rows or JSON values: not in closures, globals or "
        "torch's own layers.",
    ),
    "a saved model predicts the same": (
        _saved_model,
        "Keep what forward needs in attributes: not in closures, globals or torch's own layers.",
    ),
    "three groups": (
        _works_on(lambda size: trial_rows((size, size), groups=3)),
        "Size things by schema.n_groups, or declare Needs(max_groups=2).",
    ),
    "a task with one group": (
        _works_on(_one_group_task),
        "Skip the fairness term where a group is absent, or declare Needs(min_task_groups=2).",
    ),
    "a tiny task": (
        _works_on(lambda size: trial_rows((size, 1, 6))),
        "Allow for one row and for one class, or declare Needs(min_task_rows=N).",
    ),
    _CLASSES: (
        _works_on(_four_classes),
        "Size things by schema.n_scores and allow for absent classes, or leave classes out of "
        "Needs.targets.",
    ),
    _LATE: (
        _late_labels,
        "Allow for a task that comes twice (step.again), and for a step.index that counts calls "
        'and not tasks. Or declare Needs(later_labels="unused").',
    ),
    "search_space": (
        _search_space,
        f"List at most {_SETTINGS_PER_STRATEGY} combinations of the constructor's arguments.",
    ),
}
_UNUSUAL_DATA = ("three groups", "a task with one group", "a tiny task", _CLASSES, _LATE)
_NEEDED_FOR = {
    _FIRST: set(_CHECKS),
    "same seed, same result": {"save and resume lose no state", "a saved model predicts the same"},
    "save and resume lose no state": {"a saved model predicts the same"},
}


def outcomes(choice: Choice) -> Iterator[Outcome]:
    """Each check's outcome, as soon as it is known."""
    _, example = create("strategy", Strategy, choice.what, choice.options)
    blocked: set[str] = set()
    if not example.needs.resumable:
        blocked.add("save and resume lose no state")
    with TemporaryDirectory() as scratch:
        trials = Trials(choice, example, Path(scratch))
        for name, (test, remedy) in _CHECKS.items():
            if name == _CLASSES and Classes.target not in example.needs.targets:
                continue
            if name == _LATE and (example.needs.offline or not takes_late_labels(example)):
                continue
            if name in blocked:
                yield Outcome(name, "skipped")
                continue
            # The notices are about the trial data, not the strategy.
            was_disabled, log.disabled = log.disabled, True
            try:
                with run_environment(threads=1):
                    outcome = _outcome(name, test, trials, remedy)
            finally:
                log.disabled = was_disabled
            if outcome.failed:
                blocked |= _NEEDED_FOR.get(name, set())
            yield outcome


def _outcome(
    name: str, test: Callable[[Trials], str | None], trials: Trials, remedy: str
) -> Outcome:
    try:
        problem = test(trials)
    except (_Doubt, UnsavedError) as doubt:
        return Outcome(name, "warning", str(doubt))
    except NeedsError as refusal:
        if name != _FIRST:
            return Outcome(name, "refused", str(refusal))
        problem, remedy = str(refusal), "The trial data has two groups."
    except LifelongFairError as error:
        problem = str(error)
        # Other messages have advice of their own.
        if not (isinstance(error, TrainingError) or name == "search_space"):
            remedy = ""
    except Exception as error:
        problem = described(error)
        # What runs on ordinary data and fails on unusual data has failed because of that.
        if name not in _UNUSUAL_DATA:
            remedy = ""
    if problem is None:
        return Outcome(name, "passed")
    return Outcome(name, "failed", f"{problem}\nTo mend it: {remedy}" if remedy else problem)


def check(strategy: Any, *, raises: bool = True) -> list[Outcome]:
    """Test a strategy, given as for `run`, against the contract.

    Raises `StrategyError` with every failure and its remedy, so it serves as a pytest test.
    """
    found = list(outcomes(merge_config({"benchmark": "synthetic", "strategy": strategy}).strategy))
    if raises and any(outcome.failed for outcome in found):
        raise StrategyError("\n".join(str(outcome) for outcome in found if outcome.failed))
    return found


def described(error: Exception) -> str:
    """With the last line of the user's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith(_NOT_THEIRS)]
    frame = ([f for f in theirs if "site-packages" not in f.filename] or frames)[-1]
    return f"{type(error).__name__}: {first_line(error)} ({frame.filename}:{frame.lineno})"
