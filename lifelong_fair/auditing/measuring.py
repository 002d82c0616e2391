"""Runs a saved model on files, and tallies what it decides."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from lifelong_fair.data.stated_outcome import is_stated, refuse_unstated
from lifelong_fair.engine.model import Model
from lifelong_fair.ingest.categories import positions_in, spelt_as
from lifelong_fair.ingest.groups_and_tasks import crossed
from lifelong_fair.ingest.labels import read_label, why_unlabelled
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.recipe import Recipe
from lifelong_fair.ingest.tabulate import keep_assigned_rows, require_room_for_counts
from lifelong_fair.ingest.user_files import Data
from lifelong_fair.objectives.base import Objective
from lifelong_fair.store.lineage import lessons

NEW, UNLABELLED, LABELLED, LEARNED = (
    "new to the model",
    "learned without labels",
    "learned with labels",
    "learned",
)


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
