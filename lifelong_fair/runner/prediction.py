"""Scores rows with a frozen copy of a strategy."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor

from lifelong_fair.errors import StrategyError, TrainingError
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.placement import CPU, Mover
from lifelong_fair.strategy.rows import Rows
from lifelong_fair.strategy.state import copy_of

CHUNK_ROWS = 1024


class Predictor:
    """A frozen copy of a strategy: nothing done with it can reach the one that is learning.

    It works on `device`, and its answers are on the CPU. `shape` is that of one row's scores.
    """

    def __init__(
        self, strategy: Strategy, device: torch.device = CPU, shape: tuple[int, ...] = ()
    ) -> None:
        self.strategy, self._name = copy_of(strategy).eval(), type(strategy).__name__
        self._move, self._shape = Mover(device), shape
        if device != CPU:
            self._move(self.strategy)

    def scores(self, rows: Rows) -> Tensor:
        parts = []
        for chunk in _chunks(self._move(rows)):
            score = self._answer(chunk, self.strategy)
            shapes = (len(chunk), *self._shape), (len(chunk), *(self._shape or [1]))
            if not isinstance(score, Tensor) or score.shape not in shapes:
                got = tuple(score.shape) if isinstance(score, Tensor) else type(score).__name__
                each = f" for each of {self._shape[0]} classes" if self._shape else ""
                raise StrategyError(
                    f"{self._name}.forward must return a tensor with one score per row{each}, but "
                    f"gave {got} for {len(chunk)} rows."
                )
            parts.append(score.reshape(shapes[0]).float())
        scores = torch.cat(parts or [torch.empty(0, *self._shape)])
        return self._finite(scores[: len(rows)], "scores")

    def representation(self, rows: Rows) -> Tensor | None:
        parts = []
        for chunk in _chunks(self._move(rows)):
            part = self._answer(chunk, self.strategy.represent)
            if part is None:
                return None
            parts.append(part.reshape(len(chunk), -1).float())
        return self._finite(torch.cat(parts)[: len(rows)], "a representation") if parts else None

    def _answer(self, rows: Rows, method: Callable[..., Any]) -> Any:
        with nullcontext() if self._move.device == CPU else _without_tf32():
            return called_on(rows, self.strategy, method)

    def _finite(self, values: Tensor, what: str) -> Tensor:
        if not (values := values.cpu()).isfinite().all():
            raise TrainingError(f"{self._name} gave {what} with NaN or infinity.")
        return values


@torch.no_grad()
def called_on(rows: Rows, strategy: Strategy, method: Callable[..., Any]) -> Any:
    """`method`'s answer, given only what `strategy` declared that it sees."""
    declared = {}
    if strategy.needs.task_at_prediction:
        declared["task"] = rows.task
    if strategy.needs.group_at_prediction:
        declared["group"] = rows.group
    return method(rows.x, **declared)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """It keeps ten bits of each factor, and torch uses it for convolutions unasked."""
    cudnn = torch.backends.cudnn
    with ExitStack() as undo:
        # torch will not say, once its newer interface has been used.
        with suppress(RuntimeError):
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        cudnn.allow_tf32 = False
        torch.set_float32_matmul_precision("highest")
        yield


def chunk_rows(rows: Rows) -> int:
    """How many of them a strategy is given at a time."""
    return rows.held.chunk_rows if isinstance(rows.held, Pixels) else CHUNK_ROWS


def _chunks(rows: Rows) -> Iterator[Rows]:
    """Copies of one size, the last one padded: a matrix product's rounding depends on its shape."""
    size = chunk_rows(rows)
    for start in range(0, len(rows), size):
        positions = torch.arange(start, start + size, device=rows.device)
        yield rows.take(positions.clamp(max=len(rows) - 1))
