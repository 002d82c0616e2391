"""Lets BatchNorm train on a batch of one row, which has no variance of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn

_KINDS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LazyBatchNorm1d, nn.SyncBatchNorm
_PAUSED = "_paused_for_one_row"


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
