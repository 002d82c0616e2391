"""A module's own attributes, in a form that loads without running code."""

import hashlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities import AttributeDict
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics import Metric, SumMetric

from lifelong_fair.strategy.pixels import Pixels
from lifelong_fair.strategy.rows import Rows, Schema

PLAIN = (type(None), bool, int, float, str)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_RECORDS = {kind.__name__: kind for kind in (Rows, Pixels, Schema)}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float)}
# The rest of what every Metric has is set by its constructor, or says where it lies.
_METRIC_PROGRESS = {"sum_value", "_update_count", "_computed"}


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


def digest_of_packed(packed: Any) -> str:
    if isinstance(packed, Tensor):
        dense = packed.dequantize() if packed.is_quantized else packed.to_dense()
        content = dense.flatten().contiguous().view(torch.uint8).numpy().tobytes()
    elif isinstance(packed, dict | list | tuple):
        parts = packed.items() if isinstance(packed, dict) else packed
        content = "".join(map(digest_of_packed, parts)).encode()
    else:
        content = repr(packed).encode()
    return hashlib.sha256(content).hexdigest()


def is_packable(value: Any) -> bool:
    try:
        pack(value)
    except TypeError:
        return False
    return True


def own_attributes(root: nn.Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each plain attribute of `root` and its submodules: its path, its holder, its key there."""
    for prefix, module in root.named_modules():
        # The attributes of torch's own layers are their constructor arguments.
        if type(module).__module__.startswith("torch."):
            continue
        foreign = _of_metrics() if isinstance(module, Metric) else _of_modules()
        for name in [name for name in vars(module) if name not in foreign]:
            yield f"{prefix}.{name}".lstrip("."), vars(module), name
        # Learning may change what save_hyperparameters keeps. The constructor makes the rest.
        if isinstance(saved := vars(module).get("_hparams"), AttributeDict):
            for name in [name for name, value in saved.items() if type(value) in PLAIN]:
                yield f"{prefix}.hparams.{name}".lstrip("."), saved, name


@cache
def _of_modules() -> set[str]:
    ours = {"_given_options", "_constructed", "_received", "_is_built"}
    later = {"_hparams", "_hparams_initial", "_hparams_name", "_compiled_call_impl"}
    return {*ours, *later, *vars(LightningModule())}


@cache
def _of_metrics() -> set[str]:
    return {*_of_modules(), *vars(SumMetric())} - _METRIC_PROGRESS - {"nan_strategy"}
