"""A still is a strategy's state at one moment, without its rows. It can predict from that later."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from lifelong_fair.strategy.packing import is_packable, own_attributes, pack, unpack
from lifelong_fair.strategy.state import rows_in


def _places(module: nn.Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    yield from own_attributes(module)
    for prefix, part in module.named_modules():
        for holder in (part._parameters, part._buffers):
            yield from ((f"{prefix}.{name}".lstrip("."), holder, name) for name in holder)


def still_of(module: nn.Module) -> dict[str, Any]:
    values = {path: holder[name] for path, holder, name in _places(module)}
    plain = {path: value for path, value in values.items() if not any(True for _ in rows_in(value))}
    return {path: unpack(pack(value)) for path, value in plain.items() if is_packable(value)}


@contextmanager
def swapped_in(module: nn.Module, still: dict[str, Any]) -> Iterator[None]:
    present = [(holder, name, holder[name], path) for path, holder, name in _places(module)]
    try:
        for holder, name, value, path in present:
            holder[name] = still.get(path, value)
        yield
    finally:
        for holder, name, value, _ in present:
            holder[name] = value
