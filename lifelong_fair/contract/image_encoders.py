"""What turns pixels into features: a small convolutional network, or a backbone."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

# What torchvision's pretrained weights expect. A timm model states its own.
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_CHANNELS = (16, 32, 64)
_LAST_SIDE = 8
_THUMBNAIL_SIDE = 14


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
