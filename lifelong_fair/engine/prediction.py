"""Asks a strategy for scores and representations, giving it only what it declared."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from lifelong_fair.contract.rows import Rows
from lifelong_fair.contract.state import copy_of
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.errors import StrategyError, TrainingError

_CHUNK_ROWS = 1024


class Predictor:
    """A frozen copy of a strategy: nothing done with it can reach the one that is learning."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = copy_of(strategy).eval()
        self._name = type(strategy).__name__

    def scores(self, rows: Rows) -> Tensor:
        parts = []
        for chunk in _chunks(rows):
            score = self._call(self._strategy, chunk)
            if not isinstance(score, Tensor) or score.shape not in ((len(chunk),), (len(chunk), 1)):
                got = tuple(score.shape) if isinstance(score, Tensor) else type(score).__name__
                raise StrategyError(
                    f"{self._name}.forward must return a tensor with one score per row, but gave "
                    f"{got} for {len(chunk)} rows."
                )
            parts.append(score.flatten().float())
        return self._finite(torch.cat([*parts, torch.empty(0)])[: len(rows)], "scores")

    def representation(self, rows: Rows) -> Tensor | None:
        parts = []
        for chunk in _chunks(rows):
            part = self._call(self._strategy.represent, chunk)
            if part is None:
                return None
            parts.append(part.reshape(len(chunk), -1).float())
        return self._finite(torch.cat(parts)[: len(rows)], "a representation") if parts else None

    @torch.no_grad()
    def _call(self, method: Callable[..., Any], rows: Rows) -> Any:
        needs, declared = self._strategy.needs, {}
        if needs.task_at_prediction:
            declared["task"] = rows.task
        if needs.group_at_prediction:
            declared["group"] = rows.group
        return method(rows.x, **declared)

    def _finite(self, values: Tensor, what: str) -> Tensor:
        if not values.isfinite().all():
            raise TrainingError(f"{self._name} gave {what} with NaN or infinity.")
        return values


def _chunks(rows: Rows) -> Iterator[Rows]:
    """Copies of one size, the last one padded: a matrix product's rounding depends on its shape."""
    for start in range(0, len(rows), _CHUNK_ROWS):
        yield rows.take(torch.arange(start, start + _CHUNK_ROWS).clamp(max=len(rows) - 1))
