"""Gathers what modules log into curves, on one axis that runs through the whole stream."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from lightning.pytorch.loggers import Logger
from lightning.pytorch.loggers.logger import DummyLogger
from torch import Tensor

from lifelong_fair.errors import StrategyError
from lifelong_fair.store.curve_files import TRAIN_AXIS, Point

LOG_EVERY = 10


class Curves(Logger):
    """The logger of every Trainer. It stands for the run's own, which outlive a Trainer.

    Values stay on their device until `flush`, so logging makes no GPU wait.

    Attributes
    ----------
    position : int
        The batches that the stream has trained on so far.
    """

    def __init__(
        self, write: Callable[[list[Point]], None] | None = None, logger: Logger | None = None
    ) -> None:
        super().__init__()
        self.position = 0
        self._write, self._logger = write, logger or DummyLogger()
        self._latest: dict[str, tuple[int, Any]] = {}
        self._unwritten: dict[str, tuple[int, Any]] = {}
        self._written: dict[str, int] = {}
        self._due: list[tuple[int, str, Any]] = []

    @property
    def is_read(self) -> bool:
        return self._write is not None

    def note(self, values: Mapping[str, Any]) -> None:
        """Remember each name's latest value, which becomes a point at the next `mark`."""
        if self._write:
            self._latest |= {name: (self.position, _as_it_is(v)) for name, v in values.items()}

    def note_unwritten(self, values: Mapping[str, Any]) -> None:
        """Lightning's own values of a batch, in case the fit ends before it writes any more."""
        unwritten = {n: v for n, v in values.items() if self._written.get(n) != self.position}
        self._unwritten = {name: (self.position, value) for name, value in unwritten.items()}

    def mark_the_end(self) -> None:
        self._latest |= self._unwritten
        self._unwritten = {}
        self.mark()

    def mark(self) -> None:
        for name, (position, value) in self._latest.items():
            self._keep(position, name, value)
        self._latest.clear()

    def add(self, values: Mapping[str, Any]) -> None:
        """Points that are all to be kept."""
        for name, value in values.items() if self._write else ():
            self._keep(self.position, name, value)

    @torch.no_grad()
    def _keep(self, position: int, name: str, value: Any) -> None:
        self._written[name] = position
        own_name = f"strategy/{name}" if name == TRAIN_AXIS else name
        parts = _parts(own_name, value() if callable(value) else value)
        self._due += [(position, *part) for part in parts]

    def flush(self) -> None:
        if not (self._write and self._due):
            return
        due, self._due = sorted(self._due, key=lambda entry: entry[0]), []
        remote = [value for *_, value in due if isinstance(value, Tensor)]
        fetched = iter(torch.stack(remote).tolist() if remote else ())
        points: list[Point] = []
        for position, name, value in due:
            if not points or points[-1][TRAIN_AXIS] != position or name in points[-1]:
                points.append({TRAIN_AXIS: position})
            points[-1][name] = next(fetched) if isinstance(value, Tensor) else value
        self._write(points)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Lightning's `step` starts again with each Trainer."""
        self.add(metrics)

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        """Apart from the run's own configuration, which they must not replace."""
        given = params if isinstance(params, Mapping) else vars(params)
        self._logger.log_hyperparams({f"strategy/{name}": value for name, value in given.items()})

    @property
    def name(self) -> str:
        return "curves"

    @property
    def version(self) -> int:
        return 0

    def __getattr__(self, name: str) -> Any:
        """What is particular to the run's logger, such as ``experiment`` and ``log_image``."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._logger, name)


def _as_it_is(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else value


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    """A number, or a vector's by position. Those on a GPU are copied there, and the rest read."""
    try:
        numbers = torch.as_tensor(value, dtype=torch.double).detach()
    except (RuntimeError, TypeError, ValueError):
        raise StrategyError(f"{name!r} cannot be logged: it is a {type(value).__name__}.") from None
    values = numbers.flatten().tolist() if numbers.is_cpu else numbers.flatten().clone().unbind()
    if len(values) == 1:
        return [(name, values[0])]
    return [(f"{name}/{at}", one) for at, one in enumerate(values)]
