"""Prepares a run that adds new tasks to a saved one."""

import pandas as pd

from lifelong_fair import limits
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.split import split_tasks
from lifelong_fair.data.stream import assemble_stream
from lifelong_fair.engine.preparation import (
    Method,
    PreparedRun,
    check_settings,
    check_stream,
    strategy_facts,
)
from lifelong_fair.engine.trainee import Trainee
from lifelong_fair.errors import ConfigError, listed, unknown
from lifelong_fair.ingest.categories import positions_in
from lifelong_fair.ingest.groups_and_tasks import known_groups
from lifelong_fair.ingest.identifiers import note_repeated_people, read_people
from lifelong_fair.ingest.labels import read_label
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.recipe import Recipe
from lifelong_fair.ingest.tabulate import completed, keep_assigned_rows, origin
from lifelong_fair.ingest.task_table import TaskTable
from lifelong_fair.json_values import to_json
from lifelong_fair.options import implied_keys
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.identity import run_id


def prepare_continuation(
    saved: Checkpoint, method: Method, trainee: Trainee, cells: Cells, task: pd.Categorical
) -> PreparedRun:
    """`trainee` is untrained; the runner loads `saved` into it, as on a resume."""
    strategy, settings = trainee.strategy, trainee.settings
    name, earlier = method.name, saved.header["tasks"]
    if strategy.needs.offline or not strategy.needs.resumable:
        raise ConfigError(f"{name} cannot go on from a saved run. Run it again with every file.")
    check_settings(name, strategy, settings)
    table = _table_of_new_tasks(saved, cells, task)
    arrival = tuple(range(len(earlier), len(table.tasks)))
    encoding = Encoding.from_json(saved.encoding)
    stream = assemble_stream(table, split_tasks(table, settings.seed), encoding, arrival, settings)
    check_stream(name, strategy, stream)
    notices = [*table.notices, *encoding.surprises(table.features)]
    if settings.labelled != "all" and pd.notna(table.label).any():
        notices.append(
            "The new labels only measure accuracy. To train on them, add --labelled all."
        )
    if settings.labelled == "all" and pd.isna(table.label).all():
        label = cells.roles.label
        why = "It is blank." if label in cells else unknown("label column", label, cells.columns)
        notices.append(f"Warning: the new rows have no labels, and are learned without. {why}")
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
        "tasks": table.tasks,
        "notices": notices,
    }
    return PreparedRun(settings, stream, trainee, to_json(header), start=saved)


def _table_of_new_tasks(saved: Checkpoint, cells: Cells, task: pd.Categorical) -> TaskTable:
    """The earlier tasks keep their numbers, and have no rows."""
    recipe, earlier, groups = Recipe(**saved.recipe), saved.header["tasks"], saved.header["groups"]
    sensitive, _, task = keep_assigned_rows(cells, task)
    if known := list(task[positions_in(earlier, task) >= 0].unique()):
        raise ConfigError(
            f"The run has already learned: {listed(known)}. Give only new tasks' rows, or name "
            "them with --task-name."
        )
    names = [*earlier, *task.categories]
    limits.require_at_most(len(names), limits.TASKS, "Tasks", "Start a new run.")
    group = pd.Categorical.from_codes(known_groups(cells, sensitive, groups), groups)
    features, label = recipe.read_features(cells), read_label(cells, recipe.label_values)
    task, people = task.set_categories(names, ordered=False), read_people(cells, task)
    table = TaskTable(features, label, group, task, origin(cells), recipe, people=people)
    note_repeated_people(cells, [name for name in [cells.roles.id] if name and name in cells])
    return completed(table, cells, sensitive)
