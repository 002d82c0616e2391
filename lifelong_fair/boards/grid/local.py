"""A grid's runs on this machine: dealt out to workers, and done by them."""

import faulthandler
import os
import pickle
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from lifelong_fair.boards.grid.hardware import worker_environments
from lifelong_fair.boards.grid.workers import run_all
from lifelong_fair.config import Choice, RunConfig, Settings
from lifelong_fair.data.benchmark import Loaded, load_benchmark
from lifelong_fair.data.stream import Stream, build_stream
from lifelong_fair.errors import ConfigError, Failure, NeedsError
from lifelong_fair.readers.purpose import PURPOSE, Purpose
from lifelong_fair.readers.task_table import TaskTable
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.execution import execute
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.runner.preparation import prepare
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE
from lifelong_fair.store.grid_cells import INAPPLICABLE, record_failure
from lifelong_fair.store.run_folder import folder_name
from lifelong_fair.store.step_journal import journal_of

LOG_FILE = "output.log"


@dataclass(frozen=True)
class Job:
    name: str
    config: RunConfig
    folder: Path
    keep_models: bool

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"names": [(c, c.__qualname__) for c in _classes(self.config)]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A class that is sent by value loses this, and it is part of the run's identity.
        for cls, name in state.pop("names"):
            cls.__qualname__ = name
        vars(self).update(state)


def _classes(config: RunConfig) -> list[type]:
    given = (config.benchmark.what, config.strategy.what)
    kinds = (one if isinstance(one, type) else type(one) for one in given)
    return [cls for kind in kinds for cls in kind.__mro__ if "<locals>" in cls.__qualname__]


def run_locally(jobs: Sequence[Job], workers: int | None, time_limit: float) -> Generator[Job]:
    """Each job as it ends, with its result or its failure on disk."""
    if not jobs:
        return
    environments = worker_environments(jobs[0].config.settings, workers)
    with closing(run_all(do, jobs, environments, time_limit, _stream_name)) as outcomes:
        for job, failure in outcomes:
            if failure:
                record_failure(job.folder, failure)
            yield job


def _stream_name(job: Job) -> object:
    """Jobs with the same one share their data, and may share fits."""
    return id(job.config.benchmark), job.config.settings.seed, job.config.settings.labelled


def do(job: Job) -> Failure | None:
    with _output_to(job.folder / LOG_FILE), run_environment(job.config.settings.threads):
        try:
            run = prepare(job.config, _load, _stream_of)
        except NeedsError as error:
            return Failure(INAPPLICABLE, str(error))
        if folder_name(run.header) != job.folder.name:
            raise ConfigError("The data or the strategy's code changed after the grid started.")
        shared = _last_stream[0].fits
        execute(run, Devices(run.settings), job.folder, keeps_model=job.keep_models, shared=shared)
    checkpoint = job.folder / CHECKPOINT_FILE
    for path in () if job.keep_models else (checkpoint, journal_of(checkpoint)):
        path.unlink(missing_ok=True)
    return None


def _load(choice: Choice) -> Loaded:
    return _load_pickled(cloudpickle.dumps(choice), PURPOSE.get())


@lru_cache(maxsize=1)
def _load_pickled(choice: bytes, _: Purpose) -> Loaded:
    """A benchmark's runs come one after another."""
    return load_benchmark(pickle.loads(choice))


class _Built(NamedTuple):
    table: TaskTable
    settings: Settings
    stream: Stream
    fits: SharedFits


_last_stream: list[_Built] = []


def _stream_of(table: TaskTable, settings: Settings) -> Stream:
    """So do those of a seed. A strategy gets only copies of its rows."""
    if not any(table is last.table and settings == last.settings for last in _last_stream):
        _last_stream.clear()
        _last_stream.append(_Built(table, settings, build_stream(table, settings), SharedFits()))
    return _last_stream[0].stream


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """By descriptor, so that what compiled code prints, and a crash's traceback, go there too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    saved = {number: os.dup(number) for number in (1, 2)}
    with path.open("ab") as file:
        for number in saved:
            os.dup2(file.fileno(), number)
    faulthandler.enable(2)
    try:
        yield
    finally:
        sys.stdout.flush()
        for number, original in saved.items():
            os.dup2(original, number)
            os.close(original)
        if not path.stat().st_size:
            path.unlink()
