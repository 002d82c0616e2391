"""Prepares a run that adds new tasks to a saved one, or labels to its earlier ones."""

from collections.abc import Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from lifelong_fair import limits
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.split import Split, split_tasks
from lifelong_fair.data.stream import assemble_stream
from lifelong_fair.engine.preparation import (
    Method,
    PreparedRun,
    check_settings,
    check_stream,
    strategy_facts,
    unused_labels,
)
from lifelong_fair.engine.trainee import Trainee
from lifelong_fair.errors import ConfigError, NeedsError, listed, unknown
from lifelong_fair.ingest.categories import spelt_as
from lifelong_fair.ingest.groups_and_tasks import known_groups
from lifelong_fair.ingest.identifiers import note_repeated_people, read_people
from lifelong_fair.ingest.labels import read_label
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.recipe import Recipe
from lifelong_fair.ingest.tabulate import completed, keep_assigned_rows, origin
from lifelong_fair.ingest.task_table import TaskTable
from lifelong_fair.json_values import to_json
from lifelong_fair.objectives.kinds import objective_of
from lifelong_fair.options import implied_keys
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.identity import run_id
from lifelong_fair.store.lineage import lessons

_NEARLY_ALL = 0.9


def prepare_continuation(
    saved: Checkpoint, method: Method, trainee: Trainee, cells: Cells, task: pd.Categorical
) -> PreparedRun:
    """`trainee` is untrained; the runner loads `saved` into it, as on a resume."""
    strategy, settings = trainee.strategy, trainee.settings
    name, earlier = method.name, saved.header["tasks"]
    if strategy.needs.offline or not strategy.needs.resumable:
        raise ConfigError(f"{name} cannot go on from a saved run. Run it again with every file.")
    check_settings(name, strategy, settings)
    table = _table_of(saved, cells, task)
    arrival = tuple(sorted(set(table.task.codes.tolist())))
    encoding = Encoding.from_json(saved.encoding)
    splits = split_tasks(table, settings.seed, settings.all_rows)
    again = {earlier[task]: splits[task] for task in arrival if task < len(earlier)}
    notices = [*table.notices, *encoding.surprises(table.features)]
    notices += _check_late_labels(saved, method, table, again)
    stream = assemble_stream(table, splits, encoding, arrival, settings, taught=len(earlier))
    check_stream(name, strategy, stream)
    notices += unused_labels(table, settings, strategy.needs, taught=len(earlier))
    new_labels, has_new = table.labels_by_task[len(earlier) :].any(), len(again) < len(arrival)
    if settings.labelled != "all" and new_labels and not settings.all_rows:
        notices.append(
            "The new labels only measure accuracy. To train on them, add --labelled all."
        )
    if settings.labelled == "all" and has_new and not new_labels:
        notices.append(f"The new rows have no labels, and are learned without. {_why_none(cells)}")
    header = saved.header | {
        "config": saved.header["config"]
        | settings.recorded()
        | {"strategy": {"name": name, **method.options}},
        "data_fingerprint": table.fingerprint(),
        **strategy_facts(method, settings),
        "implied": list(
            dict.fromkeys([*saved.header["implied"], *implied_keys("strategy", strategy)])
        ),
        "continues": {"run": run_id(saved.header), "tasks": earlier},
        "inherited_steps": len(saved.steps),
        "learned_again": list(again),
        "tasks": table.tasks,
        **({"label_values": table.recipe.label_values} if trainee.objective.has_classes else {}),
        "notices": notices,
    }
    return PreparedRun(settings, stream, trainee, to_json(header), start=saved)


def _why_none(cells: Cells) -> str:
    """Only a column that is like the label's suggests a slip."""
    if (label := cells.roles.label) in cells:
        return f"{label!r} is blank."
    alike = get_close_matches(label, cells.columns)
    return unknown("label column", label, alike) if alike else f"They have no column {label!r}."


def _check_late_labels(
    saved: Checkpoint, method: Method, table: TaskTable, again: Mapping[str, Split]
) -> list[str]:
    """Refuses tasks that come `again` with nothing to teach, and gives notices of the others."""
    labels = {task: int(pd.notna(table.label[split.train]).sum()) for task, split in again.items()}
    last = {task: noted[-1] for task, noted in lessons(saved.steps).items()}
    if stale := [task for task in again if labels[task] <= last[task].get("labels", 0)]:
        raise ConfigError(
            f"The run has already learned: {listed(stale)}. A task may come again only with more "
            "labels than it had: give all its rows, with every label known so far. If these are "
            "a new task's rows, name it with --task-name."
        )
    if again:
        check_takes_late_labels(method.name, method.strategy)
    notices = []
    for task, split in again.items():
        # An earlier release did not count them.
        was_labelled = task == table.tasks[0] or saved.header["config"]["labelled"] == "all"
        if last[task].get("labels", was_labelled) and len(split.test):
            notices.append(
                f"Warning: {task!r} may have been trained on with labels before. Unless these are "
                "the same rows in the same order, that flatters its accuracy here."
            )
        if "tally" in last[task]:
            before = objective_of(saved.header).group_rows(np.array([last[task]["tally"]])).sum()
            notices += fewer_rows(task, sum(map(len, split)), int(before))
    return notices


def check_takes_late_labels(name: str, strategy: Strategy) -> None:
    if strategy.needs.later_labels == "unused":
        raise NeedsError(f"{name} learns labels in its first step only, so late ones are no use.")


def fewer_rows(task: object, rows: int, before: int) -> list[str]:
    """A notice, if a task has come again without many of its rows."""
    if rows >= _NEARLY_ALL * before:
        return []
    return [
        f"Warning: {task!r} had {before:,} rows, and these {rows:,} now stand for all of it. If "
        "they are not a random sample, as where only the approved have an outcome, its rates and "
        "gap will be set wrongly. Give all its rows, with the label blank where it is not known."
    ]


def _table_of(saved: Checkpoint, cells: Cells, task: pd.Categorical) -> TaskTable:
    """The earlier tasks keep their numbers. They have no rows, unless they come again."""
    recipe, earlier, groups = Recipe(**saved.recipe), saved.header["tasks"], saved.header["groups"]
    sensitive, _, task = keep_assigned_rows(cells, task)
    task = spelt_as(earlier, task)
    names = list(dict.fromkeys([*earlier, *task.categories]))
    limits.require_at_most(len(names), limits.TASKS, "Tasks", "Start a new run.")
    group = pd.Categorical.from_codes(known_groups(cells, sensitive, groups), groups)
    features, label = recipe.read_features(cells), read_label(cells, recipe.label_values)
    task, people = task.set_categories(names, ordered=False), read_people(cells, task)
    table = TaskTable(features, label, group, task, origin(cells), recipe, people=people)
    note_repeated_people(cells, [name for name in [cells.roles.id] if name and name in cells])
    return completed(table, cells, sensitive)
