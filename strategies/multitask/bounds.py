"""Theorem 1: how much worse than on the training tasks a new task can be expected to be."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .linear import LinearModel
from .moments import Floats, Moments, Sample

# Predicting 0 has a squared error of at most 1, and |A^T c|^2 is at most |c|^2.
LARGEST_RISK = 1.0
LARGEST_UNFAIRNESS = 4.0


@dataclass(frozen=True)
class Bounds:
    """The theorem's terms, on unit-norm inputs, labels in [-1, 1] and |A|_F = 1.

    Attributes
    ----------
    risk, unfairness
        The means over training tasks of the squared error, and of |A^T c|^2.
    risk_bound, unfairness_bound
        With probability 1 - delta, a new task's expected figures exceed those by no more.
    """

    risk: float
    risk_bound: float
    unfairness: float
    unfairness_bound: float

    @property
    def vacuous(self) -> dict[str, bool]:
        """Whether each bound says no more than is true of any model."""
        return {
            "risk": self.risk + self.risk_bound >= LARGEST_RISK,
            "unfairness": self.unfairness + self.unfairness_bound >= LARGEST_UNFAIRNESS,
        }


class Theorem:
    """A fitted representation under the theorem's assumptions.

    Its proof is uniform over all A of unit norm, so it covers one fitted before the rescaling.
    """

    def __init__(self, model: LinearModel, seen: Sample) -> None:
        self._seen = seen[~np.isnan(seen.y)]
        self._label_range = float(self._seen.y.min()), float(self._seen.y.max())
        norm = float(np.linalg.norm(model.representation)) or 1.0
        self._a = model.representation / norm
        self._rows_per_task = len(self._seen) / len(np.unique(self._seen.task))
        # The theorem's lambda that shrinks a row of average length as the model's own heads do.
        length = float((self._seen.x**2).sum(1).mean())
        self._ridge = model.penalty / (self._rows_per_task * norm**2 * length)

    def bounds(self, delta: float = 0.05) -> Bounds:
        seen, m, ridge = self._rescaled(self._seen), self._rows_per_task, self._ridge
        tasks = len(np.unique(seen.task))
        spread = _largest_eigenvalue(seen.x.T @ seen.x / len(seen))
        risk_bound = (
            4 / ridge * math.sqrt(spread / m)
            + 24 / (ridge * m) * math.sqrt(math.log(8 * m * tasks / delta) / tasks)
            + 14 / ridge * math.sqrt(math.log(m * tasks) * spread / tasks)
            + math.sqrt(2 * math.log(4 / delta) / tasks)
        )
        moments, unfairness_bound = Moments.of(seen), math.nan
        # A task with one group has no c, and is no evidence about fairness.
        if mixed := sum(len(c) > 0 for c in moments.differences):
            log_term = math.log(8 * min(seen.x.shape[1], mixed) ** 2 / delta) / mixed
            largest = _largest_eigenvalue(moments.unfairness)
            unfairness_bound = 96 * log_term + 6 * math.sqrt(largest * log_term)
        risk, unfairness = self.measure(self._seen, self._seen)
        return Bounds(risk, risk_bound, unfairness, unfairness_bound)

    def measure(self, fit: Sample, held_out: Sample) -> tuple[float, float]:
        """The mean over tasks of the error on `held_out` after ridge on `fit`, and of |A^T c|^2."""
        fit, held_out = self._rescaled(fit), self._rescaled(held_out)
        moments = Moments.of(fit, int(held_out.task.max()) + 1, intercept=False)
        model = LinearModel.on(self._a, moments, self._ridge * self._rows_per_task)
        errors = (model.predict(held_out.x, held_out.task) - held_out.y) ** 2
        risks = [errors[index].mean() for index in held_out.members() if len(index)]
        gaps = [((c @ self._a) ** 2).sum() for c in moments.differences if len(c)]
        return float(np.mean(risks)), float(np.mean(gaps)) if gaps else math.nan

    def _rescaled(self, sample: Sample) -> Sample:
        low, high = self._label_range
        lengths = np.linalg.norm(sample.x, axis=1, keepdims=True)
        y = (2 * sample.y - low - high) / (high - low or 1)
        return replace(sample, x=sample.x / np.where(lengths, lengths, 1), y=y.clip(-1, 1))


def _largest_eigenvalue(matrix: Floats) -> float:
    return float(np.linalg.eigvalsh(matrix)[-1])
