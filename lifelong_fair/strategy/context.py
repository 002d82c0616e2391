"""How a strategy's code reaches the run that it is learning in: its device, and its curves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from torch import nn

if TYPE_CHECKING:
    from lifelong_fair.runner.fitting.context import FitContext

T = TypeVar("T")
_CURRENT: "ContextVar[FitContext | None]" = ContextVar("fit_context", default=None)


def fit_context() -> "FitContext | None":
    """None outside ``learn`` and ``choose_next``, so nothing is logged from evaluated rows."""
    return _CURRENT.get()


@contextmanager
def inside(context: "FitContext") -> Iterator[None]:
    token = _CURRENT.set(context)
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
    if context := _CURRENT.get():
        context.curves.log_values(values, batches)


def fit_once(train: Callable[[], T], module: nn.Module, inputs: Iterable[Any], batches: int) -> T:
    """Call `train`, unless another setting in this grid has made the very same fit of `module`.

    Then `module` is given the weights that it got there, and the run is charged the time. Either
    way, it gives what `train` returned.

    Parameters
    ----------
    train
        It must change nothing but the parameters and buffers of `module`.
    inputs
        All else that the fit depends on: its `Rows` and tensors, every number that the loss and
        the optimizer read, and a name for the loss. Fits that agree in these count as the same.
    batches
        How many `train` takes, by which the curves' axis moves on. A closed form takes 0.
    """
    context = _CURRENT.get()
    value: T = context.fit_once(train, module, inputs, batches) if context else train()
    return value
