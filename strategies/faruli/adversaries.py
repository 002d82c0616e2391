"""Adversaries that try to recover a class (the group, or the domain) from each layer.

Each takes features (depth, rows, width) and one-hot membership (rows, classes), in which a row of
no class takes no part. It returns the penalty on each layer for what its features give away, and
the adversary's own training loss.
"""

import torch
from torch import Tensor, nn

from lifelong_fair import sum_over_devices

from .network import StackedLinear

_VARIANCE_FLOOR = 1e-4
# A logit whose probability is 0, and which half precision still holds.
_NEVER = -1e4


class BestResponse(nn.Module):
    """A linear adversary in closed form: the squared difference of mean standardised features.

    It plays several games at once, if their memberships are stacked.
    """

    def forward(self, features: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
        counts = sum_over_devices(membership.sum(-2)).unsqueeze(-1)
        shares = (counts > 0) / counts.clamp(min=1)
        classes = (counts > 0).sum(-2, keepdim=True).clamp(min=1)
        averaging = membership.mT * shares
        overall = averaging.sum(-2, keepdim=True) / classes
        # Twice the variance of the class means is their mean squared pairwise difference.
        contrasts = (averaging - overall * (counts > 0)) * (2 / (classes - 1).clamp(min=1)).sqrt()
        columns = features.transpose(0, 1).flatten(1)
        sums = sum_over_devices(torch.cat([overall, contrasts], dim=-2) @ columns).square()
        squared_mean, differences = sums.split_with_sizes([1, membership.shape[-1]], dim=-2)
        variance = (sum_over_devices(overall @ (columns * columns)) - squared_mean).clamp(min=0)
        # What sampling alone adds to the differences. Left in, it would reward constant features.
        noise = 2 * shares.sum(-2, keepdim=True) / classes * (classes > 1)
        excess = differences.sum(-2, keepdim=True) - noise * variance
        by_feature = (excess / (variance + _VARIANCE_FLOOR)).squeeze(-2)
        return by_feature.unflatten(-1, (len(features), -1)).mean(-1), features.new_zeros(())


class LearnedHeads(nn.Module):
    """A head per layer that learns the class, while the features pull its output to uniform."""

    def __init__(self, depth: int, width: int, classes: int) -> None:
        super().__init__()
        self.heads = StackedLinear(depth, width, classes)

    def forward(self, features: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
        counts = sum_over_devices(membership.sum(0))
        present = counts > 0
        classes = present.sum()
        # Masks and not selections, whose sizes a GPU would be waited on for. One class weighs 0.
        row_weights = (
            membership @ (present / counts.clamp(min=1)) / classes.clamp(min=1) * (classes > 1)
        )
        frozen = torch.baddbmm(self.heads.bias.detach(), features, self.heads.weight.detach())
        learning, guesses = (
            logits.masked_fill(~present, _NEVER).log_softmax(-1) * present
            for logits in (self.heads(features.detach()), frozen)
        )
        from_uniform = -guesses.sum(-1) / classes.clamp(min=1) - classes.clamp(min=1).log()
        own_loss = -(learning * membership).sum(-1) @ row_weights
        return sum_over_devices(from_uniform @ row_weights), sum_over_devices(own_loss.sum())


def within_parts(
    adversary: nn.Module,
    n_classes: int,
    features: Tensor,
    classes: Tensor,
    part: Tensor,
    shares: Tensor,
) -> tuple[Tensor, Tensor]:
    """Plays a game in each part of the rows. The penalties are weighted by the parts' `shares`."""
    inside = part == torch.arange(len(shares), device=part.device).unsqueeze(1)
    games = inside.unsqueeze(2) * torch.eye(n_classes, device=part.device)[classes]
    if isinstance(adversary, BestResponse):
        penalties, own_loss = adversary(features, games)
    else:
        played = [adversary(features, game) for game in games]
        penalties, own_loss = (torch.stack(found) for found in zip(*played, strict=True))
    return (shares.unsqueeze(1) * penalties).sum(0), own_loss.sum()
