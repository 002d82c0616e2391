"""What the runner offers a strategy while it learns: a device, and somewhere to log."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import torch
from torch import nn


class Surroundings(Protocol):
    def claim_device(self) -> torch.device:
        """The run's device, which the run then counts as used."""

    def log(self, name: str, value: Any, options: dict[str, Any]) -> None:
        """Do what ``self.log`` was asked to, for whichever module is being fitted."""

    def log_curves(self, values: Mapping[str, Any], batches: int) -> None: ...

    def fit_once(
        self, train: Callable[[], None], module: nn.Module, inputs: Iterable[Any], batches: int
    ) -> None:
        """Call `train`, or give `module` what an earlier run got from these very `inputs`."""


_CURRENT: ContextVar[Surroundings | None] = ContextVar("surroundings", default=None)


def surroundings() -> Surroundings | None:
    """None outside ``learn`` and ``choose_next``, so nothing is logged from evaluated rows."""
    return _CURRENT.get()


@contextmanager
def surrounded_by(offered: Surroundings) -> Iterator[None]:
    token = _CURRENT.set(offered)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def log_curves(values: Mapping[str, Any], batches: int = 0) -> None:
    """Send values to the run's loggers alone. Unlike ``self.log``, no callback can read them.

    A value is a number, a vector, or a function that gives one and is called only if its point is
    written. With no logger, and during validation, nothing is done.

    A training loop of your own gives the `batches` that it has taken since its last call, which
    moves the curves' axis on.
    """
    if offered := _CURRENT.get():
        offered.log_curves(values, batches)
