"""The one loop, which a run, a saved model and `FairClassifier` all learn by."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from lifelong_fair.data.schedule import Schedule
from lifelong_fair.runner.replicas import Replicas
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.lineage import FITTING


def learn_stream(
    trainee: Trainee, schedule: Schedule, announce: Callable[[list[str]], None] | None = None
) -> Iterator[dict[str, Any]]:
    """Learn each experience of the schedule's Avalanche stream, and give that step's record.

    Call it inside `Trainee.launched`. `announce` is told the tasks that are about to be learned.
    """
    strategy, context = trainee.strategy, trainee.context
    replicas = Replicas(strategy, context.devices)
    scenario = schedule.suited_to(strategy.needs).scenario(trainee.chooser)
    start = time.perf_counter()
    for experience in scenario.train_stream:
        names = list(experience.tasks.values())
        if announce:
            announce(names)
        report = trainee.learn(experience)
        replicas.reconcile()
        borrowed_seconds, fitting = context.end_step()
        yield {
            "tasks": names,
            "train_seconds": time.perf_counter() - start + borrowed_seconds,
            "divergences": experience.divergences,
            "kept_rows": int(strategy.kept_rows()),
            "report": report,
            "train_step": context.curves.position,
            FITTING: fitting,
        }
        start = time.perf_counter()
