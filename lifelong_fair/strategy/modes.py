"""Layers that act otherwise in training: those that were frozen, and BatchNorm on one row."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn

_KINDS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LazyBatchNorm1d, nn.SyncBatchNorm
_PAUSED = "_paused_for_one_row"


def parts_in_eval(module: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The outermost, by path, among those to which the mode matters."""
    if module.training:
        for name, child in module.named_children():
            yield from parts_in_eval(child, f"{path}.{name}")
    elif any(map(_has_modes, module.modules())):
        yield path, module


def is_frozen(part: nn.Module) -> bool:
    """A whole network that can learn may be in eval mode only as it was loaded, or to score."""
    return _has_modes(part) or not any(one.requires_grad for one in part.parameters())


def is_thawed(part: nn.Module) -> bool:
    """Whether no override of ``train()`` has kept any of it in eval mode."""
    return all(layer.training for layer in part.modules() if _has_modes(layer))


def _has_modes(layer: nn.Module) -> bool:
    return any(word in type(layer).__name__ for word in ("BatchNorm", "Dropout"))


@contextmanager
def single_rows_allowed(root: nn.Module) -> Iterator[None]:
    """Such a row is normalised by the running statistics, as it would be in a prediction."""
    with ExitStack() as undo:
        for layer in root.modules():
            if isinstance(layer, _KINDS):
                undo.enter_context(layer.register_forward_pre_hook(_pause))
                undo.enter_context(layer.register_forward_hook(_resume))
        yield


def _pause(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
    if layer.training and inputs and inputs[0].shape[1:2] == (inputs[0].numel(),):
        vars(layer)[_PAUSED] = True
        layer.eval()


def _resume(layer: nn.Module, *_: Any) -> None:
    if vars(layer).pop(_PAUSED, False):
        layer.train()
