"""The mathematics of closing one task's gap without seeing the group."""

import math
from functools import partial

import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import one_hot

from lifelong_fair import Rows

from ..common.goal import MIN_GROUP_ROWS

# Decisions are smoothed over this much gain, so that rates have a gradient.
_SMOOTHING = (0.3, 0.05)
_PREFER_SMALL = 3e-3
_ITERATIONS = 25


def searcher(free: list[Tensor]) -> torch.optim.LBFGS:
    return torch.optim.LBFGS(
        free, max_iter=_ITERATIONS, tolerance_change=1e-6, line_search_fn="strong_wolfe"
    )


def correctable_groups(rows: Rows) -> list[int]:
    """The groups with enough rows in a task; none, unless there are two."""
    groups: list[int] = (rows.group.bincount() >= MIN_GROUP_ROWS).nonzero().squeeze(1).tolist()
    return groups if len(groups) > 1 else []


def expected_gain(probability: Tensor, positive_rate: Tensor | float) -> Tensor:
    """What accepting a row is expected to add to its task's TPR - FPR."""
    return (probability - positive_rate) / (positive_rate * (1 - positive_rate))


def remaining_share(rates: Tensor, sizes: Tensor, tolerance: float, weight: float) -> float:
    """The share of a task's gap to leave, given its groups' uncorrected rates and sizes."""
    gap, overall = float(rates.max() - rates.min()), float(rates @ sizes / sizes.sum())
    variance = overall * (1 - overall) * float((1 / sizes).topk(2).values.sum())
    allowed = math.sqrt(max(0, tolerance**2 - variance))
    return 1.0 if gap <= allowed else 1 - weight * (1 - allowed / gap)


def leanings(probabilities: Tensor, shares: Tensor) -> Tensor:
    """g_k / r_k for each group k, less their mean: what a row adds to that group's rate."""
    ratios = probabilities / shares
    return ratios - ratios.mean(1, keepdim=True)


def rate_multipliers(
    gain: Tensor, leaning: Tensor, members: Tensor, tolerance: float, weight: float
) -> Tensor:
    """The smallest m for which the rule gain > leaning @ m closes the gap as far as is asked.

    `members` is (groups, rows), of 0 and 1.
    """
    sizes = members.sum(1)
    averaging = members / sizes.unsqueeze(1)
    rates = averaging @ (gain > 0).float()
    remaining = remaining_share(rates, sizes, tolerance, weight)
    if remaining == 1:
        return torch.zeros(len(members))
    wanted = remaining * (rates - rates.mean())
    gains, leans, means, target = (t.double().numpy() for t in (gain, leaning, averaging, wanted))
    contrasts = means - means.mean(0)

    def misses(multipliers: np.ndarray, smoothing: float) -> np.ndarray:
        accepted = expit((gains - leans @ multipliers) / smoothing)
        return np.concatenate([contrasts @ accepted - target, _PREFER_SMALL * multipliers])

    multipliers = np.zeros(len(target))
    for smoothing in _SMOOTHING:
        multipliers = least_squares(misses, multipliers, args=(smoothing,), max_nfev=50).x
    return torch.from_numpy(multipliers).float()


def class_multipliers(
    gains: Tensor, leaning: Tensor, members: Tensor, tolerance: float, weight: float
) -> Tensor:
    """`rate_multipliers` for the rule that takes the class with most of gains - leaning @ m."""
    sizes = members.sum(1)
    averaging = members / sizes.unsqueeze(1)
    rates = averaging @ one_hot(gains.argmax(1), gains.shape[1]).float()
    remaining = [remaining_share(of_class, sizes, tolerance, weight) for of_class in rates.T]
    multipliers = torch.zeros_like(rates)
    if min(remaining) == 1:
        return multipliers
    wanted = torch.tensor(remaining) * (rates - rates.mean(0))
    contrasts = averaging - averaging.mean(0)
    multipliers.requires_grad_()

    def miss(smoothing: float) -> Tensor:
        multipliers.grad = None
        taken = ((gains - leaning @ multipliers) / smoothing).softmax(1)
        misses = torch.cat([contrasts @ taken - wanted, _PREFER_SMALL * multipliers])
        # In per cent, or the optimizer would stop at once.
        (loss := (100 * misses).square().sum()).backward()
        return loss

    for smoothing in _SMOOTHING:
        solver = torch.optim.LBFGS([multipliers], max_iter=50, line_search_fn="strong_wolfe")
        solver.step(partial(miss, smoothing))
    return multipliers.detach()


def mean_multipliers(prediction: Tensor, leaning: Tensor, members: Tensor, weight: float) -> Tensor:
    """The m for which prediction - leaning @ m has the share `weight` of its mean gap closed."""
    averaging = (members / members.sum(1, keepdim=True)).double()
    contrasts = averaging - averaging.mean(0)
    effect, gaps = contrasts @ leaning.double(), contrasts @ prediction.double()
    # Where the features hardly tell the groups apart, an exact solution would be all noise.
    damped = effect.T @ effect + _PREFER_SMALL**2 * torch.eye(len(members))
    multipliers: Tensor = torch.linalg.solve(damped, effect.T @ gaps)
    return weight * multipliers.float()
