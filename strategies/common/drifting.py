"""A logistic regression that follows a drift, finds its own rate of forgetting, and keeps no rows.

An *expert* is a Gaussian belief about the weights. Before each task it forgets its own share of
that belief, and then learns the task by Laplace's approximation. The experts are averaged by their
*evidence*: how likely each had made the outcomes of the recent tasks.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve, cholesky
from scipy.linalg.lapack import dpotri
from scipy.special import expit, log_expit
from torch import Tensor, nn
from torch.nn.functional import pad

from lifelong_fair import fit_once

Experts = tuple[tuple[float, float], ...]
"""Each one's share forgotten, and the variance of what it takes to be a task's own and to pass."""
# For the task that was just learned. The first starts afresh, and the last forgets nothing.
PRESENT: Experts = ((1, 0), (0.15, 0), (0.02, 0), (0, 0))
# For a task to come. Tasks may differ without drifting, and then a long memory is best.
AHEAD: Experts = ((1, 0), (0.15, 0), (0.02, 0.03), (0, 0.15), (0, 0))
# Before any row, the variance of the level, of a feature's weight, and of all random units' effect.
_LEVEL, _FEATURE, _UNITS = 10.0, 0.2, 2.0
# From task to task, every expert lets the level and the strength of the whole relation vary by
# these. The second is what lets a few labels turn all that it knows around.
_LEVEL_DRIFT, _STRENGTH_DRIFT = 0.1, 0.2
# The share of its evidence that an expert carries to the next task, and how sharply that counts.
_CARRIED, _SHARPNESS = 0.7, 0.2
# A search ends when a step gains less than this. On its own curvature it closes in faster.
_MOST_STEPS, _SETTLED_ON_OWN, _SETTLED_ON_SHARED = 50, 0.5, 0.05


class Expansion(nn.Module):
    """A constant, the features, and random ReLU units, through which features interact.

    Each is scaled so that its weight has a variance of 1 before any row.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, n_features: int, units: int) -> None:
        super().__init__()
        self.width = 1 + n_features + units
        self.register_buffer("weight", torch.randn(n_features, units))
        self.register_buffer("bias", 0.5 * torch.randn(units))

    def suit(self, x: Tensor) -> None:
        """Make the units bend among these rows."""
        self.weight = self.weight / x.var(0, correction=0).sum().sqrt().clamp(min=1)
        self.bias = self.bias - x.mean(0) @ self.weight

    def forward(self, x: Tensor) -> Tensor:
        units = torch.addmm(self.bias, x, self.weight).relu()
        scaled = [x * _FEATURE**0.5, units * (_UNITS / max(1, len(self.bias))) ** 0.5]
        return pad(torch.cat(scaled, dim=1), (1, 0), value=_LEVEL**0.5)


class DriftingLogistic(nn.Module):
    """Of an outcome of 0 or 1, given an `Expansion` and any further columns."""

    means: Tensor
    covariances: Tensor
    evidence: Tensor

    def __init__(self, width: int, experts: Experts = PRESENT) -> None:
        super().__init__()
        self.experts, count = experts, len(experts)
        self.register_buffer("means", torch.zeros(count, width).double())
        self.register_buffer("covariances", torch.eye(width).double().repeat(count, 1, 1))
        self.register_buffer("evidence", torch.zeros(count).double())

    @property
    def trust(self) -> Tensor:
        """In each expert."""
        return (_SHARPNESS * self.evidence).softmax(0)

    @property
    def weights(self) -> Tensor:
        return (self.trust @ self.means).float()

    def learn(self, features: Tensor, y: Tensor) -> None:
        """One task, less its rows whose `y` is NaN.

        Classes get no weights, so it stays unbiased if the features chose which rows are known.
        """
        if (known := y.isfinite()).any():
            task = features[known], y[known]
            fit_once(partial(self._update, *task), self, (*task, self.experts), batches=0)

    def _update(self, features: Tensor, y: Tensor) -> None:
        means, covariances, evidence = (one.numpy() for one in self.buffers())
        share, passing = np.array(self.experts).T[:, :, None, None]
        prior = np.eye(features.shape[1])
        doubt = (1 - share) * covariances + share * prior
        doubt[:, 1:, 1:] += _STRENGTH_DRIFT * means[:, 1:, None] * means[:, None, 1:]
        doubt[:, 0, 0] += _LEVEL_DRIFT / _LEVEL
        expected, whole = np.sqrt(1 - share[:, 0]) * means, doubt + passing * prior
        precision, spread = _inverses(whole)

        task = _Task(features.double().numpy(), y.double().numpy())
        means[:], covariances[:], fit = task.laplace(expected, precision, int(evidence.argmax()))
        evidence[:] = _CARRIED * evidence + fit - spread / 2
        for at in np.flatnonzero(passing):
            lasting = prior - passing[at] * precision[at]
            means[at] = expected[at] + lasting @ (means[at] - expected[at])
            covariances[at] = doubt[at] - lasting @ (whole[at] - covariances[at]) @ lasting


