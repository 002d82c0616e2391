"""Lets the runs of one seed share the fits that their settings do not reach."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows


@dataclass(frozen=True)
class Outcome:
    """All that a fit leaves behind, and how long it took."""

    weights: dict[str, Tensor]
    generator: Tensor
    seconds: float
    value: Any


class SharedFits:
    """Fits by what went into them. It is for one stream, precision and number of threads."""

    def __init__(self) -> None:
        self._outcomes: dict[bytes, Outcome] = {}

    def fit(
        self, module: nn.Module, inputs: Iterable[Any], train: Callable[[], Any]
    ) -> tuple[Any, float | None]:
        """Leave `module` and torch's generator as `train` would.

        Gives what `train` returns, and the seconds of an earlier fit if one stood in.
        """
        key = _digest([repr(module), *module.state_dict().values(), torch.get_rng_state(), *inputs])
        if earlier := self._outcomes.get(key):
            module.load_state_dict(earlier.weights)
            torch.set_rng_state(earlier.generator)
            return deepcopy(earlier.value), earlier.seconds
        start = time.perf_counter()
        value = train()
        weights, seconds = deepcopy(module.state_dict()), time.perf_counter() - start
        self._outcomes[key] = Outcome(weights, torch.get_rng_state(), seconds, deepcopy(value))
        return value, None


def _digest(values: Iterable[Any]) -> bytes:
    digest = hashlib.sha256()
    for value in _flattened(values):
        if isinstance(value, Tensor):
            digest.update(repr((value.shape, value.dtype)).encode())
            digest.update(value.detach().contiguous().numpy().data)
        else:
            digest.update(f"{value!r}\0".encode())
    return digest.digest()


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Rows):
            yield from _flattened([value.held, value.y, value.group, value.task])
        elif isinstance(value, Pixels):
            yield from (value.image, value.others)
        else:
            yield value
