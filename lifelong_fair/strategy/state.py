"""A strategy's whole state: captured in a form that loads without running code, and restored."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from inspect import isroutine
from pathlib import PurePath
from pickle import PicklingError
from typing import Any, NoReturn, TypeVar

import joblib
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from lifelong_fair.errors import RecordError, StrategyError, first_line
from lifelong_fair.strategy.packing import PLAIN, is_packable, own_attributes, pack, unpack
from lifelong_fair.strategy.rows import Rows

Module = TypeVar("Module", bound=nn.Module)
T = TypeVar("T")
EXPORT_GRID = 64
"""An export must predict as its model does for inputs that are whole multiples of 1 over this."""


class UnsavedError(RecordError):
    """A saved model that needs something which its checkpoint lacks. Its argument names that."""

    def __str__(self) -> str:
        return (
            f"This model cannot predict: it needs {self.args[0]}, which a checkpoint could not "
            "hold. Predict with the run's result.strategy, or keep that state as tensors or arrays."
        )


class Unsaved:
    """A strategy that needs it only to learn, as it may need a trainer, still predicts."""

    def __init__(self, where: str) -> None:
        self._where = where

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsavedError(self._where)

    def __getattr__(self, name: str) -> Any:
        # Copying asks for these, and must go through.
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __bool__ = __call__ = __contains__ = __getitem__ = __iter__ = __len__ = __float__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __matmul__ = __rmatmul__ = __array__ = _refuse


class Blueprint:
    """What the constructor, `build` and `add_task` made, and so will make again on a resume."""

    def __init__(self, built: nn.Module) -> None:
        self.modules, self.attributes = set(dict(built.named_modules())), dict(_attributes(built))
        self._contents: dict[str, object] = {}

    def note_contents(self) -> None:
        """Of the objects that no checkpoint holds, to tell later whether learning changed them."""
        for path, value in self.attributes.items():
            if path not in self._contents and not (is_setting(value) or is_packable(value)):
                self._contents[path] = _content(value)

    def makes_again(self, path: str, value: Any) -> bool:
        return self.attributes.get(path) is value and (
            is_setting(value)
            or (path in self._contents and self._contents[path] == _content(value))
        )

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


def capture_state(
    strategy: nn.Module,
    blueprint: Blueprint | None = None,
    strict: bool = True,
    with_rows: bool = True,
) -> dict[str, Any]:
    """Parameters, buffers and plain attributes of a strategy and its submodules.

    Given a `blueprint`, it refuses state that would be lost, or if not `strict` lists that under
    ``lost``. Without, it leaves that out.
    """
    name, attributes, lost = type(strategy).__name__, {}, {}
    for path, _ in strategy.named_modules():
        if blueprint and path not in blueprint.modules:
            lost[path] = (
                "was created while learning, so a saved run could not be rebuilt. "
                "Create layers in build() or add_task(), and copy weights into them."
            )
    for path, value in _attributes(strategy):
        if not with_rows and _has_rows(value):
            continue
        try:
            attributes[path] = pack(value)
        except TypeError as error:
            if blueprint and not blueprint.makes_again(path, value):
                lost[path] = (
                    f"holds a {error}, which cannot be checkpointed. "
                    "Keep state as tensors, Rows, submodules or JSON values."
                )
    for path, reason in lost.items() if strict else ():
        raise StrategyError(f"{name}.{path} {reason}")
    parameters = dict(strategy.named_parameters(remove_duplicate=False))
    # Not state_dict(), which leaves out buffers that are marked as not persistent.
    tensors = parameters | dict(strategy.named_buffers(remove_duplicate=False))
    return {
        "lost": list(lost),
        # A lazy layer that has seen no row has nothing to save.
        "tensors": {path: pack(one) for path, one in tensors.items() if not is_lazy(one)},
        "trainable": {path: parameter.requires_grad for path, parameter in parameters.items()},
        "attributes": attributes,
    }


def restore_state(strategy: nn.Module, state: Mapping[str, Any]) -> None:
    """Load `capture_state`'s output into a freshly built strategy. Tensors may have grown."""
    lost = state["lost"]
    made = (path for path, one in strategy.named_parameters() if not is_lazy(one))
    if absent := {*made} - state["tensors"].keys():
        raise _changed(strategy, min(absent))
    for path, tensor in state["tensors"].items():
        if _is_inside(path, lost):
            continue
        owner, name = _owner(strategy, path)
        current = getattr(owner, name, None)
        if path not in state["trainable"]:
            owner.register_buffer(name, tensor.clone())
        elif isinstance(current, nn.Parameter):
            if is_lazy(current):
                current.materialize(tensor.shape)
            current.data = tensor.clone()
            current.requires_grad_(state["trainable"][path])
        else:
            setattr(owner, name, nn.Parameter(tensor.clone(), state["trainable"][path]))
    for path, packed in state["attributes"].items():
        if not _is_inside(path, lost):
            # A copy, or learning in place would change `state`, which may be restored again.
            setattr(*_owner(strategy, path), unpack(deepcopy(packed)))
    for path in (path for path in lost if not _is_inside(path, lost)):
        owner, name = _owner(strategy, path)
        where = f"{type(strategy).__name__}.{path}"
        if isinstance(owner, nn.ModuleList | nn.ModuleDict | nn.Sequential):
            raise UnsavedError(where)
        vars(owner)[name] = Unsaved(where)


