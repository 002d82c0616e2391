"""Runs a saved model on files, and gives the figures of ``audit.csv``: by task and group."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from lifelong_fair.data.stated_outcome import is_stated, refuse_unstated
from lifelong_fair.deploy.model import Model
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.figures import Counts, given, group_rows, share
from lifelong_fair.metrics.intervals import wilson_interval
from lifelong_fair.metrics.numeric import Sum
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.groups_and_tasks import crossed
from lifelong_fair.readers.columns.labels import read_label, why_unlabelled
from lifelong_fair.readers.files.opening import Data
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.readers.spellings import positions_in, spelt_as
from lifelong_fair.readers.tabulate import keep_assigned_rows, require_room_for_counts
from lifelong_fair.store.lineage import lessons

NEW, UNLABELLED, LABELLED, LEARNED = (
    "new to the model",
    "learned without labels",
    "learned with labels",
    "learned",
)
THEN = "_when_learned"
_COMPARED = ("rows", "approved_rate", "ratio", "flagged", "error_rate", "mean_prediction", "mae")
Columns = dict[str, Any]


@dataclass(frozen=True)
class Measured:
    """A model's decisions on some files.

    Attributes
    ----------
    tally, then : array
        By task and group: now, and right after the task was first learned. `then` is all zeros
        for a task of which the model has no such note.
    standing : list of str
        For each task, whether the model has learned it, and how.
    absent : list of str
        The tasks that it has learned, and that the files lack.
    unscored : mapping
        By "task" and "group": the names that it needs and does not know, with their rows.
    blank : mapping
        By what is blank, the rows that were left out for it.
    """

    objective: Objective
    recipe: Recipe
    tasks: list[str]
    groups: list[str]
    tally: np.ndarray
    then: np.ndarray
    standing: list[str]
    absent: list[str]
    unscored: Mapping[str, Mapping[str, int]]
    blank: Mapping[str, int]
    sources: list[str]
    notices: list[str]

    @property
    def rows(self) -> np.ndarray:
        return self.objective.group_rows(self.tally)


def measure(model: Model, data: Data, favourable: object, reading: Mapping[str, Any]) -> Measured:
    reader, name = model.reader, reading.get("task_name")
    allow_drift = reading.get("allow_drift", False)
    recipe, objective = _about(model, favourable)
    with reader.cells(data, reading) as cells:
        of_all = spelt_as(model.tasks, reader.task(cells, name))
        sensitive, _, task = keep_assigned_rows(cells, of_all)
        lost = of_all.value_counts().sub(task.value_counts(), fill_value=0)
        blank = {f"the group in {one}": int(rows) for one, rows in lost.items() if rows}
        blank |= {"the task": int(of_all.isna().sum())} if of_all.isna().any() else {}
        group = spelt_as(reader.groups, crossed(sensitive, reader.groups))
        given = set(of_all.categories)
        needed = {"task": (task, model.tasks)} if reader.needs_task else {}
        needed |= {"group": (group, reader.groups)} if reader.needs_group else {}
        unscored, usable = _leave_out_unknown(cells, needed)
        tasks = [one for one in dict.fromkeys([*model.tasks, *of_all.categories]) if one in given]
        groups = list(dict.fromkeys([*reader.groups, *group.categories]))
        require_room_for_counts(recipe, len(tasks), len(groups), "Audit fewer tasks at a time.")
        scores, label = torch.empty(0, *objective.score_shape), np.empty(0, np.float32)
        if len(cells):
            scores = model.trainee.predict(reader.rows(cells, name, allow_drift))[0]
            label = read_label(cells, recipe.label_values)
            if np.isnan(label).all():
                cells.note(f"The rows have no labels. {why_unlabelled(cells)}")
    places = positions_in(groups, group[usable]), positions_in(tasks, task[usable])
    y, of_group, of_task = map(torch.tensor, (label, *places))
    tally = objective.tally((scores, y, of_group, of_task), len(groups), len(tasks))
    noted, then = lessons(model.saved.steps), np.zeros_like(tally)
    for at, one in enumerate(tasks):
        if first := noted.get(one, [{}])[0].get("tally"):
            then[at, : len(first)] = first
    return Measured(
        objective=objective,
        recipe=recipe,
        tasks=tasks,
        groups=groups,
        tally=tally,
        then=then,
        standing=[_standing(noted.get(one)) for one in tasks],
        absent=[one for one in model.tasks if one not in given],
        unscored=unscored,
        blank=blank,
        sources=[sheet.name for sheet in cells.sheets],
        notices=cells.notices,
    )


def _about(model: Model, favourable: object) -> tuple[Recipe, Objective]:
    """The run's, unless another outcome is named. Its approval rate is for its own outcome."""
    recipe, own = model.reader.recipe, model.objective
    if favourable is None:
        benchmark = model.saved.header["config"]["benchmark"]["name"]
        if own.has_classes and not is_stated(benchmark, recipe.roles, recipe.label_values):
            refuse_unstated("An audit", recipe.label_values)
        return recipe, own
    recipe = replace(recipe, roles=recipe.roles | {"favourable": favourable})
    rate = own.approval_rate if recipe.favourable == own.favourable else None
    criterion = own.criterion.about(recipe.favourable)
    return recipe, replace(own, criterion=criterion, approval_rate=rate)