class _Task(NamedTuple):
    """Its methods take each expert's belief before the task, along the first axis."""

    x: np.ndarray
    y: np.ndarray

    def laplace(
        self, expected: np.ndarray, precision: np.ndarray, lead: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The posteriors' modes and covariances, and the log-evidence but for the priors' spread.

        The rows' curvature is most of the work, so all take it at the mode of the `lead` expert.
        """
        curvature = np.empty(0)

        def newton(weights: np.ndarray, slope: np.ndarray) -> np.ndarray:
            nonlocal curvature
            p = expit(self.x @ weights[0])
            weighted = self.x * np.sqrt(p * (1 - p))[:, None]
            curvature = weighted.T @ weighted
            return np.asarray(cho_solve(cho_factor(precision[lead] + curvature), slope.T).T)

        own = expected[[lead]], precision[[lead]]
        start, _ = self._descend(own[0], *own, newton, _SETTLED_ON_OWN)
        covariances, narrowing = _inverses(precision + curvature)
        modes, costs = self._descend(
            start.repeat(len(expected), 0),
            expected,
            precision,
            lambda _, slope: _applied(covariances, slope),
            _SETTLED_ON_SHARED,
        )
        return modes, covariances, -costs - narrowing / 2

    def _descend(
        self,
        weights: np.ndarray,
        expected: np.ndarray,
        precision: np.ndarray,
        step_for: Callable[[np.ndarray, np.ndarray], np.ndarray],
        settled: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """From `weights` to the modes, with their costs. `step_for` gets weights and slopes."""

        def cost(tried: np.ndarray, logits: np.ndarray) -> np.ndarray:
            off = tried - expected
            misfit = -log_expit((2 * self.y - 1) * logits).sum(1)
            return np.asarray((off * _applied(precision, off)).sum(1) / 2 + misfit)

        logits = weights @ self.x.T
        after = cost(weights, logits)
        for _ in range(_MOST_STEPS):
            slope = (self.y - expit(logits)) @ self.x - _applied(precision, weights - expected)
            before, step = after, step_for(weights, slope)
            moved = step @ self.x.T
            while (worse := (after := cost(weights + step, logits + moved)) > before).any():
                step[worse] /= 2
                moved[worse] /= 2
            weights, logits = weights + step, logits + moved
            if (before - after).max() < settled:
                break
        return weights, after


def _applied(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.asarray((matrices @ vectors[:, :, None])[:, :, 0])


def _inverses(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of positive definite matrices, with their log-determinants."""
    inverses, logs = np.empty_like(matrices), np.empty(len(matrices))
    for at, matrix in enumerate(matrices):
        root = cholesky(matrix.T, lower=True, check_finite=False)
        logs[at] = 2 * np.log(root.diagonal()).sum()
        half, _ = dpotri(root, lower=True, overwrite_c=True)
        np.add(half, half.T, out=inverses[at])
        np.fill_diagonal(inverses[at], half.diagonal())
    return inverses, logs
