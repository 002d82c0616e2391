"""Prepares the run that adds new tasks to a saved one, without the earlier data."""

from dataclasses import replace

import pandas as pd

from lifelong_fair import limits
from lifelong_fair.config import Settings
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.errors import ConfigError, listed
from lifelong_fair.record.checkpoint import Checkpoint
from lifelong_fair.record.folder import run_id
from lifelong_fair.record.json_values import to_json
from lifelong_fair.runner.preparation import PreparedRun, plugin_fingerprint
from lifelong_fair.runner.protocol import check_labels, check_needs
from lifelong_fair.streams.encoding import Encoding
from lifelong_fair.streams.split import split_tasks
from lifelong_fair.streams.stream import assemble_stream
from lifelong_fair.tables.audit import audit
from lifelong_fair.tables.categories import positions_in
from lifelong_fair.tables.cells import Cells
from lifelong_fair.tables.recipe import Recipe
from lifelong_fair.tables.table import TaskTable
from lifelong_fair.tables.tabulate import keep_assigned_rows, origin
from lifelong_fair.tables.targets import known_groups, read_label


def prepare_continuation(
    saved: Checkpoint, strategy: Strategy, cells: Cells, task: pd.Categorical, settings: Settings
) -> PreparedRun:
    """`strategy` is built but untrained; the runner loads `saved` into it, as on a resume."""
    name, earlier = saved.header["strategy"], saved.header["tasks"]
    if strategy.needs.offline:
        raise ConfigError(f"{name} learns all tasks at once. Run it again with every file.")
    check_needs(name, strategy, settings)
    table = _table_of_new_tasks(saved, cells, task)
    arrival = tuple(range(len(earlier), len(table.tasks)))
    encoding = Encoding.from_json(saved.encoding)
    stream = assemble_stream(table, split_tasks(table, settings.seed), encoding, arrival, settings)
    check_labels(name, strategy, stream)
    notices = [*table.notices, *encoding.unseen_categories(table.features)]
    if settings.labelled != "all" and pd.notna(table.label).any():
        notices.append(
            "The new labels only measure accuracy. To train on them, add --labelled all."
        )
    header = saved.header | {
        "config": saved.header["config"] | settings.recorded(),
        "data_fingerprint": table.fingerprint(),
        "plugin_fingerprint": plugin_fingerprint(strategy),
        "continues": {"run": run_id(saved.header), "tasks": earlier},
        "tasks": table.tasks,
        "notices": notices,
    }
    return PreparedRun(settings, stream, strategy, to_json(header), start=saved)


def _table_of_new_tasks(saved: Checkpoint, cells: Cells, task: pd.Categorical) -> TaskTable:
    """The earlier tasks keep their numbers, and have no rows."""
    recipe, earlier, groups = Recipe(**saved.recipe), saved.header["tasks"], saved.header["groups"]
    _, task = keep_assigned_rows(cells, task)
    if known := list(task[positions_in(earlier, task) >= 0].unique()):
        raise ConfigError(
            f"The run has already learned: {listed(known)}. Give only new tasks' rows, or name "
            "them with --task-name."
        )
    names = [*earlier, *task.categories]
    limits.require_at_most(len(names), limits.TASKS, "Tasks", "Start a new run.")
    group = pd.Categorical.from_codes(known_groups(cells, groups), groups)
    features, label = recipe.read_features(cells), read_label(cells, recipe.label_values)
    table = TaskTable(features, label, group, task.set_categories(names), origin(cells), recipe)
    return replace(table, notices=(*cells.notices, *audit(features, label, group, task)))
