"""Runs jobs in long-lived workers, and replaces a worker that dies or hangs.

Under loky, a job's DataLoader with workers fails, and what a crashed job started lives on. Pebble,
like the standard library's pools, runs the user's script again in each worker that it spawns.
"""

import gc
import math
import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, TypeVar

import cloudpickle

from lifelong_fair.errors import ConfigError, Failure, LifelongFairError, first_line
from lifelong_fair.machine import require_posix
from lifelong_fair.runner.stopping import PARENT_VARIABLE, ending_with_parent

Job = TypeVar("Job")
T = TypeVar("T")
_IMPORT_SECONDS = 600
_POLL_SECONDS = 0.5
_PENDING = object()
_STARTED = b""
# Or glibc hands large arrays back to the system, and the next job pays to fault them in again.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**28), "MALLOC_TRIM_THRESHOLD_": str(2**29)}


def run_all(
    work: Callable[[Job], T],
    jobs: Iterable[Job],
    environments: Sequence[Mapping[str, str]],
    time_limit: float = math.inf,
    kin: Callable[[Job], object] = id,
) -> Generator[tuple[Job, T | Failure]]:
    """Each job with its outcome, as they end. There is a worker per environment.

    Neighbouring jobs of equal `kin` go to one worker, until the others have nothing left to do.
    Close the generator to end the workers.
    """
    require_posix("A pool of workers")
    workers = [_Worker(one, time_limit) for one in environments]
    unclaimed = deque(deque(family) for _, family in groupby(jobs, kin))
    claimed: dict[_Worker, deque[Job]] = {worker: deque() for worker in workers}
    busy: dict[_Worker, Job] = {}
    try:
        while unclaimed or any(claimed.values()) or busy:
            for worker in (worker for worker in workers if worker not in busy):
                if unclaimed and not claimed[worker]:
                    claimed[worker] = unclaimed.popleft()
                if waiting := claimed[worker] or max(claimed.values(), key=len):
                    busy[worker] = waiting.popleft()
                    worker.give(work, busy[worker])
            wait([worker.connection for worker in busy], _POLL_SECONDS)
            for worker in list(busy):
                if (outcome := worker.outcome()) is not _PENDING:
                    yield busy.pop(worker), outcome
    finally:
        for worker in workers:
            worker.end()


class _Worker:
    def __init__(self, environment: Mapping[str, str], time_limit: float) -> None:
        self._environment, self._time_limit = environment, time_limit
        self._process: subprocess.Popen[bytes] | None = None

    def give(self, work: Callable[[Any], object], job: object) -> None:
        try:
            request = cloudpickle.dumps((work, job))
        except (pickle.PicklingError, TypeError) as error:
            raise ConfigError(f"A job cannot be sent to a worker: {first_line(error)}.") from error
        if self._process is None or self._process.poll() is not None:
            self._start()
        self._deadline = time.monotonic() + _IMPORT_SECONDS + self._time_limit
        with suppress(OSError):  # `outcome` reports a worker that has died.
            self.connection.send_bytes(request)

    def _start(self) -> None:
        self.end()
        self.connection, theirs = Pipe()
        ours = {
            "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),
            PARENT_VARIABLE: str(os.getpid()),
        }
        program = "from lifelong_fair.boards.grid.workers import serve; serve()"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, str(theirs.fileno())],
                env={**_KEEP_MEMORY, **os.environ, **ours, **self._environment},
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
        has_gpu = self._environment.get("CUDA_VISIBLE_DEVICES")
        if has_gpu and isinstance(outcome, Failure) and outcome.details:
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
        while True:
            try:
                request = connection.recv_bytes()
            except (EOFError, OSError):
                return
            connection.send_bytes(pickle.dumps(attempt(partial(_answer, request, connection))))


def _answer(request: bytes, connection: Connection) -> Any:
    # Imports happen here, before the job's clock starts.
    work, job = pickle.loads(request)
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
