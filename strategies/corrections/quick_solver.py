"""Closes one task's gaps in milliseconds, for a binary label, and measures them with less noise.

A *cell* is one group among one of the sets of rows that the criterion compares in. Its rate can
be measured on its own rows, which is noisy in a small task, or on all rows weighted by how likely
a model finds them to be in it, which is only as true as the model. Each counts by its precision.
"""

from itertools import combinations

import numpy as np
import torch
from scipy.optimize import leastsq
from scipy.special import expit
from torch import Tensor

from ..common.gaps import MIN_GROUP_ROWS, allowed_gaps
from .quota import Quota

# How far the model is expected to misjudge a cell's rate.
_MODEL_ERROR = 0.02
# Decisions are smoothed over these shares of the scores' spread, until the real ones meet the aim.
_SMOOTHING = (0.2, 0.03, 0.005, 0.001)
_NEAR_ENOUGH, _DAMPING, _SETTLED = 0.01, 0.01, 1e-4


def closing_shifts(
    gain: Tensor, likely: Tensor, own: Tensor, aim: float, quota: Quota | None
) -> Tensor:
    """By group and set, what to take off the `gain` of a row that is surely in that cell.

    `likely` and `own` are by row, group and set: the chance of being in the cell given x alone,
    and given the row's group and any label too. Under a `quota`, `gain` must meet its rate.
    """
    pairs = _pairs(own.sum(0).numpy() >= MIN_GROUP_ROWS)
    gains, modelled, seen = (one.double().numpy() for one in (gain, likely, own))
    modelled, seen = (one.reshape(len(gains), -1) for one in (modelled, seen))
    sizes = modelled.sum(0).clip(1)
    noise = 0.25 * ((seen - modelled) ** 2).sum(0) / sizes**2
    members = modelled + (seen - modelled) * _MODEL_ERROR**2 / (_MODEL_ERROR**2 + noise)
    members /= members.sum(0).clip(1e-9)

    accepted = gains > 0
    before = pairs @ (accepted @ members)
    variance = accepted.var() * (pairs @ (members.T @ members) * pairs).sum(1)
    allowed = allowed_gaps(torch.tensor(before**2), torch.tensor(variance), aim).numpy()
    if (abs(before) <= allowed).all() or not gains.std():
        return torch.zeros(likely.shape[1:])

    # These part a set's groups without moving its threshold, and each moves the scores as much.
    shifts = pairs.T @ pairs / sizes[:, None]
    shifts *= gains.std() / (modelled @ shifts).std(0).clip(1e-9)
    moves = modelled @ shifts
    if quota:  # One more number to meet, the rate, and one more to move, the cut.
        members = np.column_stack([members, np.full(len(gains), 1 / len(gains))])
        moves = np.column_stack([moves, np.full(len(gains), gains.std())])
        pairs = np.pad(pairs, (0, 1))
        pairs[-1, -1], allowed = 1, np.append(allowed, 0)
    centres = np.zeros(len(pairs))
    centres[-1] = accepted.mean() if quota else 0
    found = _smallest_moves(gains, moves, members, pairs, centres, allowed)
    return torch.tensor(shifts @ found[: len(shifts)]).float().view(likely.shape[1:])


def _pairs(counted: np.ndarray) -> np.ndarray:
    """A line for every two counted cells of one set, with 1 for one and -1 for the other."""
    cells = np.eye(counted.size).reshape(*counted.shape, -1).swapaxes(0, 1)
    by_set = (combinations(own[mask], 2) for own, mask in zip(cells, counted.T, strict=True))
    return np.reshape([a - b for pairs in by_set for a, b in pairs], (-1, counted.size))


def _smallest_moves(
    gains: np.ndarray,
    moves: np.ndarray,
    members: np.ndarray,
    pairs: np.ndarray,
    centres: np.ndarray,
    allowed: np.ndarray,
) -> np.ndarray:
    """How much of each move brings the `pairs` of the members' rates near enough their centres."""

    def excess(decisions: np.ndarray) -> np.ndarray:
        gaps: np.ndarray = pairs @ (decisions @ members) - centres
        return np.asarray(gaps - gaps.clip(-allowed, allowed))

    def misses(tried: np.ndarray, width: float) -> np.ndarray:
        return np.append(excess(expit((gains - moves @ tried) / width)), _DAMPING * tried)

    def slopes(tried: np.ndarray, width: float) -> np.ndarray:
        decisions = expit((gains - moves @ tried) / width)
        by_cell = (members.T * (decisions * (decisions - 1) / width)) @ moves
        is_open = (excess(decisions) != 0) | (allowed == 0)
        return np.vstack([is_open[:, None] * pairs @ by_cell, _DAMPING * np.eye(len(tried))])

    found = np.zeros(moves.shape[1])
    options = {"diag": np.ones(len(found)), "ftol": _SETTLED, "xtol": _SETTLED}
    for share in _SMOOTHING:
        width = share * (gains - moves @ found).std() + 1e-9
        # With its full output, it does not warn of a search that stops early.
        found, *_ = leastsq(misses, found, (width,), slopes, full_output=True, **options)
        if share != _SMOOTHING[0] and abs(excess(gains > moves @ found)).max() < _NEAR_ENOUGH:
            break
    return found
