"""The one loop, which a run, a saved model and `FairClassifier` all learn by."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from lifelong_fair.data.schedule import Schedule
from lifelong_fair.runner.loose_rows import KeptRows
from lifelong_fair.runner.replicas import Replicas
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.store.lineage import APPROVED, CALLS, FITTING, LATE, Steps


def learn_stream(
    trainee: Trainee,
    schedule: Schedule,
    announce: Callable[[list[str]], None] | None = None,
    earlier: Steps = (),
) -> Iterator[dict[str, Any]]:
    """Learn each experience of the schedule's Avalanche stream, and give that step's record.

    Call it inside `Trainee.launched`. `announce` is told the tasks that are about to be learned,
    and its time does not count. `earlier` are the steps that it goes on from.
    """
    context, replicas = trainee.context, Replicas(trainee.context.devices)
    schedule = schedule.suited_to(trainee.strategy, trainee.settings.scored)
    for taken in earlier:
        _note_approved(schedule, taken)
    stream = schedule.scenario(trainee.chooser).train_stream
    kept = KeptRows(trainee.schema, schedule.tasks.values())
    start = time.perf_counter()
    for experience in stream:
        names, lessons = list(experience.tasks.values()), schedule.lessons(experience)
        if announce:
            paused = time.perf_counter()
            announce(names)
            start += time.perf_counter() - paused
        step: dict[str, Any] = {"tasks": names}
        if schedule.delay:
            late = [experience.late] if experience.late else []
            step[LATE] = {one.task_name: int(one.rows.has_label.sum()) for one in late}
            step[CALLS] = [list(lesson.tasks) for lesson in lessons]
        if schedule.afresh:
            trainee.start_afresh()
        report: dict[str, Any] = {}
        sizes = []
        for lesson in lessons:
            report |= trainee.learn(lesson)
            replicas.reconcile(trainee.strategy)
            sizes.append(trainee.keep_within_memory())
        borrowed_seconds, fitting = context.end_step()
        step |= {
            "train_seconds": time.perf_counter() - start + borrowed_seconds,
            "divergences": experience.divergences,
            "kept_rows": kept.count(trainee.strategy),
            "state_bytes": max(sizes or [trainee.keep_within_memory()]),
            "report": report,
            "train_step": context.curves.position,
            FITTING: fitting,
        }
        if schedule.awaits_decisions(task := experience.task_label):
            step[APPROVED] = context.devices.on_rank_zero(partial(_decide, trainee, schedule, task))
            _note_approved(schedule, step)
        yield step
        start = time.perf_counter()


def _decide(trainee: Trainee, schedule: Schedule, task: int) -> str:
    decisions = trainee.predict(schedule.rows(task))[1].numpy()
    return np.packbits(decisions == trainee.objective.favourable).tobytes().hex()


def _note_approved(schedule: Schedule, step: Mapping[str, Any]) -> None:
    if schedule.delay and APPROVED in step:
        task = schedule.names.index(step["tasks"][0])
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(step[APPROVED]), np.uint8))
        schedule.approved[task] = torch.from_numpy(bits[: len(schedule.tasks[task])]).bool()