def _leave_out_unknown(
    cells: Cells, needed: Mapping[str, tuple[pd.Categorical, list[str]]]
) -> tuple[dict[str, dict[str, int]], np.ndarray]:
    unscored, usable = {}, np.ones(len(cells), dtype=bool)
    for kind, (column, known) in needed.items():
        is_known = positions_in(known, column) >= 0
        unscored[kind] = dict(column[~is_known].remove_unused_categories().value_counts())
        usable &= is_known
    cells.keep(usable)
    return unscored, usable


def _standing(noted: list[dict[str, Any]] | None) -> str:
    if noted is None:
        return NEW
    if any(one.get("labels") for one in noted):
        return LABELLED
    return UNLABELLED if all(noted) else LEARNED


def table_of(measured: Measured) -> pd.DataFrame:
    """A group with no rows in a task, now or when it was learned, has no row there."""
    now, then = (_columns(measured, tally) for tally in (measured.tally, measured.then))
    # Errors on other labelled rows would say nothing about a change in the model.
    is_alike = (then["labelled_rows"] == now["labelled_rows"]).all(axis=1, keepdims=True)
    for name in then.keys() & {"error_rate", "mae"}:
        then[name] = np.where(is_alike, then[name], np.nan)
    then["rows"] = np.where(then["rows"].any(axis=1, keepdims=True), then["rows"], np.nan)
    columns = now | {name + THEN: then[name] for name in _COMPARED if name in then}
    index = pd.MultiIndex.from_product([measured.tasks, measured.groups], names=["task", "group"])
    table = pd.DataFrame({name: values.reshape(-1) for name, values in columns.items()}, index)
    types = dict.fromkeys(table.select_dtypes(object), "boolean") | {"rows" + THEN: "Int64"}
    table = table.astype(types).reset_index()
    table.insert(2, "standing", np.repeat(measured.standing, len(measured.groups)))
    if (favourable := measured.objective.favourable) is not None:
        table.insert(3, "favourable", measured.recipe.label_values[favourable])
    is_shown = (table["rows"] > 0) | (table["rows" + THEN].fillna(0) > 0)
    return table[is_shown].reset_index(drop=True)


def _columns(measured: Measured, tally: np.ndarray) -> Columns:
    objective = measured.objective
    if objective.has_classes:
        return of_counts(tally, objective.favourable)
    return objective.by_group(tally) | {"labelled_rows": tally[..., Sum.LABELLED_ROWS].astype(int)}


def of_counts(counts: Counts, favourable: int | None) -> Columns:
    known = counts[..., :-1, :]
    labelled = group_rows(known)
    errors = _rate("error_rate", labelled - known.trace(axis1=-2, axis2=-1), labelled)
    if favourable is None:
        return {"rows": group_rows(counts), "labelled_rows": labelled, **errors}
    approved = given(counts, favourable)
    ratios = Classes.rates_of(counts, approved)
    deserving, rightly = known[..., favourable, :].sum(axis=-1), known[..., favourable, favourable]
    return {
        "rows": group_rows(counts),
        "approved": approved,
        **_rate("approved_rate", approved, group_rows(counts)),
        **{name: ratios[name] for name in ("ratio", "ratio_low", "ratio_high", "flagged")},
        "labelled_rows": labelled,
        **_rate("actual_rate", deserving, labelled),
        **errors,
        **_rate("wrongly_refused_rate", deserving - rightly, deserving),
        **_rate("wrongly_approved_rate", given(known, favourable) - rightly, labelled - deserving),
    }


def _rate(name: str, hits: Counts, rows: Counts) -> Columns:
    low, high = wilson_interval(hits, rows)
    return {name: share(hits, rows), f"{name}_low": low, f"{name}_high": high}
