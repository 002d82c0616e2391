"""One run, from its configuration to its result."""

import logging
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lifelong_fair.config import RunConfig
from lifelong_fair.contract.state import Blueprint, capture_state, restore_state
from lifelong_fair.engine.devices import Devices, run_environment
from lifelong_fair.engine.evaluation import Evaluator
from lifelong_fair.engine.preparation import PreparedRun, prepare
from lifelong_fair.engine.protocol import Protocol, add_tasks
from lifelong_fair.engine.replicas import Replicas
from lifelong_fair.engine.seeding import seeded
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.derivation import build_record
from lifelong_fair.store.result import Result
from lifelong_fair.store.run_folder import RunFolder
from lifelong_fair.store.source_files import note_imports
from lifelong_fair.tracking.logger_log import LoggerLog
from lifelong_fair.tracking.observer import Observer
from lifelong_fair.tracking.progress import ProgressBar
from lifelong_fair.tracking.wandb_log import WandbLog

log = logging.getLogger("lifelong_fair")


def execute(config: RunConfig, name_folder: bool = False) -> Result:
    """Run `config`, resuming from its folder if that holds part of the same run.

    With `name_folder`, a run that has no ``out`` gets a folder of its own under ``runs/``.
    """
    with run_environment(config.settings.threads):
        devices = Devices(config.settings)
        # Before the launch, so that bad input is reported once and downloads happen once.
        run = prepare(config)
        out = run.settings.out or (run.default_folder() if name_folder else None)
        return walk(run, devices, out)


def walk(run: PreparedRun, devices: Devices, out: Path | None, *watching: Observer) -> Result:
    """Take the steps of `run` that `out` does not hold yet."""
    with ExitStack() as cleanup:
        folder = RunFolder(out) if out else None
        cleanup.enter_context(devices.launched())
        cleanup.callback(note_imports)

        def claim() -> Checkpoint | Result | None:
            return cleanup.enter_context(folder.claimed(run.header)) if folder else None

        found = devices.on_rank_zero(claim)
        observers: list[Observer] = [*watching]
        if devices.rank == 0 and run.settings.wandb:
            observers.append(WandbLog(run.settings.wandb, out))
        if devices.rank == 0 and run.settings.logger:
            observers.append(LoggerLog(run.settings.logger, out))
        if devices.rank == 0 and run.settings.progress:
            observers.append(ProgressBar())
        for notice in run.header["notices"] if devices.rank == 0 else ():
            log.warning(notice)
        for observer in observers:
            cleanup.callback(observer.close)
        if isinstance(found, Result):
            for observer in observers:
                observer.found_finished(found)
            return found
        start = found if found and run.strategy.needs.resumable else run.start
        return _Walk(run, devices, folder, observers, start).finish()


class _Walk:
    """The steps of a run that remain."""

    def __init__(
        self,
        run: PreparedRun,
        devices: Devices,
        folder: RunFolder | None,
        observers: list[Observer],
        checkpoint: Checkpoint | None,
    ) -> None:
        self.run, self.devices, self.folder, self.observers = run, devices, folder, observers
        self.protocol = Protocol(run.stream, run.strategy, run.settings, devices)
        self.replicas = Replicas(run.strategy, devices)
        self.evaluator = Evaluator(run.stream)
        self.steps: list[dict[str, Any]] = list(checkpoint.steps) if checkpoint else []
        self.notes: dict[str, Any] = dict(checkpoint.ordering_notes) if checkpoint else {}
        self.learned = checkpoint.learned if checkpoint else []
        add_tasks(run.strategy, self.learned, run.settings.seed)
        self.blueprint = Blueprint(run.strategy)
        if checkpoint:
            restore_state(run.strategy, checkpoint.strategy_state)

    def finish(self) -> Result:
        for observer in self.observers:
            observer.started(self.run.header, self.steps)
        while len(self.learned) < len(self.run.stream.tasks):
            self._take_step()
        result = replace(self.devices.on_rank_zero(self._conclude), strategy=self.run.strategy)
        for observer in self.observers:
            observer.finished(result)
        return result

    def _take_step(self) -> None:
        stream, index = self.run.stream, len(self.steps)
        pending = [task for task in stream.arrival if task not in self.learned]
        start = time.perf_counter()
        choice = self.protocol.choose(index, pending, self.notes)
        tasks = tuple(pending) if self.run.strategy.needs.offline else (choice.task,)
        names = [stream.tasks[task] for task in tasks]
        for observer in self.observers:
            observer.learning(names)
        with self.blueprint.extended(self.run.strategy):
            add_tasks(self.run.strategy, tasks, self.run.settings.seed)
        report = self.protocol.learn(index, tasks)
        self.replicas.reconcile()
        step = {
            "tasks": names,
            "train_seconds": time.perf_counter() - start,
            "divergences": {stream.tasks[int(t)]: v for t, v in choice.divergences.items()},
            "kept_rows": int(self.run.strategy.kept_rows()),
            "report": report,
        }
        self.learned += tasks
        self.steps.append(step)
        self.devices.on_rank_zero(self._evaluate_and_save)
        for observer in self.observers:
            observer.learned(self.run.header, self.steps)

    def _evaluate_and_save(self) -> None:
        run = self.run
        # Captured even with nowhere to save it, so that unsaveable state always fails early.
        state = capture_state(
            run.strategy, self.blueprint if run.strategy.needs.resumable else None
        )
        with seeded(run.settings.seed, "evaluate"):
            self.steps[-1] |= self.evaluator.measure(run.strategy, run.settings.budget)
        if self.folder:
            reading = asdict(run.stream.recipe), asdict(run.stream.encoding)
            self.folder.save_checkpoint(
                Checkpoint(run.header, self.steps, *reading, state, self.notes)
            )

    def _conclude(self) -> Result:
        run = self.run
        with seeded(run.settings.seed, "evaluate"):
            predictions = self.evaluator.predictions(run.strategy)
            tallies = self.evaluator.tallies(run.strategy)
            probes = (
                self.evaluator.probe(run.strategy, run.settings.seed) if run.settings.probes else {}
            )
        result = Result(build_record(run.header, self.steps, tallies, probes), predictions)
        return self.folder.save_result(result) if self.folder else result
