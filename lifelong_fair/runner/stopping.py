"""How a process ends early: on SIGTERM, on Ctrl-C, or because the one that started it is gone."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

PARENT_VARIABLE = "LIFELONG_FAIR_PARENT"
_WATCH_SECONDS = 0.2


class Terminated(SystemExit):
    """SIGTERM, as an exception, so that locks, workers and W&B runs are closed."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


def stop_for(number: int) -> None:
    """Raise what the signal `number` stands for; 0 is no signal."""
    if number:
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated


def handlers() -> dict[int, Any]:
    """Those of SIGINT and SIGTERM, if this thread may set them."""
    is_main = threading.current_thread() is threading.main_thread()
    return {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if is_main}


def restore(before: dict[int, Any]) -> None:
    for number, handler in before.items():
        if handler is not None:
            signal.signal(number, handler)


class Signals:
    """Receives SIGTERM and SIGINT, unless the program has a handler of its own for them.

    While `deferred`, a first signal is only noted in `received`, for all ranks to act on together.
    """

    def __init__(self) -> None:
        self.received, self.deferred = 0, False

    @contextmanager
    def handled(self) -> Iterator[None]:
        before = handlers()
        try:
            for number, handler in before.items():
                if handler in (signal.SIG_DFL, signal.default_int_handler):
                    signal.signal(number, self._receive)
            yield
        finally:
            # All of them: after Ctrl-C, Lightning leaves SIGINT ignored.
            restore(before)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        is_repeated, self.received = bool(self.received), number
        if is_repeated or not self.deferred:
            stop_for(number)


@contextmanager
def ending_with_parent() -> Iterator[None]:
    """Exit if the parent is killed. An orphan would hold a run's lock, or a GPU."""
    parent, done = int(os.environ.get(PARENT_VARIABLE) or os.getppid()), threading.Event()

    def watch() -> None:
        while not done.wait(_WATCH_SECONDS):
            if os.getppid() != parent:
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
