"""All that an object keeps alive, and how many bytes of data that is."""

import ctypes
import gc
import logging
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger
from numpy.lib.array_utils import byte_bounds
from torch import Tensor, nn

from lifelong_fair.strategy.learner import Learner
from lifelong_fair.strategy.rows import Schema

NUMBERS = frozenset((int, float))
_NUMBER_BYTES = 8
_BUFFERS = bytes, bytearray, array
_OURS = "lifelong_fair"
# These lead to the whole program, or to what the runner holds.
_NOT_HELD = ModuleType, FrameType, CodeType, logging.Logger, Trainer, Logger, Schema
_BOOKKEEPING = {"_given_options", "_constructed", "_received", "_source_text", "_current_fx_name"}
_DECLARATIONS = {"needs", "search_space", "implied_options"}
Span = tuple[str, int, int]


def state_bytes(value: Any) -> int:
    """The bytes of data that `value` keeps alive, as ``--memory`` counts them of a strategy.

    Tensors, arrays and their gradients count once each, wherever they are held, and a view counts
    as all that it is a view of. A Python number in a collection is 8 bytes, and a text its length.
    """
    spans, loose = list[Span](), 0
    # All are kept until the end, or two that were made on the way could have one address.
    for one in (found := list(reachable(value))):
        if (kind := type(one)) in NUMBERS:
            loose += _NUMBER_BYTES
        elif kind is str:
            loose += len(one)
        elif issubclass(kind, Tensor):
            spans += _spans_of(one)
        elif issubclass(kind, np.ndarray):
            spans += [("cpu", *byte_bounds(one))] * bool(one.size)
        elif issubclass(kind, np.generic) or _is_arrow(kind):
            loose += one.nbytes
        elif are_numbers(one):
            loose += _NUMBER_BYTES * len(one)
    del found
    return loose + _covered(spans)


def are_numbers(value: Any) -> bool:
    """Whether it is a list or a tuple of Python's numbers alone."""
    return type(value) in (list, tuple) and NUMBERS.issuperset(map(type, value))


def reachable(root: Any) -> Iterator[Any]:
    """It and all that it holds, each object once. Global variables are not followed."""
    waiting, seen, packages = [root], dict[int, Any](), set[str]()
    while waiting:
        # By its type, since a proxy would answer `isinstance` for another object.
        kind: Any = type(value := waiting.pop())
        if kind in NUMBERS or kind is str:
            yield value
        elif not (_is_passed_over(kind) or id(value) in seen):
            seen[id(value)] = value
            yield value
            if issubclass(kind, Learner):
                packages |= {_package(c) for c in kind.__mro__ if c not in Learner.__mro__}
                packages.discard(_OURS)
            waiting += _parts(value, packages)
            if _package(kind) in packages:
                waiting += kind.__mro__


def _parts(value: Any, packages: set[str]) -> Iterable[Any]:
    """`packages` are those of a strategy's author, whose classes may hold data themselves."""
    kind = type(value)
    if kind in (list, tuple, dict):
        return () if are_numbers(value) else gc.get_referents(value)
    if issubclass(kind, Tensor):
        return [value.grad if value.is_leaf else None, *vars(value).values()]
    if issubclass(kind, np.ndarray):
        return [value.base, *(value.flat if value.dtype == object else ())]
    if issubclass(kind, _BUFFERS):
        return [np.frombuffer(value, np.uint8)]
    if issubclass(kind, nn.Module):
        return _but_options(_attributes(value))
    if issubclass(kind, type):
        named = vars(value).items() if _package(value) in packages else ()
        return _but_options(v for n, v in named if not (n.startswith("__") or n in _DECLARATIONS))
    if kind is FunctionType:
        closed = gc.get_referents(*value.__closure__ or ())
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return _but_options([*closed, *defaults, *_attributes(value)])
    return [*gc.get_referents(value), _compiled_state(value)]


def _attributes(holder: Any) -> list[Any]:
    return [value for name, value in vars(holder).items() if name not in _BOOKKEEPING]


def _but_options(attributes: Iterable[Any]) -> list[Any]:
    return [value for value in attributes if type(value) not in NUMBERS]


def _compiled_state(value: Any) -> Any:
    """What compiled code holds out of Python's sight, such as a tree's nodes, if it will tell."""
    with suppress(Exception):
        tell: Any = type(value).__getstate__
        if tell is not object.__getstate__:
            if type(tell) is not FunctionType:
                return tell(value)
            if ctypes.c_void_p in map(type, vars(value).values()):
                return [one for one in tell(value).values() if isinstance(one, (str, *_BUFFERS))]
    return None


@cache
def _is_passed_over(kind: Any) -> bool:
    is_the_runners = str(kind.__module__).startswith(f"{_OURS}.runner.")
    return is_the_runners or issubclass(kind, (type(None), bool, *_NOT_HELD))


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_arrow(kind: type) -> bool:
    """A DataFrame keeps its texts so."""
    return _package(kind) == "pyarrow" and hasattr(kind, "nbytes")


def _spans_of(tensor: Tensor) -> Iterator[Span]:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return
    parts = [tensor]
    if tensor.layout == torch.sparse_coo:
        parts = [tensor._indices(), tensor._values()]
    elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        parts = [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    elif tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        parts = [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    for part in parts:
        try:
            start, size = (storage := part.untyped_storage()).data_ptr(), storage.nbytes()
            yield "cpu" if part.is_cpu else str(part.device), start, start + size
        except RuntimeError:  # It has no storage of its own to show.
            yield f"tensor {id(tensor)}", 0, part.numel() * part.element_size()


def _covered(spans: Iterable[Span]) -> int:
    """A tensor and an array can share their memory, or a part of it."""
    total, place, reached = 0, "", 0
    for device, start, end in sorted(spans):
        reached = reached if device == place else 0
        total += max(0, end - max(start, reached))
        place, reached = device, max(reached, end)
    return total
