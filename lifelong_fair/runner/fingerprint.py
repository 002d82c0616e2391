"""Hashes of the user's own code and objects, so that a changed method counts as another run."""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
from torch import Tensor, nn

from lifelong_fair.contract.strategy import Strategy

_LIBRARIES = ("lifelong_fair", "torch", "lightning", "avalanche")
_MAX_DEPTH = 6


def plugin_fingerprint(strategy: Strategy) -> str | None:
    """Covers what a config cannot: the class's code, and options that are code or objects."""
    facts = [*_facts(type(strategy), 0)]
    for value in strategy._given_options.values():
        if not _is_json(value):
            facts += _facts(value, 0)
    return hashlib.sha256(b"\0".join(facts)).hexdigest() if facts else None


def _is_json(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_json, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, int | float | str)


def _facts(value: Any, depth: int) -> Iterator[bytes]:
    if _is_json(value):
        yield repr(value).encode()
    elif isinstance(value, Tensor | np.ndarray):
        array = value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value
        yield hashlib.sha256(array.tobytes()).digest()
    elif isinstance(value, CodeType):
        yield value.co_code + repr(value.co_names).encode()
        for constant in value.co_consts:
            yield from _facts(constant, depth)
    elif inspect.isclass(value) or inspect.isfunction(value):
        yield from _code_facts(value, depth)
    elif depth < _MAX_DEPTH:
        for part in _parts(value):
            yield from _facts(part, depth + 1)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, nn.Module):
        return [repr(value), *map(type, value.modules()), *value.state_dict().values()]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping | list | tuple):
        return list(value.items() if isinstance(value, Mapping) else value)
    return [type(value), *getattr(value, "__dict__", {}).items()]


def _code_facts(code: Any, depth: int) -> Iterator[bytes]:
    """A module's whole file, for its helpers; from a script or notebook, just this code."""
    for owner in code.__mro__ if inspect.isclass(code) else [code]:
        module = owner.__module__ or "__main__"
        if module.partition(".")[0] in _LIBRARIES:
            continue
        file = getattr(sys.modules.get(module), "__file__", None)
        if file and module != "__main__" and "<" not in owner.__qualname__:
            yield Path(file).read_bytes()
        elif inspect.isfunction(owner):
            yield from _facts(owner.__code__, depth)
            # What a function closes over may be a setting, such as a width; or it may be a log.
            cells = [cell.cell_contents for cell in owner.__closure__ or ()]
            named = [owner.__globals__.get(name) for name in owner.__code__.co_names]
            scalars = [v for v in (*cells, *named) if isinstance(v, int | float | str)]
            yield repr([*scalars, *filter(_is_json, owner.__defaults__ or ())]).encode()
        else:
            for name, member in vars(owner).items():
                if inspect.isfunction(member) or isinstance(member, int | float):
                    yield from (name.encode(), *_facts(member, depth))
