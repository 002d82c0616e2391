"""A progress bar over many jobs, with the time left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from lifelong_fair.tracking.terminal import plain_console

_SECONDS_PER_LOG_LINE = 10


@contextmanager
def tracking(total: int, done: int, shown: bool) -> Iterator[Callable[[str], None]]:
    """Gives the function to call, with its name, as each job ends. A log file gets lines."""
    console, already = plain_console(stderr=True), done
    bar = Progress(
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
    )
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

    if shown and console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance
