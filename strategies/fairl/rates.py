"""Coding rates. FaIRL's whole loss is a weighted sum of them, which is computed in one go."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from lifelong_fair import sum_over_devices

DISTORTION = 0.5


class Rates(NamedTuple):
    """Stands for sum_k weights_k R(Z_k), by each set's Z^T Z and number of rows."""

    grams: Tensor
    rows: Tensor
    weights: Tensor

    def times(self, factor: float) -> "Rates":
        return self._replace(weights=factor * self.weights)


def total(*terms: Rates) -> Tensor:
    """With R(Z) = 1/2 log det(I + d / (0.5 n) Z^T Z), which is 0 for no rows."""
    grams, rows, weights = (torch.cat(parts) for parts in zip(*terms, strict=True))
    width = grams.shape[-1]
    scale = (width / DISTORTION / rows.clamp(min=1)).view(-1, 1, 1)
    # The terms nearly cancel, so half precision would leave little but their rounding.
    with torch.autocast(grams.device.type, enabled=False):
        return torch.eye(width, device=grams.device).addcmul(scale, grams).logdet() @ (weights / 2)


def reduction_terms(z: Tensor, classes: Tensor, n_classes: int) -> Rates:
    """D(Z; c) = R(Z) - sum_k n_k / n R(Z_k): large when the classes span different subspaces."""
    grams, rows = _moments(z, pad(one_hot(classes.long(), n_classes), (0, 1), value=1))
    return Rates(grams, rows, pad(rows[:-1] / -rows[-1], (0, 1), value=1))


def drift_terms(now: Tensor, then: Tensor, y: Tensor, n_classes: int = 2) -> Rates:
    """K: how far each class's subspace has moved from its frozen encoding."""
    classes = one_hot(y.long(), n_classes)
    (ours, rows), (theirs, _) = _moments(now, classes), _moments(then, classes)
    weights = pad(rows.new_ones(n_classes), (0, 2 * n_classes), value=-0.5)
    grams = torch.cat([ours + theirs, ours, theirs])
    return Rates(grams, torch.cat([2 * rows, rows, rows]), weights)


def rate_reduction(z: Tensor, classes: Tensor, n_classes: int) -> Tensor:
    return total(reduction_terms(z, classes, n_classes))


def drift(now: Tensor, then: Tensor, y: Tensor, n_classes: int = 2) -> Tensor:
    return total(drift_terms(now, then, y, n_classes))


def _moments(z: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
    """Z^T Z and the number of rows, of each column of `membership`."""
    z, width, weights = z.float(), z.shape[1], membership.float()
    by_set = (weights.unsqueeze(2) * z.unsqueeze(1)).flatten(1)
    with torch.autocast(z.device.type, enabled=False):
        grams = (by_set.T @ z).view(-1, width, width)
    return sum_over_devices(grams), sum_over_devices(weights.sum(0))
