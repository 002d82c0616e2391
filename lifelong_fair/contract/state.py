"""A strategy's whole state as tensors and plain values, which load without running code."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from lifelong_fair.contract.rows import Rows, Schema
from lifelong_fair.errors import StrategyError

_PLAIN = (type(None), bool, int, float, str)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float)}
# Set by the library or by Lightning during a fit; not the strategy's own.
_BOOKKEEPING = {"_given_options", "_hparams", "_hparams_initial", "_hparams_name"}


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


def capture_state(strategy: nn.Module) -> dict[str, Any]:
    """Parameters, buffers and plain attributes of a strategy and its submodules."""
    attributes = {}
    for path, value in _attributes(strategy):
        try:
            attributes[path] = pack(value)
        except TypeError as error:
            if not _is_setting(value):
                raise StrategyError(
                    f"{type(strategy).__name__}.{path} holds a {error}, which cannot be "
                    "checkpointed. Keep state as tensors, Rows, submodules or JSON values."
                ) from None
    # Not state_dict(), which leaves out buffers that are marked as not persistent.
    tensors = dict(strategy.named_parameters()) | dict(strategy.named_buffers())
    return {"tensors": {path: pack(t) for path, t in tensors.items()}, "attributes": attributes}


def restore_state(strategy: nn.Module, state: Mapping[str, Any]) -> None:
    """Load `capture_state`'s output into a freshly built strategy. Tensors may have grown."""
    absent = set(dict(strategy.named_parameters())) - set(state["tensors"])
    if absent:
        raise StrategyError(
            f"The checkpoint has no value for {type(strategy).__name__}.{min(absent)}: "
            "the strategy's code has changed since it was saved."
        )
    for path, tensor in state["tensors"].items():
        owner, name = _owner(strategy, path)
        current = getattr(owner, name, None)
        if isinstance(current, nn.Parameter):
            current.data = tensor.clone()
        else:
            owner.register_buffer(name, tensor.clone())
    for path, packed in state["attributes"].items():
        setattr(*_owner(strategy, path), unpack(packed))


def rows_held(strategy: nn.Module) -> int:
    """The total length of the `Rows` among a strategy's attributes."""

    def count(value: Any) -> int:
        if isinstance(value, Mapping):
            return sum(map(count, value.values()))
        if isinstance(value, list | tuple | deque):
            return sum(map(count, value))
        return len(value) if isinstance(value, Rows) else 0

    return sum(count(value) for _, value in _attributes(strategy))


def _attributes(strategy: nn.Module) -> Iterator[tuple[str, Any]]:
    for prefix, module in strategy.named_modules():
        # The attributes of torch's own layers are their constructor arguments.
        if type(module).__module__.startswith("torch."):
            continue
        for name, value in vars(module).items():
            if name not in _framework_attributes():
                yield f"{prefix}.{name}".lstrip("."), value


@cache
def _framework_attributes() -> set[str]:
    return set(vars(LightningModule())) | _BOOKKEEPING


def _is_setting(value: Any) -> bool:
    """Values that the constructor makes again and that learning does not change."""
    if isinstance(value, nn.Module):
        return False
    if isinstance(value, list | tuple):
        return all(type(item) in _PLAIN or _is_setting(item) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return bool(value.__dataclass_params__.frozen)  # type: ignore[attr-defined]
    return callable(value) or isinstance(value, Enum | PurePath | range | torch.dtype)


def _owner(strategy: nn.Module, path: str) -> tuple[nn.Module, str]:
    prefix, _, name = path.rpartition(".")
    try:
        return strategy.get_submodule(prefix), name
    except AttributeError:
        raise StrategyError(
            f"The checkpoint has {type(strategy).__name__}.{path}, but the rebuilt strategy has "
            f"no {prefix}. Create layers in build() or add_task(), not in learn()."
        ) from None
