"""Building blocks that most strategies share: encoders of features and of pixels, and a loss."""

import inspect
import math
import re
from collections.abc import Callable
from typing import Annotated, Any

import torch
from pydantic import ImportString, StringConstraints
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, cross_entropy

from lifelong_fair.errors import StrategyError, first_line
from lifelong_fair.importing import import_object
from lifelong_fair.options import NamesCode
from lifelong_fair.readers.media.frozen_models import timm_model
from lifelong_fair.readers.media.hub import ModelFiles
from lifelong_fair.strategy.learner import sum_over_devices
from lifelong_fair.strategy.modes import is_frozen, is_thawed, parts_in_eval
from lifelong_fair.strategy.rows import Schema

_TIMM = "timm/"
PRETRAINED_NAME = f"^{_TIMM}[^:]+$"
"""With no colon, it cannot be an import path."""
# A pretrained model's files hold weights, and no code.
_PRETRAINED = NamesCode(lambda name: bool(re.fullmatch(PRETRAINED_NAME, str(name))))
Encoder = (
    Annotated[nn.Module | Callable[..., nn.Module], ImportString()]
    | Annotated[str, StringConstraints(pattern=PRETRAINED_NAME), _PRETRAINED]
)
"""A module, or a function from the number of features to one; as a flag, its import path.

For pixels it may be a backbone: a module that takes images, a function that needs no argument and
gives one, or a pretrained model's name such as ``timm/resnet18.a1_in1k``.
"""
# What torchvision's pretrained weights expect. A timm model states its own.
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_CHANNELS = (16, 32, 64)
_LAST_SIDE = 8
_THUMBNAIL_SIDE = 14


def mlp(n_features: int, width: int = 64, depth: int = 1) -> nn.Module:
    """The default encoder: `depth` linear layers, each followed by ReLU."""
    layers: list[nn.Module] = []
    for inputs in [n_features] + [width] * (depth - 1):
        layers += [nn.Linear(inputs, width), nn.ReLU()]
    return nn.Sequential(*layers)


def build_encoder(encoder: Encoder, n_features: int | Schema) -> tuple[nn.Module, int]:
    """The module that an ``encoder`` argument stands for, and the width of its output.

    Give it the schema. If that has an image, the module begins with the backbone, or else with
    convolutions whose features go to `encoder`. Given a number, it takes pixels for columns.
    """
    shape = n_features.image_shape if isinstance(n_features, Schema) else ()
    count = n_features.n_features if isinstance(n_features, Schema) else n_features
    made = _resolved(encoder, bool(shape))
    is_backbone = shape and (isinstance(made, nn.Module) or _needs_no_argument(made))
    try:
        if not shape:
            module = made if isinstance(made, nn.Module) else made(count)
        elif is_backbone:
            module = OverImage(Normalised(made if isinstance(made, nn.Module) else made()), shape)
        else:
            first = OverImage(convolutions(shape), shape)
            module = nn.Sequential(first, made(_width(first, count)))
        frozen = [part for _, part in parts_in_eval(module) if is_frozen(part)]
        width = _width(module, count)
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        wanted = "a module, or a function from the number of features to one,"
        if is_backbone:
            wanted = "a backbone, since it needs no argument, and so a module"
        given = ", ".join(map(str, shape)) if is_backbone else "features" if shape else count
        raise StrategyError(
            f"The encoder must be {wanted} that maps (rows, {given}) to (rows, width): "
            f"{first_line(error)}."
        ) from error
    module.train()
    # As it was given, so that training does not thaw it unseen.
    for part in filter(is_thawed, frozen):
        part.eval()
    return module, width


def _resolved(encoder: Encoder, has_pixels: bool) -> nn.Module | Callable[..., nn.Module]:
    if not isinstance(encoder, str):
        return encoder
    if not encoder.startswith(_TIMM):
        imported: Callable[..., nn.Module] = import_object(encoder)
        return imported
    if not has_pixels:
        raise StrategyError(
            f"The encoder {encoder} takes images, and is given none. Add --image COL --pixels, "
            "and in a strategy of your own give build_encoder the schema."
        )
    return timm_model(ModelFiles.find(encoder))


def _needs_no_argument(function: Callable[..., nn.Module]) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return function is not nn.Identity


@torch.no_grad()
def _width(module: nn.Module, n_features: int) -> int:
    _, width = module.eval()(torch.zeros(2, n_features)).shape
    return int(width)


def class_balanced_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy in which each class present in the batch weighs the same.

    `logits` has one for each row of a binary label, or is (rows, classes).
    """
    if logits.ndim == 2 and logits.shape[1] > 1:
        classes = (y == torch.arange(logits.shape[1], device=y.device).unsqueeze(1)).float()
        # A row without a label makes the loss NaN, as it does a binary one.
        losses = cross_entropy(logits, y.nan_to_num().long(), reduction="none") + 0 * y
    else:
        classes = torch.stack([1 - y, y])
        losses = binary_cross_entropy_with_logits(logits, y, reduction="none")
    counts = sum_over_devices(classes.sum(1))
    by_class = (counts.clamp(min=1) * counts.count_nonzero()).reciprocal()
    # No matrix product, which mixed precision would round.
    weights = (by_class.unsqueeze(1) * classes).sum(0)
    return sum_over_devices(losses.dot(weights))


def convolutions(shape: tuple[int, ...]) -> nn.Module:
    """Layers that each halve an image, until its side is 8 or less."""
    inputs, side = shape[0], max(shape[1:])
    layers: list[nn.Module] = []
    for depth in range(max(1, math.ceil(math.log2(side / _LAST_SIDE)))):
        outputs = _CHANNELS[min(depth, len(_CHANNELS) - 1)]
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.ReLU()]
        inputs = outputs
    return nn.Sequential(*layers, nn.Flatten())


class Normalised(nn.Module):
    """A backbone, given images on the scale that it was pretrained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        stated = {**_IMAGENET, **getattr(backbone, "pretrained_cfg", {})}
        for name in _IMAGENET:
            self.register_buffer(name, torch.tensor(stated[name]).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Any:
        return self.backbone((images - self.mean) / self.std)


class OverImage(nn.Module):
    """From rows that begin with an image to `network`'s features of it, and then their others."""

    def __init__(self, network: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.network, self.shape = network, shape

    def forward(self, x: Tensor) -> Tensor:
        size = math.prod(self.shape)
        features: Tensor = self.network(x[:, :size].unflatten(1, self.shape))
        return torch.cat([features, x[:, size:]], dim=1) if x.shape[1] > size else features


def thumbnails(x: Tensor, image_shape: tuple[int, ...]) -> Tensor:
    """`x`, with any image shrunk to 14 pixels a side or less: enough to compare tasks by."""
    if max(image_shape, default=0) <= _THUMBNAIL_SIDE:
        return x
    size, factor = math.prod(image_shape), math.ceil(max(image_shape[1:]) / _THUMBNAIL_SIDE)
    small = avg_pool2d(x[:, :size].unflatten(1, image_shape), factor, ceil_mode=True)
    return torch.cat([small.flatten(1), x[:, size:]], dim=1)
