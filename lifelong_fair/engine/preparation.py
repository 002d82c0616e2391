"""Prepares a run, afresh or on from a saved one: its stream, its trainee and its identity."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from lifelong_fair import limits
from lifelong_fair.config import Choice, RunConfig, Settings
from lifelong_fair.contract.strategy import Strategy, reorders
from lifelong_fair.data.benchmark import Loaded, load_benchmark
from lifelong_fair.data.encoding import Encoding
from lifelong_fair.data.split import split_tasks
from lifelong_fair.data.stream import Stream, assemble_stream, build_stream
from lifelong_fair.engine.seeding import seeded
from lifelong_fair.engine.trainee import Trainee
from lifelong_fair.errors import ConfigError, NeedsError, StrategyError, listed, unknown
from lifelong_fair.ingest.audit import audit
from lifelong_fair.ingest.categories import positions_in
from lifelong_fair.ingest.groups_and_tasks import known_groups
from lifelong_fair.ingest.labels import read_label
from lifelong_fair.ingest.raw_cells import Cells
from lifelong_fair.ingest.recipe import Recipe
from lifelong_fair.ingest.tabulate import keep_assigned_rows, origin
from lifelong_fair.ingest.task_table import TaskTable
from lifelong_fair.json_values import to_json
from lifelong_fair.options import implied_keys, resolved_options
from lifelong_fair.registry import create
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.fingerprint import code_facts, version_notices
from lifelong_fair.store.identity import run_id
from lifelong_fair.store.result import PROTOCOL_VERSION


@dataclass(frozen=True)
class PreparedRun:
    """A run that is ready to train.

    `header` is the part of ``result.json`` that is known before training. `start` is the state
    to go on from, when the run adds tasks to a saved one.
    """

    settings: Settings
    stream: Stream
    trainee: Trainee
    header: dict[str, Any]
    start: Checkpoint | None = None

    @property
    def strategy(self) -> Strategy:
        return self.trainee.strategy


@dataclass(frozen=True)
class Method:
    """An unbuilt strategy, with what a record says of it."""

    name: str
    strategy: Strategy
    options: dict[str, Any]
    code: dict[str, Any]

    @classmethod
    def of(cls, choice: Choice, seed: int) -> "Method":
        with seeded(seed, "construct"):
            name, strategy = create("strategy", Strategy, choice.what, choice.options)
        if not hasattr(strategy, "training"):
            raise StrategyError(f"The constructor of {name} must begin with super().__init__().")
        return cls(name, strategy, resolved_options(strategy), code_facts(strategy))


def resolved_settings(settings: Settings, data: Loaded, offline: bool = False) -> Settings:
    lookahead = settings.lookahead or data.table.lookahead or "all"
    return replace(settings, lookahead=lookahead, labelled="all" if offline else settings.labelled)


def header_of(data: Loaded, method: Method, settings: Settings) -> dict[str, Any]:
    """It needs no stream, so a grid can tell cheaply which runs it has already."""
    needs, table = method.strategy.needs, data.table
    recorded = resolved_settings(settings, data, needs.offline).recorded()
    strategy = {"name": method.name, **method.options}
    header = {
        "benchmark": data.title,
        "strategy": method.name,
        "seed": settings.seed,
        "config": {"benchmark": data.entry, "strategy": strategy, **recorded},
        "data_fingerprint": data.fingerprint,
        **method.code,
        "implied": [*data.implied, *implied_keys("strategy", method.strategy)],
        "protocol_version": PROTOCOL_VERSION,
        "continues": None,
        "target": table.recipe.target,
        "tasks": table.tasks,
        "groups": table.groups,
        "needs": asdict(needs) | {"reorders": reorders(type(method.strategy))},
        "sees_group": needs.group_at_prediction or settings.sensitive_input,
        "notices": [*table.notices, *version_notices(type(method.strategy))],
    }
    return dict(to_json(header))


def prepare(
    config: RunConfig,
    load: Callable[[Choice], Loaded] = load_benchmark,
    stream_of: Callable[[TaskTable, Settings], Stream] = build_stream,
) -> PreparedRun:
    """A caller with many runs passes a `load` and a `stream_of` that remember."""
    method = Method.of(config.strategy, config.settings.seed)
    strategy = method.strategy
    check_settings(method.name, strategy, config.settings)
    data = load(config.benchmark)
    settings = resolved_settings(config.settings, data, strategy.needs.offline)
    stream = stream_of(data.table, settings)
    check_stream(method.name, strategy, stream)
    header = header_of(data, method, settings)
    return PreparedRun(settings, stream, Trainee(strategy, stream.schema, settings), header)


def check_settings(name: str, strategy: Strategy, settings: Settings) -> None:
    """This and `check_stream` refuse a run that cannot give a strategy what it declared."""
    needs = strategy.needs
    if needs.later_labels == "required" and settings.labelled != "all" and not needs.offline:
        raise NeedsError(f"{name} needs labels on every task. Add --labelled all.")
    if settings.devices * settings.num_nodes > 1 and not needs.ddp:
        raise NeedsError(f"{name} runs on one device. Leave out --devices and --num-nodes.")


def check_stream(name: str, strategy: Strategy, stream: Stream) -> None:
    needs, n_groups = strategy.needs, stream.schema.n_groups
    if (target := stream.schema.target) not in needs.targets:
        raise NeedsError(
            f"{name} does not serve a {target} label. "
            "`lifelong-fair list strategies` shows the labels that each one serves."
        )
    if needs.max_groups is not None and n_groups > needs.max_groups:
        raise NeedsError(
            f"{name} serves at most {needs.max_groups} groups, and the data has {n_groups}."
        )
    labels = needs.offline or needs.later_labels == "required"
    tasks = {stream.tasks[task]: stream.train_rows(task) for task in stream.arrival}
    lacking = {
        "labels": [task for task, rows in tasks.items() if labels and not rows.has_label.any()],
        f"{needs.min_task_rows} training rows": [
            task for task, rows in tasks.items() if len(rows) < needs.min_task_rows
        ],
        f"{needs.min_task_groups} groups": [
            task for task, rows in tasks.items() if len(rows.group.unique()) < needs.min_task_groups
        ],
    }
    for what, names in lacking.items():
        if names:
            raise NeedsError(f"{name} needs {what} in every task, unlike: {listed(names)}.")


def prepare_continuation(
    saved: Checkpoint, trainee: Trainee, cells: Cells, task: pd.Categorical
) -> PreparedRun:
    """`trainee` is untrained; the runner loads `saved` into it, as on a resume."""
    strategy, settings = trainee.strategy, trainee.settings
    name, earlier = saved.header["strategy"], saved.header["tasks"]
    if strategy.needs.offline or not strategy.needs.resumable:
        raise ConfigError(f"{name} cannot go on from a saved run. Run it again with every file.")
    check_settings(name, strategy, settings)
    table = _table_of_new_tasks(saved, cells, task)
    arrival = tuple(range(len(earlier), len(table.tasks)))
    encoding = Encoding.from_json(saved.encoding)
    stream = assemble_stream(table, split_tasks(table, settings.seed), encoding, arrival, settings)
    check_stream(name, strategy, stream)
    notices = [*table.notices, *encoding.unseen_categories(table.features)]
    if settings.labelled != "all" and pd.notna(table.label).any():
        notices.append(
            "The new labels only measure accuracy. To train on them, add --labelled all."
        )
    if settings.labelled == "all" and pd.isna(table.label).all():
        label = cells.roles.label
        why = "It is blank." if label in cells else unknown("label column", label, cells.columns)
        notices.append(f"Warning: the new rows have no labels, and are learned without. {why}")
    header = saved.header | {
        "config": saved.header["config"] | settings.recorded(),
        "data_fingerprint": table.fingerprint(),
        **code_facts(strategy),
        "continues": {"run": run_id(saved.header), "tasks": earlier},
        "tasks": table.tasks,
        "notices": notices,
    }
    return PreparedRun(settings, stream, trainee, to_json(header), start=saved)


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
    remarks = audit(features, label, group, task, recipe.target)
    return replace(table, notices=(*cells.notices, *remarks))
