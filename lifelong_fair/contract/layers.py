"""Building blocks that most strategies share."""

from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import ImportString
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from lifelong_fair.contract.learner import sum_over_devices
from lifelong_fair.errors import StrategyError, first_line
from lifelong_fair.importing import import_object

Encoder = Annotated[nn.Module | Callable[[int], nn.Module], ImportString()]
"""A module, or a function from the number of features to one; as a flag, its import path."""


def mlp(n_features: int, width: int = 64, depth: int = 1) -> nn.Module:
    """The default encoder: `depth` linear layers, each followed by ReLU."""
    layers: list[nn.Module] = []
    for inputs in [n_features] + [width] * (depth - 1):
        layers += [nn.Linear(inputs, width), nn.ReLU()]
    return nn.Sequential(*layers)


def build_encoder(encoder: Encoder | str, n_features: int) -> tuple[nn.Module, int]:
    """The module that an ``encoder`` argument stands for, and the width of its output."""
    encoder = import_object(encoder) if isinstance(encoder, str) else encoder
    try:
        module = encoder if isinstance(encoder, nn.Module) else encoder(n_features)
        with torch.no_grad():
            _, width = module.eval()(torch.zeros(2, n_features)).shape
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise StrategyError(
            "The encoder must be a module, or a function from the number of features to one, "
            f"that maps (rows, {n_features}) to (rows, width): {first_line(error)}."
        ) from error
    return module.train(), width


def class_balanced_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy in which each class present in the batch weighs the same."""
    classes = torch.stack([1 - y, y])
    counts = sum_over_devices(classes.sum(1))
    by_class = (counts.clamp(min=1) * counts.count_nonzero()).reciprocal()
    # No matrix product, which mixed precision would round.
    weights = (by_class.unsqueeze(1) * classes).sum(0)
    losses = binary_cross_entropy_with_logits(logits, y, reduction="none")
    return sum_over_devices(losses.dot(weights))
