"""Finds the correction that costs least accuracy, of those that leave the gaps that are allowed.

A row's *leanings* say what accepting it adds to the rate of each cell (one group of one task) in
each set of rows. The correction is their sum, each times a multiplier.
"""

from functools import partial

import torch
from torch import Tensor

from ..common.decisions import decisions_of
from ..common.gaps import GapMeter
from ..common.goal import allowed_gaps
from .closing import searcher
from .quota import HeldRate

# Decisions are smoothed over these shares of the gains' spread, so that rates have a gradient.
_SMOOTHING = (0.3, 0.1, 0.03)
# Where many rows are all but certain they crowd at the threshold, and it takes these too.
_FINER = (0.01, 0.003, 0.001, 0.0003)
_NEAR_ENOUGH = 0.005
# At this price, a gap settles about 0.001 over what is allowed.
_PRICE = 500.0
_PREFER_SMALL = 1e-4


def shift(leanings: Tensor, multipliers: Tensor) -> Tensor:
    """What to take off each row's gain. `leanings` is (rows, cells, sets)."""
    return leanings.flatten(1) @ multipliers.flatten(0, 1)


def cheapest_multipliers(
    gain: Tensor,
    shares: Tensor,
    leanings: Tensor,
    cells: Tensor,
    meter: GapMeter,
    aim: float,
    weight: float,
    held: HeldRate | None = None,
) -> Tensor | None:
    """By cell, set and any class; None if the gaps need no closing.

    `shares` are the rows' weights, and `cells` is the task and the group of each cell. A task's
    multipliers add up to 0, so that they part its groups and do not move its threshold. A rate that
    is `held` gets its cut in the same search.
    """
    uncorrected = decisions_of(held.lowered(gain) if held else gain)
    squared = meter.squared(uncorrected)
    allowed = allowed_gaps(squared, meter.variance(uncorrected), aim, weight)
    if (squared.sqrt() <= allowed).all():
        return None
    task, group = cells.unbind(1)
    n_tasks = int(task.max()) + 1
    used = meter.counted[task, group].view(*leanings.shape[1:], *[1] * (gain.ndim - 1)).float()
    spread = float((gain - gain.mean(0)).square().mean().sqrt().clamp(min=1e-6))
    # In units that move each cell's own rows about equally, or the search would crawl.
    unit = (
        spread
        * used
        / (shares @ leanings.flatten(1).square()).sqrt().clamp(min=0.1).view(used.shape)
    )
    free = torch.zeros(*leanings.shape[1:], *gain.shape[1:], requires_grad=True)
    worth = (gain.movedim(0, -1) * shares).movedim(-1, 0) / gain[0].numel() / (3 - gain.ndim)

    def of_task(values: Tensor) -> Tensor:
        return values.new_zeros(n_tasks, *values.shape[1:]).index_add(0, task, values)[task]

    members = of_task(used).clamp(min=1)

    def multipliers() -> Tensor:
        return used * (unit * free - of_task(unit * free) / members)

    def scores() -> Tensor:
        shifted = gain - shift(leanings, multipliers())
        return held.lowered(shifted) if held else shifted

    def cost(smoothing: float) -> Tensor:
        solver.zero_grad()
        decisions = decisions_of(scores(), smoothing * spread)
        excess = ((meter.squared(decisions) + 1e-8).sqrt() - allowed).relu()
        loss = _PRICE * excess.square().sum() - (decisions * worth).sum()
        loss = loss + held.cost(decisions) if held else loss
        (loss := loss + _PREFER_SMALL * free.square().mean()).backward()
        return loss

    @torch.no_grad()
    def is_closed() -> bool:
        if held:
            held.settle(gain - shift(leanings, multipliers()))
        gaps = meter.squared(decisions_of(scores())).sqrt()
        return bool((gaps <= allowed + _NEAR_ENOUGH).all())

    with torch.enable_grad():
        for smoothing in (*_SMOOTHING, *_FINER):
            if smoothing in _FINER and is_closed():
                break
            solver = searcher([free, held.free] if held else [free])
            solver.step(partial(cost, smoothing))
    if held:
        held.settle(gain - shift(leanings, multipliers()))
    return multipliers().detach()
