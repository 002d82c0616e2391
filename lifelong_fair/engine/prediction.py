"""Scores rows with a frozen copy of a strategy."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from lifelong_fair.contract.placement import CPU, Mover
from lifelong_fair.contract.rows import Rows
from lifelong_fair.contract.state import copy_of
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.errors import StrategyError, TrainingError

CHUNK_ROWS = 1024


class Predictor:
    """A frozen copy of a strategy: nothing done with it can reach the one that is learning.

    It works on `device`, and its answers are on the CPU.
    """

    def __init__(self, strategy: Strategy, device: torch.device = CPU) -> None:
        self._strategy, self._name = copy_of(strategy).eval(), type(strategy).__name__
        self._move = Mover(device)
        if device != CPU:
            self._move(self._strategy)

    def scores(self, rows: Rows) -> Tensor:
        parts = []
        for chunk in _chunks(self._move(rows)):
            score = called_on(chunk, self._strategy, self._strategy)
            if not isinstance(score, Tensor) or score.shape not in ((len(chunk),), (len(chunk), 1)):
                got = tuple(score.shape) if isinstance(score, Tensor) else type(score).__name__
                raise StrategyError(
                    f"{self._name}.forward must return a tensor with one score per row, but gave "
                    f"{got} for {len(chunk)} rows."
                )
            parts.append(score.flatten().float())
        return self._finite(torch.cat(parts or [torch.empty(0)])[: len(rows)], "scores")

    def representation(self, rows: Rows) -> Tensor | None:
        parts = []
        for chunk in _chunks(self._move(rows)):
            part = called_on(chunk, self._strategy, self._strategy.represent)
            if part is None:
                return None
            parts.append(part.reshape(len(chunk), -1).float())
        return self._finite(torch.cat(parts)[: len(rows)], "a representation") if parts else None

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


def _chunks(rows: Rows) -> Iterator[Rows]:
    """Copies of one size, the last one padded: a matrix product's rounding depends on its shape."""
    for start in range(0, len(rows), CHUNK_ROWS):
        positions = torch.arange(start, start + CHUNK_ROWS, device=rows.x.device)
        yield rows.take(positions.clamp(max=len(rows) - 1))
