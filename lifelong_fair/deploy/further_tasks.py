"""Prepares a run that adds new tasks to a saved one, or labels to its earlier ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair import limits
from lifelong_fair.data.drift import refuse_drift, widened
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.late_labels import Met, check_late_labels, check_own_rows, digest_of
from lifelong_fair.data.split import split_tasks
from lifelong_fair.data.stream import Stream, assemble_stream, encode_rows
from lifelong_fair.errors import ConfigError
from lifelong_fair.json_values import to_json
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.options import implied_keys
from lifelong_fair.readers.cells import Cells
from lifelong_fair.readers.columns.groups_and_tasks import known_groups, read_sensitive
from lifelong_fair.readers.columns.identifiers import read_people
from lifelong_fair.readers.columns.labels import read_label, why_unlabelled
from lifelong_fair.readers.recipe import Recipe
from lifelong_fair.readers.spellings import spelt_as
from lifelong_fair.readers.tabulate import examined, keep_assigned_rows, origin, with_media
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.runner.preparation import (
    Method,
    PreparedRun,
    check_settings,
    check_stream,
    revisions,
    strategy_facts,
    unused_labels,
)
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.identity import identified
from lifelong_fair.store.lineage import lessons


def prepare_continuation(
    saved: Checkpoint,
    method: Method,
    trainee: Trainee,
    cells: Cells,
    task: pd.Categorical,
    *,
    same_task: bool,
    allow_drift: bool,
) -> PreparedRun:
    """`trainee` is untrained; the runner loads `saved` into it, as on a resume."""
    strategy, settings = trainee.strategy, trainee.settings
    name, earlier = method.name, saved.header["tasks"]
    if strategy.needs.offline or not strategy.needs.resumable:
        raise ConfigError(f"{name} cannot go on from a saved run. Run it again with every file.")
    check_settings(name, strategy, settings)
    table = table_of(saved, cells, task)
    table = examined(table, cells, read_sensitive(cells), is_tested=not settings.all_rows)
    arrival = tuple(sorted(set(table.task.codes.tolist())))
    encoding = Encoding.from_json(saved.encoding)
    if not allow_drift:
        parts = cells.sheet_of_row, table.task.codes
        refuse_drift(encoding, table.features, table.media, parts, "--allow-drift")
    encoding = widened(encoding, table.features, table.task.codes)
    splits = split_tasks(table, settings.seed, settings.all_rows)
    again = [earlier[task] for task in arrival if task < len(earlier)]
    notices = [*table.notices, *encoding.surprises(table.features)]
    stream = assemble_stream(table, splits, encoding, arrival, settings, taught=len(earlier))
    _check_late_labels(saved, method, table, stream, same_task)
    check_stream(name, strategy, stream)
    notices += unused_labels(table, settings, strategy.needs, taught=len(earlier))
    new_labels, has_new = table.labels_by_task[len(earlier) :].any(), len(again) < len(arrival)
    if settings.labelled != "all" and new_labels and not settings.all_rows:
        notices.append(
            "The new labels only measure accuracy. To train on them, add --labelled all."
        )
    if settings.labelled == "all" and has_new and not new_labels:
        why = why_unlabelled(cells)
        notices.append(f"The new rows have no labels, and are learned without. {why}")
    doubts = *saved.header.get("doubts", ()), *(doubt.stored for doubt in table.doubts)
    header = saved.header | {
        "config": saved.header["config"]
        | settings.recorded()
        | {"strategy": {"name": name, **method.options}},
        "data_fingerprint": table.fingerprint(),
        **strategy_facts(method, settings, doubts),
        "implied": list(
            dict.fromkeys([*saved.header["implied"], *implied_keys("strategy", strategy)])
        ),
        **revisions(table, settings, strategy, len(earlier), bool(again)),
        "continues": {"run": saved.header["run_id"], "tasks": earlier},
        "inherited_steps": len(saved.steps),
        "learned_again": again,
        "tasks": table.tasks,
        **({"label_values": table.recipe.label_values} if trainee.objective.has_classes else {}),
        "notices": notices,
    }
    return PreparedRun(settings, stream, trainee, identified(to_json(header)), start=saved)


def _met(saved: Checkpoint, noted: Mapping[str, Any]) -> Met:
    if not noted:
        return Met(0, 0)
    groups = objective_of(saved.header).group_rows(np.array([noted["tally"]]))[0].tolist()
    return Met(sum(groups), noted["labels"], groups, noted.get("sketch", ()))


def _check_late_labels(
    saved: Checkpoint, method: Method, table: TaskTable, stream: Stream, same_task: bool
) -> None:
    noted = lessons(saved.steps)
    again = {name: at for at in stream.arrival if (name := stream.tasks[at]) in noted}
    tasks = {
        name: encode_rows(table, stream.encoding, np.flatnonzero(table.task.codes == at))
        for name, at in again.items()
    }
    before = {name: _met(saved, noted[name][-1]) for name in again}
    check_late_labels(method.name, method.strategy, tasks, before)
    if not same_task:
        check_own_rows(tasks, before, "--same-task")
    for name, at in again.items():
        trained = stream.train_rows(at)
        # Where nothing was noted, the settings must tell.
        may_have = at == 0 or saved.header["config"]["labelled"] == "all"
        taught = [one for one in noted[name] if one.get("labels", may_have)]
        if not taught or len(trained) == len(tasks[name]):
            continue
        digest, by_person = digest_of(trained), table.people is not None
        if not all(
            one.get("trained") == digest or (by_person and one.get("held_out")) for one in taught
        ):
            raise ConfigError(
                f"The model was trained on labels of {name!r} before, and the rows that would now "
                "test it may be among those, which would flatter it. Give the same rows in the "
                "same order as then or, to learn with no test rows, add --all-rows."
            )


def table_of(saved: Checkpoint, cells: Cells, task: pd.Categorical) -> TaskTable:
    """The earlier tasks keep their numbers. They have no rows, unless they come again."""
    recipe, earlier, groups = Recipe(**saved.recipe), saved.header["tasks"], saved.header["groups"]
    recipe = replace(recipe, roles=recipe.roles | {"vouch": list(cells.roles.vouch)})
    sensitive, _, task = keep_assigned_rows(cells, task)
    task = spelt_as(earlier, task)
    names = list(dict.fromkeys([*earlier, *task.categories]))
    limits.require_at_most(len(names), limits.TASKS, "Tasks", "Start a new run.")
    group = pd.Categorical.from_codes(known_groups(cells, sensitive, groups), groups)
    features, label = recipe.read_features(cells), read_label(cells, recipe.label_values)
    task, people = task.set_categories(names, ordered=False), read_people(cells, task)
    table = TaskTable(features, label, group, task, origin(cells), recipe, people=people)
    return with_media(table, cells)
