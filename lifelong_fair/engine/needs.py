"""Refuses, before training, a run that cannot give a strategy what it declared."""

from lifelong_fair.config import Settings
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.data.stream import Stream
from lifelong_fair.errors import NeedsError, listed


def check_settings(name: str, strategy: Strategy, settings: Settings) -> None:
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
