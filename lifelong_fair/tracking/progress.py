"""Progress bars on standard error: over a run's tasks, and over many jobs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich import progress

from lifelong_fair.errors import listed
from lifelong_fair.store.lineage import pending_tasks
from lifelong_fair.store.result import Result
from lifelong_fair.tracking.observer import Header, Observer, Steps
from lifelong_fair.tracking.terminal import plain_console

_SECONDS_PER_LOG_LINE = 10


def _new_bar(*leading: progress.ProgressColumn) -> progress.Progress:
    console = plain_console(stderr=True)
    counts = progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    columns = *leading, *counts, progress.TextColumn("{task.description}", markup=False)
    disable = not console.is_terminal
    return progress.Progress(*columns, console=console, transient=True, disable=disable)


class ProgressBar(Observer):
    """A bar over tasks; in a log file, a line per step instead."""

    def __init__(self) -> None:
        self._progress = _new_bar(progress.SpinnerColumn(), progress.BarColumn())
        self._console = self._progress.console
        self._bar = self._progress.add_task("")

    def found_finished(self, result: Result) -> None:
        self._say(f"{result.folder} already holds this run, finished.")

    def started(self, header: Header, steps: Steps) -> None:
        if steps:
            self._say(f"Resuming after step {len(steps)}.")
        done, total = _counted(header, steps)
        self._progress.update(self._bar, total=total, completed=done)
        self._progress.start()

    def learning(self, tasks: list[str]) -> None:
        self._progress.update(self._bar, description=f"learning {listed(tasks, 3)}")

    def learned(self, header: Header, steps: Steps) -> None:
        done, total = _counted(header, steps)
        doing = "choosing the next task" if done < total else "scoring"
        self._progress.update(self._bar, completed=done, description=doing)
        if not self._console.is_terminal:
            self._say(f"[{done}/{total}] learned {listed(steps[-1]['tasks'], 3)}")

    def close(self) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def _say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


def _counted(header: Header, steps: Steps) -> tuple[int, int]:
    """The tasks that are done, and all of them."""
    done = sum(len(step["tasks"]) for step in steps)
    return done, done + len(pending_tasks(header, steps))


@contextmanager
def tracking(total: int, done: int, shown: bool) -> Iterator[Callable[[str], None]]:
    """Gives the function to call, with its name, as each job ends. A log file gets lines."""
    bar = _new_bar(progress.BarColumn(20))
    console, already = bar.console, done
    task = bar.add_task("starting", total=total, completed=done)
    start = printed = time.monotonic()

    def advance(name: str) -> None:
        nonlocal done, printed
        done, now = done + 1, time.monotonic()
        # From the mean so far: jobs differ so much that a recent rate would swing.
        left = timedelta(seconds=round((now - start) / (done - already) * (total - done)))
        text = f"{left} left; last: {name}"
        bar.update(task, completed=done, description=text)
        is_due = done == total or now - printed > _SECONDS_PER_LOG_LINE
        if shown and not console.is_terminal and is_due:
            console.print(f"[{done}/{total}] {text}")
            printed = now

    with bar if shown and console.is_terminal else nullcontext():
        yield advance
