"""Closes gaps without seeing the group.

A row's *leanings* say what accepting it adds to the rate of each cell (one group of one task) in
each set of rows. The correction is their sum, each times a multiplier.

The corrections find theirs by `cheapest_multipliers`. `fair_mtl_deep` alone is defined by another
rule, `proportional_multipliers`, which shrinks each group's distance from the mean.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.special import expit
from torch import Tensor

from ..common.decisions import decisions_of
from ..common.gaps import GapMeter, allowed_gaps, remaining_share
from .quota import HeldRate

# Decisions are smoothed over these shares of the gains' spread, so that rates have a gradient.
_SMOOTHING = (0.3, 0.1, 0.03)
# Where many rows are all but certain they crowd at the threshold, and it takes these too.
_FINER = (0.01, 0.003, 0.001, 0.0003)
_NEAR_ENOUGH = 0.005
# At this price, a gap settles about 0.001 over what is allowed.
_PRICE = 500.0
_PREFER_SMALL = 1e-4
_ITERATIONS = 25
# The proportional rule smooths over this much gain, and damps its multipliers.
_SMOOTHING_GAINS, _DAMPING = (0.3, 0.05), 3e-3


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
    """Those that cost least accuracy, and leave only the gaps that are allowed.

    They are by cell, set and any class; None if the gaps need no closing.
    `shares` are the rows' weights, and `cells` is the task and the group of each cell. A task's
    multipliers add up to 0, so that they part its groups and do not move its threshold. A rate that
    is `held` gets its cut in the same search.
    """
    uncorrected = decisions_of(held.lowered(gain) if held else gain)
    squared, variance = meter.squared(uncorrected), meter.variance(uncorrected)
    allowed = allowed_gaps(squared, variance, meter.aims(squared, variance, aim), weight)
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
    if meter.recalls:
        used = used * torch.eye(gain.shape[1])

    def multipliers() -> Tensor:
        return used * (unit * free - of_task(unit * free) / members)

    def scores() -> Tensor:
        shifted = gain - shift(leanings, multipliers())
        return held.lowered(shifted) if held else shifted

    def cost(smoothing: float) -> Tensor:
        decisions = decisions_of(scores(), smoothing * spread)
        excess = ((meter.squared(decisions) + 1e-8).sqrt() - allowed).relu()
        loss = _PRICE * excess.square().sum() - (decisions * worth).sum()
        loss = loss + held.cost(decisions) if held else loss
        return loss + _PREFER_SMALL * free.square().mean()

    @torch.no_grad()
    def is_closed() -> bool:
        if held:
            held.settle(gain - shift(leanings, multipliers()))
        gaps = meter.squared(decisions_of(scores())).sqrt()
        return bool((gaps <= allowed + _NEAR_ENOUGH).all())

    searched = [free, held.free] if held else [free]
    for smoothing in (*_SMOOTHING, *_FINER):
        if smoothing in _FINER and is_closed():
            break
        _minimise(partial(cost, smoothing), searched, _ITERATIONS, tolerance=1e-6)
    if held:
        held.settle(gain - shift(leanings, multipliers()))
    return multipliers().detach()


def proportional_multipliers(
    gain: Tensor, leanings: Tensor, members: Tensor, tolerance: float, weight: float
) -> Tensor:
    """The smallest m, by group and any class, for which gain - leanings @ m closes a task's gap.

    `members` is (groups, rows), of 0 and 1.
    """
    sizes = members.sum(1)
    averaging = members / sizes.unsqueeze(1)
    rates = averaging @ decisions_of(gain)
    by_class = rates.view(len(members), -1).T
    remaining = [remaining_share(own, sizes, tolerance, weight) for own in by_class]
    if min(remaining) == 1:
        return torch.zeros_like(rates)
    wanted = torch.tensor(remaining) * (rates - rates.mean(0))
    solve = _for_one_score if gain.ndim == 1 else _for_classes
    return solve(gain, leanings, averaging, wanted)


def _for_one_score(*given: Tensor) -> Tensor:
    gain, leanings, averaging, wanted = (one.double().numpy() for one in given)
    contrasts = averaging - averaging.mean(0)

    def misses(multipliers: np.ndarray, smoothing: float) -> np.ndarray:
        accepted = expit((gain - leanings @ multipliers) / smoothing)
        return np.concatenate([contrasts @ accepted - wanted, _DAMPING * multipliers])

    multipliers = np.zeros(len(wanted))
    for smoothing in _SMOOTHING_GAINS:
        multipliers = least_squares(misses, multipliers, args=(smoothing,), max_nfev=50).x
    return torch.from_numpy(multipliers).float()


def _for_classes(gain: Tensor, leanings: Tensor, averaging: Tensor, wanted: Tensor) -> Tensor:
    contrasts = averaging - averaging.mean(0)
    multipliers = torch.zeros_like(wanted, requires_grad=True)

    def miss(smoothing: float) -> Tensor:
        taken = decisions_of(gain - leanings @ multipliers, smoothing)
        # In per cent, or the optimizer would stop at once.
        misses = 100 * torch.cat([contrasts @ taken - wanted, _DAMPING * multipliers])
        return misses.square().sum()

    for smoothing in _SMOOTHING_GAINS:
        _minimise(partial(miss, smoothing), [multipliers], iterations=50, tolerance=1e-9)
    return multipliers.detach()


def mean_multipliers(prediction: Tensor, leaning: Tensor, members: Tensor, weight: float) -> Tensor:
    """The m for which prediction - leaning @ m has the share `weight` of its mean gap closed."""
    averaging = (members / members.sum(1, keepdim=True)).double()
    contrasts = averaging - averaging.mean(0)
    effect, gaps = contrasts @ leaning.double(), contrasts @ prediction.double()
    # Where the features hardly tell the groups apart, an exact solution would be all noise.
    damped = effect.T @ effect + _DAMPING**2 * torch.eye(len(members))
    multipliers: Tensor = torch.linalg.solve(damped, effect.T @ gaps)
    return weight * multipliers.float()


def _minimise(
    cost: Callable[[], Tensor], free: list[Tensor], iterations: int, tolerance: float
) -> None:
    solver = torch.optim.LBFGS(
        free, max_iter=iterations, tolerance_change=tolerance, line_search_fn="strong_wolfe"
    )

    def with_gradient() -> Tensor:
        solver.zero_grad()
        (loss := cost()).backward()
        return loss

    solver.step(with_gradient)
