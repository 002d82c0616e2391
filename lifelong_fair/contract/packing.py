"""Plain values in a form that loads without running code."""

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lifelong_fair.contract.pixels import Pixels
from lifelong_fair.contract.rows import Rows, Schema

PLAIN = (type(None), bool, int, float, str)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_RECORDS = {kind.__name__: kind for kind in (Rows, Pixels, Schema)}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float)}


def pack(value: Any) -> Any:
    """`value` in a form that a weights-only load accepts. Raises TypeError if it has none."""
    kind = type(value)
    if kind in PLAIN:
        return value
    if isinstance(value, Tensor):
        # A view would drag its whole storage into the file.
        return value.detach().cpu().clone()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return ("array" if isinstance(value, np.ndarray) else "scalar", torch.tensor(value))
    if kind in _RECORDS.values():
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
        case _ if kind in _RECORDS:
            return _RECORDS[kind](**unpack(content))
        case "defaultdict":
            return defaultdict(_FACTORIES[content[0]], unpack(content[1]))
        case "deque":
            return deque(unpack(content[0]), content[1])
        case _ if kind in _MAPPINGS:
            return _MAPPINGS[kind]({unpack(key): unpack(item) for key, item in content})
    return _SEQUENCES[kind](unpack(item) for item in content)


def is_packable(value: Any) -> bool:
    try:
        pack(value)
    except TypeError:
        return False
    return True
