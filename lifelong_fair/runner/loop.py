"""One run, from its configuration to its result."""

import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lifelong_fair.config import RunConfig
from lifelong_fair.errors import log
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.earlier_runs import as_it_was_begun
from lifelong_fair.runner.evaluation import Evaluator, trial_scores
from lifelong_fair.runner.fitting.context import Workshop
from lifelong_fair.runner.fitting.curves import Curves
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.runner.preparation import PreparedRun, prepare
from lifelong_fair.runner.replicas import Replicas
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, Checkpoint
from lifelong_fair.store.curve_files import Point, save_curves
from lifelong_fair.store.derivation import build_record
from lifelong_fair.store.lineage import TRIAL, WHEN_LEARNED, pending_tasks
from lifelong_fair.store.result import Result
from lifelong_fair.store.run_folder import claimed, folder_name, save_result
from lifelong_fair.store.source_files import note_imports
from lifelong_fair.store.step_journal import StepJournal
from lifelong_fair.strategy.placement import CPU
from lifelong_fair.strategy.subclassing import changed_later
from lifelong_fair.tracking.logger_log import Log, LoggerLog
from lifelong_fair.tracking.observer import Observer
from lifelong_fair.tracking.progress import ProgressBar
from lifelong_fair.tracking.wandb_log import WandbLog

# The most work that an interruption can cost a run whose model is not kept, beyond its last step.
UNSAVED_SECONDS = 30


def execute(config: RunConfig, name_folder: bool = False) -> Result:
    """Run `config`, resuming from its folder if that holds part of the same run.

    With `name_folder`, a run that has no ``out`` gets a folder of its own under ``runs/``.
    """
    with run_environment(config.settings.threads):
        devices = Devices(config.settings)
        # Before the launch, so that bad input is reported once and downloads happen once.
        run = as_it_was_begun(prepare(config), config)
        out = run.settings.out or (Path("runs", folder_name(run.header)) if name_folder else None)
        return walk(run, devices, out)


def walk(
    run: PreparedRun,
    devices: Devices,
    out: Path | None,
    *watching: Observer,
    keeps_model: bool = True,
    shared: SharedFits | None = None,
) -> Result:
    """Take the steps of `run` that `out` does not hold yet.

    Unless it `keeps_model`, it saves checkpoints only to be resumed from, and no predictions.
    """
    with ExitStack() as cleanup:
        cleanup.enter_context(devices.launched())
        cleanup.callback(note_imports)

        def claim() -> Checkpoint | Result | None:
            trusts = run.settings.trust_version
            return cleanup.enter_context(claimed(out, run.header, trusts)) if out else None

        found = devices.on_rank_zero(claim)
        observers: list[Observer] = [*watching]
        if devices.rank == 0 and run.settings.wandb:
            observers.append(WandbLog(run.settings.wandb, out, may_join=True))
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
        return _Walk(run, devices, out, observers, keeps_model).finish(start, shared)


