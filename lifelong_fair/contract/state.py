"""A strategy's whole state: captured in a form that loads without running code, and restored."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from inspect import isroutine
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from lifelong_fair.contract.attributes import own_attributes
from lifelong_fair.contract.rows import Rows, Schema
from lifelong_fair.errors import StrategyError, first_line

Module = TypeVar("Module", bound=nn.Module)
_PLAIN = (type(None), bool, int, float, str)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float)}


class Blueprint:
    """What the constructor, `build` and `add_task` made, and so will make again on a resume."""

    def __init__(self, built: nn.Module) -> None:
        self.modules, self.attributes = set(dict(built.named_modules())), dict(_attributes(built))

    @contextmanager
    def extended(self, strategy: nn.Module) -> Iterator[None]:
        """Add whatever the block creates."""
        before = Blueprint(strategy)
        yield
        after = Blueprint(strategy)
        self.modules |= after.modules - before.modules
        for path, value in after.attributes.items():
            if before.attributes.get(path) is not value:
                self.attributes[path] = value


def capture_state(strategy: nn.Module, blueprint: Blueprint | None = None) -> dict[str, Any]:
    """Parameters, buffers and plain attributes of a strategy and its submodules.

    Given a `blueprint`, it refuses state that would be lost. Without, it leaves that out.
    """
    name = type(strategy).__name__
    for path, _ in strategy.named_modules():
        if blueprint and path not in blueprint.modules:
            raise StrategyError(
                f"{name}.{path} was created while learning, so a saved run could not be rebuilt. "
                "Create layers in build() or add_task(), and copy weights into them."
            )
    attributes = {}
    for path, value in _attributes(strategy):
        try:
            attributes[path] = pack(value)
        except TypeError as error:
            if blueprint and not (blueprint.attributes.get(path) is value and _is_setting(value)):
                raise StrategyError(
                    f"{name}.{path} holds a {error}, which cannot be checkpointed. "
                    "Keep state as tensors, Rows, submodules or JSON values."
                ) from None
    parameters = dict(strategy.named_parameters(remove_duplicate=False))
    # Not state_dict(), which leaves out buffers that are marked as not persistent.
    tensors = parameters | dict(strategy.named_buffers(remove_duplicate=False))
    return {
        "tensors": {path: pack(tensor) for path, tensor in tensors.items()},
        "trainable": {path: parameter.requires_grad for path, parameter in parameters.items()},
        "attributes": attributes,
    }


def restore_state(strategy: nn.Module, state: Mapping[str, Any]) -> None:
    """Load `capture_state`'s output into a freshly built strategy. Tensors may have grown."""
    if absent := dict(strategy.named_parameters()).keys() - state["tensors"]:
        raise _changed(strategy, min(absent))
    for path, tensor in state["tensors"].items():
        owner, name = _owner(strategy, path)
        current = getattr(owner, name, None)
        if path not in state["trainable"]:
            owner.register_buffer(name, tensor.clone())
        elif isinstance(current, nn.Parameter):
            current.data = tensor.clone()
            current.requires_grad_(state["trainable"][path])
        else:
            setattr(owner, name, nn.Parameter(tensor.clone(), state["trainable"][path]))
    for path, packed in state["attributes"].items():
        setattr(*_owner(strategy, path), unpack(packed))


def copy_of(strategy: Module) -> Module:
    """A deep copy. Tensors kept from a training step are detached, since torch cannot copy them."""
    attached = (v for v in _leaves(strategy) if isinstance(v, Tensor) and not v.is_leaf)
    try:
        return deepcopy(strategy, {id(tensor): tensor.detach().clone() for tensor in attached})
    except (TypeError, RuntimeError) as error:
        raise StrategyError(
            f"{type(strategy).__name__} cannot be copied for evaluation: {first_line(error)}. "
            "Keep state as tensors, Rows, submodules or JSON values."
        ) from error


def rows_held(strategy: nn.Module) -> int:
    """The total length of the `Rows` among a strategy's attributes."""
    return sum(len(value) for value in _leaves(strategy) if isinstance(value, Rows))


def _leaves(strategy: nn.Module) -> Iterator[Any]:
    stack = [*(value for _, value in _attributes(strategy)), *strategy.buffers()]
    while stack:
        value = stack.pop()
        if isinstance(value, Mapping | list | tuple | deque):
            stack.extend(value.values() if isinstance(value, Mapping) else value)
        else:
            yield value


def _attributes(strategy: nn.Module) -> Iterator[tuple[str, Any]]:
    return ((path, holder[name]) for path, holder, name in own_attributes(strategy))


def _is_setting(value: Any) -> bool:
    """Values that learning cannot change in place."""
    if isinstance(value, list | tuple):
        return all(type(item) in _PLAIN or _is_setting(item) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return bool(value.__dataclass_params__.frozen)  # type: ignore[attr-defined]
    immutable = (type, partial, Enum, PurePath, range, torch.dtype)
    return isroutine(value) or isinstance(value, immutable)


def _owner(strategy: nn.Module, path: str) -> tuple[nn.Module, str]:
    prefix, _, name = path.rpartition(".")
    try:
        return strategy.get_submodule(prefix), name
    except AttributeError:
        raise _changed(strategy, path) from None


def _changed(strategy: nn.Module, path: str) -> StrategyError:
    return StrategyError(
        f"The checkpoint and {type(strategy).__name__} disagree about {path}: "
        "the strategy's code has changed since it was saved."
    )


def pack(value: Any) -> Any:
    """`value` in a form that a weights-only load accepts. Raises TypeError if it has none."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, Tensor):
        # A view would drag its whole storage into the file.
        return value.detach().cpu().clone()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return ("array" if isinstance(value, np.ndarray) else "scalar", torch.tensor(value))
    if kind is Rows or kind is Schema:
        return (kind.__name__, pack(vars(value)))
    if kind in _SEQUENCES.values():
        return (kind.__name__, [pack(item) for item in value])
    if kind in _MAPPINGS.values():
        return (kind.__name__, [(pack(key), pack(item)) for key, item in value.items()])
    if kind is defaultdict and value.default_factory in _FACTORIES.values():
        return ("defaultdict", (value.default_factory.__name__, pack(dict(value))))
    if kind is deque:
        return ("deque", (pack(list(value)), value.maxlen))
    raise TypeError(kind.__name__)


def unpack(packed: Any) -> Any:
    """The inverse of `pack`."""
    if not isinstance(packed, tuple):
        return packed
    kind, content = packed
    match kind:
        case "array":
            return content.numpy()
        case "scalar":
            return content.numpy()[()]
        case "Rows":
            return Rows(**unpack(content))
        case "Schema":
            return Schema(**unpack(content))
        case "defaultdict":
            return defaultdict(_FACTORIES[content[0]], unpack(content[1]))
        case "deque":
            return deque(unpack(content[0]), content[1])
        case _ if kind in _MAPPINGS:
            return _MAPPINGS[kind]({unpack(key): unpack(item) for key, item in content})
    return _SEQUENCES[kind](unpack(item) for item in content)
