"""What a strategy aims at: the run's criterion, and a gap that will hold on new rows."""

import torch
from torch import Tensor

# Fewer rows than this say too little about a group's rate to correct it.
MIN_GROUP_ROWS = 5
BUDGET_SHARE = 0.6
BUDGET_SHARES = (0.4, 0.9, 1.4, 2.0)
"""Settings whose gaps span the band that a frontier area is measured over."""


def allowed_gaps(squared: Tensor, variance: Tensor, aim: float, weight: float = 1.0) -> Tensor:
    """The gaps to leave on the rows at hand, for a gap of `aim` on new ones.

    `squared` are their squares before any correction, and `variance` their sampling variance.
    A correction that leaves the share r of a measured gap also corrects its noise, so the square
    on new rows is r^2 squared + (1 - 2 r) variance. This takes the largest r that meets the aim
    or, if none does, the one that comes nearest. `weight` is the share of that step to take.
    """
    slack = (variance.square() + squared * (aim**2 - variance)).clamp(min=0).sqrt()
    before = squared.sqrt()
    allowed = (variance + slack) / before.clamp(min=1e-9)
    # One that needs no closing may grow, as far as its noise and the aim allow.
    free = torch.maximum(before, (variance + aim**2).sqrt())
    return torch.where(allowed < before, torch.lerp(before, allowed, weight), free)