class _Walk:
    """The steps of a run that remain."""

    def __init__(
        self,
        run: PreparedRun,
        devices: Devices,
        folder: Path | None,
        observers: list[Observer],
        keeps_model: bool,
    ) -> None:
        self.run, self.devices, self.folder, self.observers = run, devices, folder, observers
        self.trainee, self.replicas = run.trainee, Replicas(run.strategy, devices)
        self.trainee.devices, self.evaluator = devices, Evaluator(run.stream)
        self.steps: list[dict[str, Any]] = []
        self.points: list[Point] = []
        self.journal = StepJournal()
        self.keeps_model, self.saved_at = keeps_model, time.monotonic()

    def finish(self, start: Checkpoint | None, shared: SharedFits | None) -> Result:
        self.steps += start.steps if start else []
        for observer in self.observers:
            observer.started(self.run.header, self.steps)
        self.trainee.workshop = Workshop(self._curves(), shared)
        if start:
            self.trainee.restore(start)
        while pending := pending_tasks(self.run.header, self.steps):
            self._take_step(pending)
        result = replace(self.devices.on_rank_zero(self._conclude), strategy=self.run.strategy)
        for observer in self.observers:
            observer.finished(result)
        return result

    def _curves(self) -> Curves:
        settings = self.run.settings
        if self.devices.rank or not (settings.wandb or settings.logger or settings.curves):
            return Curves()
        loggers = (one.logger for one in self.observers if isinstance(one, Log) and one.logger)
        return Curves(self._trained, next(loggers, None))

    def _trained(self, points: list[Point]) -> None:
        self.points += points
        for observer in self.observers:
            observer.trained(points)

    def _take_step(self, left: set[str]) -> None:
        stream, trainee = self.run.stream, self.trainee
        pending = {t: stream.train_rows(t) for t in stream.arrival if stream.tasks[t] in left}
        start, self.points, trainee.workshop.used_device = time.perf_counter(), [], False
        trainee.workshop.borrowed_seconds = 0.0
        choice = trainee.choose(pending)
        tasks = pending if self.run.strategy.needs.offline else {choice.task: pending[choice.task]}
        names = [stream.tasks[task] for task in tasks]
        for observer in self.observers:
            observer.learning(names)
        report = trainee.learn(tasks, names)
        self.replicas.reconcile()
        step = {
            "tasks": names,
            "train_seconds": time.perf_counter() - start + trainee.workshop.borrowed_seconds,
            "divergences": {stream.tasks[int(t)]: v for t, v in choice.divergences.items()},
            "kept_rows": int(self.run.strategy.kept_rows()),
            "report": report,
            "train_step": trainee.workshop.curves.position,
            "workshop": {
                "loss_scales": dict(trainee.workshop.loss_scales),
                "hardware": self._hardware(),
            },
        }
        self.steps.append(step)
        self.devices.on_rank_zero(self._evaluate_and_save)
        for observer in self.observers:
            observer.learned(self.run.header, self.steps)

    def _hardware(self) -> dict[str, str] | None:
        """What this step trained on, if it asked for the run's device."""
        accelerator = "cpu" if self.devices.device == CPU else "gpu"
        hardware = {"accelerator": accelerator, "precision": self.run.settings.precision}
        return hardware if self.trainee.workshop.used_device else None

    def _choose_where_to_score(self) -> None:
        """A strategy that has not used the device may be written for the CPU alone."""
        if any(step.get("workshop", {}).get("hardware") for step in self.steps):
            self.evaluator.use(self.devices.device, self.run.strategy)

    def _evaluate_and_save(self) -> None:
        run = self.run
        # Captured even with nowhere to save it, so that unsaveable state always fails early.
        state = self.trainee.state()
        self._choose_where_to_score()
        with seeded(run.settings.seed, "evaluate"):
            self.steps[-1] |= self.evaluator.measure(run.strategy)
            if self.folder and self.keeps_model:
                step = self.steps[-1]
                step[WHEN_LEARNED] = self.evaluator.as_learned(run.strategy, step["tasks"])
                if not pending_tasks(run.header, self.steps):
                    step[TRIAL] = trial_scores(self.trainee)
        if self.folder:
            save_curves(self.folder, len(self.steps) - 1, self.points)
        is_due = self.keeps_model or time.monotonic() - self.saved_at >= UNSAVED_SECONDS
        if self.folder and is_due:
            reading = asdict(run.stream.recipe), asdict(run.stream.encoding)
            checkpoint = Checkpoint(run.header, self.steps, *reading, state, self.trainee.notes)
            checkpoint.save(self.folder / CHECKPOINT_FILE, self.journal)
            self.saved_at = time.monotonic()

    def _conclude(self) -> Result:
        run, seed = self.run, self.run.settings.seed
        self._choose_where_to_score()
        with seeded(seed, "evaluate"):
            predictions = self.evaluator.predictions(run.strategy) if self.keeps_model else None
            tallies = self.evaluator.tallies(run.strategy)
            probes = self.evaluator.probe(run.strategy, seed) if run.settings.probes else {}
        changes = changed_later(run.strategy, run.header["config"]["strategy"])
        header = run.header | {"notices": [*run.header["notices"], *changes]}
        result = Result(build_record(header, self.steps, tallies, probes), predictions)
        for notice in result.record["notices"][len(run.header["notices"]) :]:
            log.warning(notice)
        return save_result(self.folder, result) if self.folder else result
