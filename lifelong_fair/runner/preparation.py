"""Prepares a run: its stream, its trainee and its identity."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from lifelong_fair.config import Choice, RunConfig, Settings
from lifelong_fair.data.benchmark import Loaded, load_benchmark, loading_for
from lifelong_fair.data.late_labels import NEARLY_ALL
from lifelong_fair.data.scenario import check_scenario, resolved_settings
from lifelong_fair.data.split import TRAIN
from lifelong_fair.data.stream import Stream, arrival_of, build_stream
from lifelong_fair.errors import NeedsError, StrategyError, listed
from lifelong_fair.json_values import to_json
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.options import implied_keys, resolved_options
from lifelong_fair.readers.doubts import Stored, merged, shows_group
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.registry import APPROVAL_RATE, built_ins_with, create
from lifelong_fair.runner.seeding import PROCESS_STATE, seeded
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.fingerprint import code_facts, code_folders, version_notices
from lifelong_fair.store.identity import OF_STRATEGY, REVISIONS, identified
from lifelong_fair.store.result import PROTOCOL_VERSION
from lifelong_fair.strategy.base import Needs, Strategy, chooser_of
from lifelong_fair.strategy.rows import Rows, Schema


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
    folders: list[str]

    @classmethod
    def of(cls, choice: Choice, seed: int) -> "Method":
        with seeded(seed, "construct"):
            name, strategy = create("strategy", Strategy, choice.what, choice.options)
        if not hasattr(strategy, "training"):
            raise StrategyError(f"The constructor of {name} must begin with super().__init__().")
        return cls.around(name, strategy)

    @classmethod
    def around(cls, name: str, strategy: Strategy) -> "Method":
        options, folders = resolved_options(strategy), code_folders(name, strategy)
        with PROCESS_STATE:  # Python 3.11 cannot parse source in two threads at once.
            return cls(name, strategy, options, code_facts(strategy), folders)


def strategy_facts(method: Method, settings: Settings, doubts: Iterable[Stored]) -> dict[str, Any]:
    """What a header says of the code that runs, and of what it sees in data with these `doubts`."""
    strategy, kept = method.strategy, list(merged(doubts))
    is_given_group = strategy.needs.group_at_prediction or settings.sensitive_input
    return {
        "strategy": method.name,
        **method.code,
        "code_folders": method.folders,
        "needs": asdict(strategy.needs) | {"reorders": chooser_of(strategy) is not None},
        "sees_group": is_given_group or shows_group(kept),
        **({"doubts": kept} if kept else {}),
    }


def header_of(data: Loaded, method: Method, settings: Settings) -> dict[str, Any]:
    """It needs no stream, so a grid can tell cheaply which runs it has already."""
    needs, table, target = method.strategy.needs, data.table, data.table.recipe.target
    resolved = resolved_settings(settings, data, needs.offline)
    recorded = resolved.recorded()
    strategy = {"name": method.name, **method.options}
    header = {
        "benchmark": data.title,
        "strategy": method.name,
        "seed": settings.seed,
        "config": {"benchmark": data.config, "strategy": strategy, **recorded},
        "data_fingerprint": data.fingerprint,
        **strategy_facts(method, settings, (doubt.stored for doubt in table.doubts)),
        "implied": [*data.implied, *_implied_keys(method, table)],
        "protocol_version": PROTOCOL_VERSION,
        **revisions(table, resolved, method.strategy),
        "continues": None,
        "target": target,
        "tasks": table.tasks,
        "groups": table.groups,
        **({"classes": table.recipe.classes} if table.recipe.classes else {}),
        **({"label_values": table.recipe.label_values} if KINDS[target].has_classes else {}),
        "favourable": table.recipe.favourable,
        "notices": [
            *table.notices,
            *version_notices(type(method.strategy)),
            *unused_labels(table, resolved, needs),
        ],
    }
    return identified(to_json(header))


def revisions(
    table: TaskTable, settings: Settings, strategy: Strategy, taught: int = 1, again: bool = False
) -> dict[str, list[str]]:
    """For a header. They are the same for every seed, so one that may apply is listed."""
    if settings.labelled == "all":
        taught = len(table.tasks)
    if strategy.needs.later_labels == "unused" and not strategy.needs.offline:
        taught = 1
    labels, rows = table.labels_by_task, table.task.value_counts().to_numpy()
    # Training rows are over half, and so have under twice the task's share of blanks.
    is_partial = (labels > 0) & (labels < (1 + NEARLY_ALL) / 2 * rows)
    estimates = KINDS[table.recipe.target].has_classes
    applies = {
        "blank labels are estimated": estimates and is_partial[:taught].any(),
        "the rate is held on new rows": settings.approval_rate is not None,
        "a late class is learned at length": _may_meet_a_class(table, strategy, taught),
        "late labels overrule kept ones": again,
    }
    found = [name for name, holds in applies.items() if holds]
    owners = (one for one in (strategy, strategy.wrapped_strategy()) if one is not None)
    found += sorted({OF_STRATEGY + name for one in owners for name in one.revisions(len(labels))})
    return {REVISIONS: found} if found else {}


def _may_meet_a_class(table: TaskTable, strategy: Strategy, taught: int) -> bool:
    """After the first step, whose training rows may lack one that is rare in the first task."""
    first = table.label[table.task.codes == 0]
    is_rare = ((first == label).sum() < 10 for label in range(len(table.recipe.classes)))
    return not strategy.needs.offline and any(table.labels_by_task[1:taught]) and any(is_rare)


def unused_labels(table: TaskTable, settings: Settings, needs: Needs, taught: int = 1) -> list[str]:
    """With no row held out, a label that is not trained on serves for nothing."""
    names = [name for name, n in zip(table.tasks, table.labels_by_task, strict=True) if n]
    first = set(table.tasks[:taught])
    later = [name for name in names if name not in first]
    if settings.label_delay and needs.later_labels != "unused":
        last = [table.tasks[task] for task in arrival_of(table, settings)[-settings.label_delay :]]
        later = [name for name in later if name in last]
    if not (settings.all_rows and later):
        return []
    if needs.later_labels == "unused":
        why = "The strategy takes only the first task's."
    elif settings.label_delay:
        why = "They would come after the last step."
    elif settings.labelled != "all":
        why = "To train on them, add --labelled all."
    else:
        return []
    return [f"Warning: the labels of {listed(later, 8)} are not used. {why}"]


def _implied_keys(method: Method, table: TaskTable) -> list[str]:
    strategy, by_task = method.strategy, table.labels_by_task
    if table.part is not None:
        is_learned = (table.part == TRAIN) & ~np.isnan(table.label)
        by_task = np.bincount(table.task.codes[is_learned], minlength=len(table.tasks))
    labels = by_task.sum() if strategy.needs.offline else by_task[0]
    # The split trains on 56% or more of these, which for thousands of rows is surely over half.
    idle = [f"strategy.{n}" for n in strategy.idle_options(int(labels) // 2) if n in method.options]
    return list(dict.fromkeys([*implied_keys("strategy", strategy), *idle]))


def prepare(
    config: RunConfig,
    load: Callable[[Choice], Loaded] = load_benchmark,
    stream_of: Callable[[TaskTable, Settings], Stream] = build_stream,
) -> PreparedRun:
    """A caller with many runs passes a `load` and a `stream_of` that remember."""
    method = Method.of(config.strategy, config.settings.seed)
    strategy = method.strategy
    check_settings(method.name, strategy, config.settings)
    with loading_for(config.settings):
        data = load(config.benchmark)
    check_scenario(config.settings, data, strategy.needs.offline)
    settings = resolved_settings(config.settings, data, strategy.needs.offline)
    stream = stream_of(data.table, settings)
    check_stream(method.name, strategy, stream)
    header = header_of(data, method, settings)
    return PreparedRun(settings, stream, Trainee(strategy, stream.schema, settings), header)


def check_settings(name: str, strategy: Strategy, settings: Settings) -> None:
    """This and `check_stream` refuse a run that cannot give a strategy what it declared."""
    needs = strategy.needs
    has_later_labels = settings.labelled == "all" or settings.label_delay or needs.offline
    if needs.later_labels == "required" and not has_later_labels:
        raise NeedsError(f"{name} needs labels on every task. Add --labelled all or --label-delay.")
    if settings.devices * settings.num_nodes > 1 and not needs.ddp:
        raise NeedsError(f"{name} runs on one device. Leave out --devices and --num-nodes.")
    if settings.approval_rate is not None and not needs.approval_rate:
        raise NeedsError(
            f"{name} cannot meet an approval rate, and cutting its scores by hand would reopen "
            f"the gap. These can: {listed(built_ins_with(APPROVAL_RATE))}. Most strategies can "
            "be given to parity_shift, as its --strategy.scorer."
        )


def check_stream(name: str, strategy: Strategy, stream: Stream) -> None:
    tasks = {stream.tasks[task]: stream.train_rows(task) for task in stream.arrival}
    check_tasks(name, strategy, stream.schema, tasks, stream.tasks, bool(stream.schedule.delay))


def check_tasks(
    name: str,
    strategy: Strategy,
    schema: Schema,
    tasks: Mapping[Any, Rows],
    met: Iterable[Any] = (),
    labels_are_late: bool = False,
) -> None:
    """`tasks` are to be learned, after any that it has `met`."""
    needs, n_groups = strategy.needs, schema.n_groups
    if schema.target not in needs.targets:
        raise NeedsError(
            f"{name} does not serve {schema.objective.words}. "
            "`lifelong-fair list strategies` shows the labels that each one serves."
        )
    if schema.image_shape and not needs.pixels:
        raise NeedsError(f"{name} does not learn from pixels. Use --no-pixels, for a frozen model.")
    if needs.max_groups is not None and n_groups > needs.max_groups:
        raise NeedsError(
            f"{name} serves at most {needs.max_groups} groups, and the data has {n_groups}."
        )
    if schema.approval_rate and not needs.task_at_prediction and len({*met, *tasks}) > 1:
        raise NeedsError(
            f"{name} is not told a row's task, so it can meet an approval rate in one task only. "
            "For several, train with --strategy parity_shift, or with parity_tracker and "
            "--strategy.by_task true."
        )
    labels = needs.offline or (needs.later_labels == "required" and not labels_are_late)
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
