"""Runs jobs in long-lived workers, and replaces a worker that dies or hangs.

Under loky, a job's DataLoader with workers fails, and what a crashed job started lives on. Pebble,
like the standard library's pools, runs the user's script again in each worker that it spawns.
"""

import gc
import math
import os
import pickle
import re
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from lifelong_fair.boards.grid.queues import Queues
from lifelong_fair.errors import ConfigError, Failure, LifelongFairError, first_line
from lifelong_fair.machine import require_posix
from lifelong_fair.runner.stopping import PARENT_VARIABLE, ending_with_parent

Job = TypeVar("Job")
T = TypeVar("T")
GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"
# Not "cuda" alone, which a strategy's own bugs name too, as in "cuda:0 and cpu".
_CUDA = re.compile("out of memory|CUDA (driver )?error|cu(blas|dnn|fft|solver|sparse)", re.I)
_IMPORT_SECONDS = 600
_POLL_SECONDS = 0.5
_PENDING = object()
_STARTED = b""
# Or glibc hands large arrays back to the system, and the next job pays to fault them in again.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**28), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
_early: list["_Worker"] = []


def run_all(
    work: Callable[[Job], T],
    jobs: Iterable[Job],
    environments: Sequence[Mapping[str, str]],
    time_limit: float = math.inf,
    kin: Callable[[Job], object] = id,
) -> Generator[tuple[Job, T | Failure]]:
    """Each job with its outcome, as they end. There is a worker per environment.

    Jobs are dealt by `Queues`. One that CUDA fails on a shared GPU, as when memory runs out, is
    tried again with a worker fewer there. Close the generator to end the workers.
    """
    require_posix("A pool of workers")
    workers, queues = list(map(_early_or_new, environments)), Queues(jobs, kin)
    busy: dict[_Worker, tuple[Job, bool]] = {}

    def shares_its_gpu(worker: _Worker) -> bool:
        return bool(worker.gpu) and sum(other.gpu == worker.gpu for other in workers) > 1

    try:
        while queues or busy:
            for worker in (worker for worker in workers if queues and worker not in busy):
                busy[worker] = (job := queues.next_for(worker)), shares_its_gpu(worker)
                worker.give(work, job, time_limit)
            wait([worker.connection for worker in busy], _POLL_SECONDS)
            for worker in list(busy):
                if (outcome := worker.outcome()) is _PENDING:
                    continue
                job, was_shared = busy.pop(worker)
                if was_shared and isinstance(outcome, Failure) and _CUDA.search(outcome.message):
                    queues.take_back(worker, job)
                    if shares_its_gpu(worker):
                        workers.pop(workers.index(worker)).end()
                else:
                    yield job, outcome
    finally:
        for worker in workers:
            worker.end()


@contextmanager
def started_early(
    environments: Iterable[Mapping[str, str]], modules: Sequence[str]
) -> Iterator[None]:
    """Workers that import `modules` at once. A `run_all` inside takes them over."""
    try:
        for environment in environments:
            _early.append(worker := _Worker(environment))
            worker.start(*modules)
        yield
    finally:
        while _early:
            _early.pop().end()


def _early_or_new(environment: Mapping[str, str]) -> "_Worker":
    if _early and _early[-1].environment == environment:
        return _early.pop()
    return _Worker(environment)


class _Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment, self.gpu = environment, environment.get(GPU_VARIABLE)
        self._process: subprocess.Popen[bytes] | None = None

    def give(self, work: Callable[[Any], object], job: object, time_limit: float) -> None:
        try:
            call = cloudpickle.dumps((work, job))
        except (pickle.PicklingError, TypeError) as error:
            raise ConfigError(f"A job cannot be sent to a worker: {first_line(error)}.") from error
        if self._process is None or self._process.poll() is not None:
            self.start()
        self._time_limit = time_limit
        self._deadline = time.monotonic() + _IMPORT_SECONDS + time_limit
        with suppress(OSError):  # `outcome` reports a worker that has died.
            self.connection.send_bytes(pickle.dumps((_import_paths(), call)))

    def start(self, *modules: str) -> None:
        self.end()
        self.connection, theirs = Pipe()
        ours = {"PYTHONPATH": os.pathsep.join(_import_paths()), PARENT_VARIABLE: str(os.getpid())}
        program = "from lifelong_fair.boards.grid.workers import serve; serve()"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, str(theirs.fileno()), *modules],
                env={**_KEEP_MEMORY, **os.environ, **ours, **self.environment},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # So that whatever a job starts can be ended with it.
                start_new_session=True,
            )

    def outcome(self) -> Any:
        try:
            while self.connection.poll():
                if (message := self.connection.recv_bytes()) != _STARTED:
                    return self._received(pickle.loads(message))
                self._deadline = time.monotonic() + self._time_limit
        except (EOFError, OSError):
            return _death(self.end())
        if self._process and self._process.poll() is not None:
            return _death(self.end())
        if time.monotonic() > self._deadline:
            self.end()
            return Failure("timed out", f"It ran past the time limit of {self._time_limit:g} s.")
        return _PENDING

    def _received(self, outcome: Any) -> Any:
        # After an error on a GPU, every later call to it can fail.
        if self.gpu and isinstance(outcome, Failure) and outcome.details:
            self.end()
        return outcome

    def end(self) -> int:
        """Gives the worker's exit status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        self.connection.close()
        return process.wait()


def _import_paths() -> list[str]:
    return [str(Path(path).absolute()) for path in sys.path]


def _death(status: int) -> Failure:
    how = f"exited with status {status}"
    if status < 0:
        memory = ", as when memory runs out" if -status == signal.SIGKILL else ""
        how = f"was ended by signal {-status} ({signal.strsignal(-status)}){memory}"
    return Failure("failed", f"Its worker {how}.")


def serve() -> None:
    """A worker process: does the calls that its pool sends, one at a time."""
    connection = Connection(int(sys.argv[1]))
    # Slurm signals every process of a job, and it is for the pool to act on that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to a job's own processes.
    with ending_with_parent():
        for module in sys.argv[2:]:
            import_module(module)
        while True:
            try:
                request = connection.recv_bytes()
            except (EOFError, OSError):
                return
            connection.send_bytes(pickle.dumps(attempt(partial(_answer, request, connection))))


def _answer(request: bytes, connection: Connection) -> Any:
    paths, call = pickle.loads(request)
    # A plug-in's folder may have been added since this worker started.
    sys.path += [path for path in paths if path not in sys.path]
    # Imports happen here, before the job's clock starts.
    work, job = pickle.loads(call)
    if not gc.get_freeze_count():
        gc.freeze()  # Or every full collection would walk all that was imported.
    connection.send_bytes(_STARTED)
    return work(job)


def attempt(call: Callable[[], Any]) -> Any:
    """What `call` gives, or the `Failure` for what it raises."""
    try:
        return call()
    except (Exception, SystemExit) as error:
        kind = "" if isinstance(error, LifelongFairError) else f"{type(error).__name__}: "
        return Failure("failed", kind + first_line(error), traceback.format_exc())
