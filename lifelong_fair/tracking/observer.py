"""What the runner tells the outside world as it goes."""

from typing import Any

from lifelong_fair.store.result import Result

Header = dict[str, Any]
Steps = list[dict[str, Any]]


class Observer:
    """Receives a run's events on rank 0. It sees the record, never a row of data."""

    def found_finished(self, result: Result) -> None:
        """The folder already held the whole run; only `close` follows."""

    def started(self, header: Header, steps: Steps) -> None:
        """`steps` are those restored from a checkpoint."""

    def learning(self, tasks: list[str]) -> None:
        """A step's tasks have been chosen."""

    def learned(self, header: Header, steps: Steps) -> None:
        """The last of `steps` has been evaluated and saved."""

    def finished(self, result: Result) -> None:
        """The result has been saved."""

    def close(self) -> None:
        """The run has ended, well or not."""
