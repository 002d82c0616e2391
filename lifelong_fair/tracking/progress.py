"""The progress bar."""

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from lifelong_fair.errors import listed
from lifelong_fair.store.result import Result
from lifelong_fair.tracking.observer import Header, Observer, Steps
from lifelong_fair.tracking.terminal import plain_console


class ProgressBar(Observer):
    """A bar over tasks on standard error; in a log file, a line per step instead."""

    def __init__(self) -> None:
        self._console = plain_console(stderr=True)
        self._progress = Progress(
            SpinnerColumn(),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._bar = self._progress.add_task("")

    def found_finished(self, result: Result) -> None:
        self._say(f"{result.folder} already holds this run, finished.")

    def started(self, header: Header, steps: Steps) -> None:
        if steps:
            self._say(f"Resuming after step {len(steps)}.")
        self._progress.update(self._bar, total=len(header["tasks"]), completed=_done(steps))
        self._progress.start()

    def learning(self, tasks: list[str]) -> None:
        self._progress.update(self._bar, description=f"learning {listed(tasks, 3)}")

    def learned(self, header: Header, steps: Steps) -> None:
        done, total = _done(steps), len(header["tasks"])
        doing = "choosing the next task" if done < total else "scoring"
        self._progress.update(self._bar, completed=done, description=doing)
        if not self._console.is_terminal:
            self._say(f"[{done}/{total}] learned {listed(steps[-1]['tasks'], 3)}")

    def close(self) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def _say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


def _done(steps: Steps) -> int:
    return sum(len(step["tasks"]) for step in steps)
