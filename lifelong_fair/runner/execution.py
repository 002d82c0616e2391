"""One run, from its configuration to its result."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from lifelong_fair.config import RunConfig, Settings
from lifelong_fair.errors import log
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.runner.loop import learn_stream
from lifelong_fair.runner.preparation import PreparedRun, prepare
from lifelong_fair.runner.recording import Recorder
from lifelong_fair.store.checkpoint import Checkpoint
from lifelong_fair.store.lineage import pending_tasks
from lifelong_fair.store.migrations.options import as_it_was_begun
from lifelong_fair.store.result import Result
from lifelong_fair.store.run_folder import claimed, stored_header
from lifelong_fair.store.source_files import note_imports
from lifelong_fair.tracking.logger_log import Log, LoggerLog
from lifelong_fair.tracking.observer import Observer
from lifelong_fair.tracking.progress import ProgressBar
from lifelong_fair.tracking.wandb_log import WandbLog


@contextmanager
def prepared(config: RunConfig) -> Iterator[tuple[PreparedRun, Devices]]:
    """The run and its devices, to `execute` inside the block."""
    with run_environment(config.settings.threads):
        devices = Devices(config.settings)
        # Before the launch, so that bad input is reported once and downloads happen once.
        run = prepare(config)
        if run.settings.out and (stored := stored_header(run.settings.out)):
            run = as_it_was_begun(stored, run, config, prepare)
        yield run, devices


def execute(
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
    trainee, header, settings = run.trainee, run.header, run.settings
    with trainee.launched(devices, shared), ExitStack() as cleanup:
        cleanup.callback(note_imports)

        def claim() -> Checkpoint | Result | None:
            trusts = settings.trust_version
            return cleanup.enter_context(claimed(out, header, trusts)) if out else None

        found = devices.on_rank_zero(claim)
        observers = [*watching, *(() if devices.rank else _observers(settings, out))]
        for notice in () if devices.rank else header["notices"]:
            log.warning(notice)
        for observer in observers:
            cleanup.callback(observer.close)
        if isinstance(found, Result):
            for observer in observers:
                observer.found_finished(found)
            return found

        start = found if found and run.strategy.needs.resumable else run.start
        steps = list(start.steps) if start else []
        for observer in observers:
            observer.started(header, steps)
        logs = [observer for observer in observers if isinstance(observer, Log)]
        if logs or (settings.curves and not devices.rank):
            trainee.context.curves.record(logs)
        if start:
            trainee.restore(start)
            trainee.context.resume(start.steps[-1])

        recorder = Recorder(run, steps, out, keeps_model)

        def announce(tasks: list[str]) -> None:
            devices.on_rank_zero(partial(recorder.score_ahead, tasks))
            for observer in observers:
                observer.learning(tasks)

        schedule = run.stream.schedule.only(pending_tasks(header, steps))
        for step in learn_stream(trainee, schedule, announce, tuple(steps)):
            steps.append(step)
            devices.on_rank_zero(recorder.evaluate_and_save)
            for observer in observers:
                observer.learned(header, steps)
        result = replace(devices.on_rank_zero(recorder.conclude), strategy=run.strategy)
        for observer in observers:
            observer.finished(result)
        return result


def _observers(settings: Settings, out: Path | None) -> Iterator[Observer]:
    if settings.wandb:
        yield WandbLog(settings.wandb, out, may_join=True)
    if settings.logger:
        yield LoggerLog(settings.logger, out)
    if settings.progress:
        yield ProgressBar()
