"""Label propagation: a row's scores are pulled toward those of the rows that look like it."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lifelong_fair import thumbnails

NEIGHBOURS = 8
_HOPS, _OWN_SHARE = 3, 0.25
# Or one row that is all but certain would outvote the rest.
_MAX_LEAD = 4.0
_BLOCK_ROWS = 1024


def looks(x: Tensor, image_shape: tuple[int, ...]) -> Tensor:
    """What rows are compared by. Of an image, that is a grey thumbnail."""
    if not image_shape:
        return x
    small = thumbnails(x, image_shape)
    size = small.shape[1] - x.shape[1] + math.prod(image_shape)
    grey = small[:, :size].unflatten(1, (image_shape[0], -1)).mean(1)
    return torch.cat([grey, small[:, size:]], dim=1)


def nearest(x: Tensor) -> Tensor:
    """The positions of the other rows that are most like each, by the cosine about their mean."""
    unit, count = normalize(x - x.mean(0)), min(NEIGHBOURS + 1, len(x))
    found = torch.cat([(block @ unit.T).topk(count).indices for block in unit.split(_BLOCK_ROWS)])
    return found[:, 1:] if len(x) > 1 else found


def distances_to(known: Tensor, x: Tensor) -> Tensor:
    """From each row of `x` to the nearest of `known`."""
    return torch.cat([torch.cdist(block, known).amin(1) for block in x.split(_BLOCK_ROWS)])


def propagated(logits: Tensor, neighbours: Tensor) -> Tensor:
    """`logits` is (rows, classes)."""
    own = spread = (logits - logits.amax(1, keepdim=True)).clamp(min=-_MAX_LEAD)
    for _ in range(_HOPS):
        spread = torch.lerp(spread[neighbours].mean(1), own, _OWN_SHARE)
    return spread
