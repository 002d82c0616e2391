"""Adversaries that try to recover a class (the group, or the domain) from each layer.

Each takes features (rows, depth, width) and the `Games` to play on those rows. It returns the
penalty on each layer for what its features give away, and the adversary's own training loss.
"""

import torch
from torch import Tensor, nn

from lifelong_fair import sum_over_devices

from .network import StackedLinear

_VARIANCE_FLOOR = 1e-4
# A logit whose probability is 0, and which half precision still holds.
_NEVER = -1e4


class Games:
    """A game in each `part` of the rows, to guess their `classes`. Each weighs by its `shares`."""

    def __init__(self, classes: Tensor, n_classes: int, part: Tensor, shares: Tensor) -> None:
        inside = part == torch.arange(len(shares), device=part.device).unsqueeze(1)
        self.membership = inside.unsqueeze(2) * torch.eye(n_classes, device=part.device)[classes]
        self.shares = shares.unsqueeze(1)
        counts = sum_over_devices(self.membership.sum(1)).unsqueeze(2)
        of_row = (counts > 0) / counts.clamp(min=1)
        met = (counts > 0).sum(1, keepdim=True).clamp(min=1)
        averaging = self.membership.mT * of_row
        self.overall = averaging.sum(1, keepdim=True) / met
        # Twice the variance of the class means is their mean squared pairwise difference.
        contrasts = (averaging - self.overall * (counts > 0)) * (2 / (met - 1).clamp(min=1)).sqrt()
        self.overall_and_contrasts = torch.cat([self.overall, contrasts], dim=1)
        # What sampling alone adds to the differences. Left in, it would reward constant features.
        self.noise = 2 * of_row.sum(1, keepdim=True) / met * (met > 1)


class BestResponse(nn.Module):
    """A linear adversary in closed form: the squared difference of mean standardised features."""

    def forward(self, features: Tensor, games: Games) -> tuple[Tensor, Tensor]:
        columns = features.flatten(1)
        sums = sum_over_devices(games.overall_and_contrasts @ columns).square()
        squared_mean, differences = sums.split_with_sizes([1, sums.shape[1] - 1], dim=1)
        # The gradient through one factor is doubled, which spares two passes over the features.
        squares = sum_over_devices(games.overall @ (columns * columns.detach()))
        variance = (2 * squares - squares.detach() - squared_mean).clamp(min=0)
        excess = differences.sum(1, keepdim=True) - games.noise * variance
        by_feature = (excess / (variance + _VARIANCE_FLOOR)).view(-1, *features.shape[1:])
        return (games.shares * by_feature.mean(2)).sum(0), features.new_zeros(())


class LearnedHeads(nn.Module):
    """A head per layer that learns the class, while the features pull its output to uniform."""

    def __init__(self, depth: int, width: int, classes: int) -> None:
        super().__init__()
        self.heads = StackedLinear(depth, width, classes)

    def forward(self, features: Tensor, games: Games) -> tuple[Tensor, Tensor]:
        by_layer = features.transpose(0, 1)
        played = [self._play(by_layer, membership) for membership in games.membership]
        penalties, own_losses = (torch.stack(found) for found in zip(*played, strict=True))
        return (games.shares * penalties).sum(0), own_losses.sum()

    def _play(self, features: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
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
