"""A worker process: does the calls that its pool sends, one at a time."""

import gc
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from lifelong_fair.engine.stopping import ending_with_parent
from lifelong_fair.errors import Failure, LifelongFairError, first_line

STARTED = b""


def main() -> None:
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
    connection.send_bytes(STARTED)
    return work(job)


def attempt(call: Callable[[], Any]) -> Any:
    """What `call` gives, or the `Failure` for what it raises."""
    try:
        return call()
    except (Exception, SystemExit) as error:
        kind = "" if isinstance(error, LifelongFairError) else f"{type(error).__name__}: "
        return Failure("failed", kind + first_line(error), traceback.format_exc())
