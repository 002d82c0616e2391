"""A logistic regression that follows a drift, finds its own rate of forgetting, and keeps no rows.

An *expert* is a Gaussian belief about the weights. Before each task it forgets its own share of
that belief, and then learns the task by Laplace's approximation. The experts are averaged by their
*evidence*: how likely each had made the outcomes of the recent tasks.
"""

from functools import partial

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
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
_NEWTON_STEPS, _SETTLED = 50, 0.5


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
        x, outcomes = features.double().numpy(), y.double().numpy()
        means, covariances, evidence = (one.numpy() for one in self.buffers())
        weights, prior = np.zeros(x.shape[1]), np.eye(x.shape[1])
        for at, (share, passing) in enumerate(self.experts):
            doubt = (1 - share) * covariances[at] + share * prior
            doubt[1:, 1:] += _STRENGTH_DRIFT * np.outer(means[at, 1:], means[at, 1:])
            doubt[0, 0] += _LEVEL_DRIFT / _LEVEL
            expected, whole = (1 - share) ** 0.5 * means[at], doubt + passing * prior
            weights, covariances[at], likelihood = _laplace(x, outcomes, expected, whole, weights)
            means[at], evidence[at] = weights, _CARRIED * evidence[at] + likelihood
            if passing:
                lasting = np.linalg.solve(whole, doubt).T
                means[at] = expected + lasting @ (weights - expected)
                covariances[at] = doubt - lasting @ (whole - covariances[at]) @ lasting.T


def _laplace(
    x: np.ndarray, y: np.ndarray, expected: np.ndarray, doubt: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The posterior's mode and covariance, and the log-evidence. It searches from `weights`."""
    precision = np.linalg.inv(doubt)

    def cost(tried: np.ndarray) -> float:
        off = tried - expected
        return float(off @ precision @ off / 2 - log_expit((2 * y - 1) * (x @ tried)).sum())

    for _ in range(_NEWTON_STEPS):
        p, before = expit(x @ weights), cost(weights)
        weighted = x * np.sqrt(p * (1 - p))[:, None]
        hessian = precision + weighted.T @ weighted
        step = cho_solve(cho_factor(hessian), x.T @ (y - p) - precision @ (weights - expected))
        while (after := cost(weights + step)) > before:
            step /= 2
        weights = weights + step
        if before - after < _SETTLED:
            break
    narrowing = np.linalg.slogdet(hessian)[1] + np.linalg.slogdet(doubt)[1]
    return weights, np.linalg.inv(hessian), -after - narrowing / 2
