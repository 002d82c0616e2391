"""From a scorer's own scale to log-odds, and from those to what a decision gains."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, logit
from torch import Tensor

from ..common.decisions import by_class

ABSENT_CLASS = 1e-9
TILT = 0.03
_LINEAR_UP_TO, _NEVER = 10.0, -3.0
_IMPLAUSIBLE_RATE = 1e-4
Level = float | Tensor
"""A number for a binary label, and otherwise one for each class."""


def as_level(by_classes: Tensor) -> Level:
    return float(by_classes[1]) if len(by_classes) == 2 else by_classes


def class_rates(y: Tensor, n_classes: int) -> Level:
    return as_level((y.long().bincount(minlength=n_classes) / len(y)).clamp(min=ABSENT_CLASS))


def log_prior(rate: Level) -> Level:
    return rate.log() if isinstance(rate, Tensor) else float(logit(rate))


def expected_gain(probability: Tensor, positive_rate: Tensor | float) -> Tensor:
    """What accepting a row is expected to add to its task's TPR - FPR."""
    return (probability - positive_rate) / (positive_rate * (1 - positive_rate))


def gains(logits: Tensor, rate: Level, tilt: float) -> Tensor:
    """What a decision is expected to add to the sum of its task's recalls.

    For a binary label that is accepting a row rather than refusing it. Rows that are all but
    certain have the same gain, and no correction could part them. So `tilt` times their log-odds
    is added, which alone changes no decision.
    """
    lead = (logits if logits.ndim == 1 else logits.log_softmax(1)) - log_prior(rate)
    tilted = tilt * _LINEAR_UP_TO * (lead / _LINEAR_UP_TO).asinh()
    if logits.ndim == 1:
        return expected_gain(logits.sigmoid(), rate) + tilted
    rates = torch.as_tensor(rate)
    gain = logits.softmax(1) / rates.clamp(min=_IMPLAUSIBLE_RATE) + tilted
    return gain.where(rates > ABSENT_CLASS, _NEVER)


def offset_if_extrapolating(logits: Tensor, rate: Level) -> Level:
    """0, unless one class has all the probability. Then the level is the labelled task's again."""
    if by_class(logits).softmax(1).mean(0).max() < 1 - _IMPLAUSIBLE_RATE:
        return 0.0
    offset = log_prior(rate) - logits.median(0).values
    return offset if offset.ndim else float(offset)


def calibrated(scores: Tensor, y: Tensor, rate: Level) -> tuple[float, Level]:
    """Platt's slope and intercept. With few rows they stay near those of a class-balanced logit."""
    raw = by_class(scores).double().numpy()
    labels, start = y.long().numpy(), by_class(torch.as_tensor(log_prior(rate))[None])[0].numpy()
    truth = np.eye(raw.shape[1])[labels]

    def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(change[0]) * raw
        log_p = log_softmax(scaled + start + change[1:], axis=1)
        misses = np.exp(log_p) - truth
        slopes = np.append((misses * scaled).sum(), misses.sum(0))
        return change @ change - (log_p * truth).sum(), 2 * change + slopes

    bounds = [(-12, 12)] * (1 + len(start))
    change = minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    intercept = torch.from_numpy(start + change[1:]).float()
    level = float(intercept[1] - intercept[0]) if scores.ndim == 1 else intercept
    return float(np.exp(change[0])), level
