"""What logits say, whether a row has one for a binary label or one for each class."""

from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from lifelong_fair import log_odds

ANY_CLASSES: Final = ("binary", "classes")
_SMOOTHING = 1 / 3


def predicted(logits: Tensor) -> Tensor:
    """Each row's class, as a label."""
    return (logits > 0 if logits.ndim == 1 else logits.argmax(1)).float()


def margin(logits: Tensor) -> Tensor:
    """The log-odds of each row's predicted class."""
    return logits.abs() if logits.ndim == 1 else log_odds(logits).amax(1)


def probabilities(logits: Tensor) -> Tensor:
    return logits.sigmoid() if logits.ndim == 1 else logits.softmax(1)


def by_class(logits: Tensor) -> Tensor:
    """A column for each class, the first of a binary label's being 0."""
    return torch.stack([torch.zeros_like(logits), logits], dim=1) if logits.ndim == 1 else logits


def errors(logits: Tensor, y: Tensor) -> Tensor:
    """Each row's cross-entropy."""
    if logits.ndim == 1:
        return binary_cross_entropy_with_logits(logits, y, reduction="none")
    return cross_entropy(logits, y.long(), reduction="none")


def decisions_of(scores: Tensor, smoothing: float = 0.0) -> Tensor:
    """How far each row is accepted, or given each class, from 0 to 1."""
    if scores.ndim == 1:
        return (scores / smoothing).sigmoid() if smoothing else (scores > 0).float()
    if smoothing:
        return (scores / smoothing).softmax(1)
    classes = torch.arange(scores.shape[1], device=scores.device)
    return (scores.argmax(1, keepdim=True) == classes).float()


def straight_through(logits: Tensor) -> Tensor:
    """The decisions themselves, with the gradient of smooth ones.

    A model can even out smooth decisions and not its real ones, by shrinking its logits or by
    crowding rows at the threshold.
    """
    smooth = decisions_of(logits.float(), _SMOOTHING)
    return decisions_of(logits) + smooth - smooth.detach()


def top_share(confidence: Tensor, cell: Tensor, share: float) -> Tensor:
    """Mark the most confident `share` of each cell."""
    trusted = torch.zeros(len(cell), dtype=torch.bool)
    for value in cell.unique():
        members = (cell == value).nonzero().squeeze(1)
        ranked = members[confidence[members].argsort(descending=True, stable=True)]
        trusted[ranked[: round(share * len(members))]] = True
    return trusted