def snapshot(strategy: nn.Module) -> dict[str, Any]:
    """A copy of its state by path, less any `Rows`. A checkpoint can hold it."""
    state = capture_state(strategy, with_rows=False)
    unset = {path: None for path, holder, name in _slots(strategy) if holder[name] is None}
    return unset | {p: unpack(v) for p, v in (state["tensors"] | state["attributes"]).items()}


@contextmanager
def rolled_back(strategy: nn.Module, to: Mapping[str, Any]) -> Iterator[None]:
    """Inside the block, it predicts as it did at a `snapshot`. Nothing is copied."""
    present = [(path, holder, name, holder[name]) for path, holder, name in _slots(strategy)]
    try:
        for path, holder, name, value in present:
            holder[name] = to.get(path, value)
        yield
    finally:
        for _, holder, name, value in present:
            holder[name] = value


def _slots(strategy: nn.Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    yield from own_attributes(strategy)
    for prefix, module in strategy.named_modules():
        for holder in (module._parameters, module._buffers):
            yield from ((f"{prefix}.{name}".lstrip("."), holder, name) for name in holder)


def _is_inside(path: str, owners: list[str]) -> bool:
    return any(path.startswith(f"{owner}.") for owner in owners)


class _Detaching(TorchFunctionMode):
    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__deepcopy__ and isinstance(one := args[0], nn.UninitializedBuffer):
            # Torch copies a lazy layer's parameters, and not its buffers.
            return type(one)(device=one.device, dtype=one.dtype)  # type: ignore[call-arg]
        if function is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **kwargs or {})


def detached_copy(value: T) -> T:
    """A deep copy. Torch cannot copy a tensor that has a gradient's history, so that is dropped."""
    with _Detaching():
        return deepcopy(value)


def copy_of(strategy: Module) -> Module:
    """A deep copy of a strategy, even of one that holds tensors with a gradient's history."""
    try:
        return detached_copy(strategy)
    except (TypeError, RuntimeError) as error:
        raise StrategyError(
            f"{type(strategy).__name__} cannot be copied for evaluation: {first_line(error)}. "
            "Keep state as tensors, Rows, submodules or JSON values."
        ) from error


def rows_in_attributes(strategy: nn.Module) -> Iterator[Rows]:
    return rows_in([value for _, value in _attributes(strategy)])


def is_declared(path: str, declared: Iterable[str]) -> bool:
    """Whether it is one of a strategy's ``Needs.weights``, or inside one."""
    return any(f"{path}.".startswith(f"{name}.") for name in declared)


def row_free(
    strategy: nn.Module, state: Mapping[str, Any], declared: Sequence[str]
) -> dict[str, Any]:
    """Parameters, single numbers and words, the buffers of torch's layers, and what is declared."""
    safe = set(dict(strategy.named_parameters(remove_duplicate=False)))
    for prefix, module in strategy.named_modules():
        if type(module).__module__.startswith(("torch.", "torchvision.", "timm.")):
            safe |= set(dict(module.named_buffers(prefix, recurse=False)))
    return {
        path: value
        for path, value in state.items()
        if path in safe
        or type(value) in PLAIN
        or (is_declared(path, declared) and not _has_rows(value))
    }


def rows_in(value: Any) -> Iterator[Rows]:
    """It, or those in its containers."""
    stack = [value]
    while stack:
        value = stack.pop()
        if isinstance(value, Mapping | list | tuple | deque):
            stack.extend(value.values() if isinstance(value, Mapping) else value)
        elif isinstance(value, Rows):
            yield value


def _has_rows(value: Any) -> bool:
    return next(rows_in(value), None) is not None


def _attributes(strategy: nn.Module) -> Iterator[tuple[str, Any]]:
    return ((path, holder[name]) for path, holder, name in own_attributes(strategy))


def _content(value: Any) -> object:
    try:
        return joblib.hash(value)
    # It sorts a dict's keys, which in an optimizer's state are tensors.
    except (PicklingError, TypeError, AttributeError, RuntimeError):
        return object()  # Equal to nothing.


def is_setting(value: Any) -> bool:
    """Values that learning cannot change in place."""
    if isinstance(value, list | tuple):
        return all(type(item) in PLAIN or is_setting(item) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return bool(value.__dataclass_params__.frozen)  # type: ignore[attr-defined]
    immutable = (type, partial, Enum, PurePath, range, torch.dtype)
    return isroutine(value) or isinstance(value, immutable)


def _owner(strategy: nn.Module, path: str) -> tuple[Any, str]:
    prefix, _, name = path.rpartition(".")
    try:
        holder, _, last = prefix.rpartition(".")
        if last == "hparams":
            return strategy.get_submodule(holder).hparams, name
        return strategy.get_submodule(prefix), name
    except AttributeError:
        raise _changed(strategy, path) from None


def _changed(strategy: nn.Module, path: str) -> StrategyError:
    return StrategyError(
        f"The checkpoint and {type(strategy).__name__} disagree about {path}: "
        "the strategy's code has changed since it was saved."
    )
