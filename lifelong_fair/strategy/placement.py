"""Takes a module to the run's device and back, with the tensors and `Rows` that it holds."""

from collections import deque
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lifelong_fair.strategy.context import fit_context
from lifelong_fair.strategy.packing import own_attributes
from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows

CPU = torch.device("cpu")


class Mover:
    """Moves each tensor once, however many holders it has."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        # The original is kept too, or its id could come to stand for another.
        self._moved: dict[int, tuple[Any, Any]] = {}
        self._origins: dict[int, Tensor] = {}

    def back(self) -> "Mover":
        """To the CPU, and into the very tensors that left it, which others may still hold."""
        mover, pairs = Mover(CPU), self._moved.values()
        mover._origins = {id(new): old for old, new in pairs if isinstance(old, Tensor)}
        return mover

    def __call__(self, value: Any) -> Any:
        """`value` on the device. A module or a mutable container is changed in place."""
        if id(value) not in self._moved:
            self._moved[id(value)] = value, value  # For what holds itself.
            self._moved[id(value)] = value, self._move(value)
        return self._moved[id(value)][1]

    def passing(self, tensor: Tensor) -> Tensor:
        """A tensor that is needed once, and so is not remembered."""
        # A copy to the host that does not block could be read before it has arrived.
        return tensor.to(self.device, non_blocking=self.device != CPU)

    def _move(self, value: Any) -> Any:
        if isinstance(value, nn.Module):
            value.to(self.device)
            for _, owner, name in own_attributes(value):
                owner[name] = self(owner[name])
        elif isinstance(value, Tensor):
            # A parameter in a plain list has moved with the module that owns it.
            if value.device != self.device and not isinstance(value, nn.Parameter):
                origin = self._origins.get(id(value))
                if origin is not None and origin.is_contiguous() and origin.shape == value.shape:
                    origin.detach().copy_(value.detach())
                    return origin
                is_trained = value.requires_grad and value.is_leaf
                return self.passing(value.detach()).requires_grad_(is_trained)
        elif isinstance(value, Rows | Pixels):
            if value.device != self.device:
                return type(value)(*map(self, vars(value).values()))
        elif isinstance(value, MutableMapping | list | deque):
            entries = value.items() if isinstance(value, MutableMapping) else enumerate(value)
            for key, item in list(entries):
                value[key] = self(item)
        elif isinstance(value, tuple):
            items = [self(item) for item in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                return getattr(type(value), "_make", type(value))(items)
        return value


@contextmanager
def moved(module: nn.Module, mover: Mover) -> Iterator[None]:
    if mover.device == CPU:
        yield
        return
    # Inside `on_device`, it stays there, though Lightning ends a fit on the CPU.
    is_there = any(parameter.device == mover.device for parameter in module.parameters())
    try:
        mover(module)
        yield
    finally:
        (Mover(mover.device) if is_there else mover.back())(module)


@contextmanager
def on_device(module: nn.Module) -> Iterator[torch.device]:
    """For heavy work outside ``fit``: `module` is on the run's device until the block ends.

    Its tensors and `Rows` go with it. It gives the device, which outside a run is the CPU.
    """
    device = run_device()
    with moved(module, Mover(device)):
        yield device


def run_device() -> torch.device:
    """Where ``fit`` trains in this process. Outside a run, the CPU."""
    context = fit_context()
    return context.claim_device() if context else CPU
