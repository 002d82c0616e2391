"""From a strategy's scores to probabilities, by labelled rows that a twin of it never saw."""

from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from lifelong_fair.data.late_labels import NEARLY_ALL
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.strategy.rows import Rows

HELD_SHARE, MOST_HELD = 0.2, 4000


@dataclass
class Twin:
    """Learns every step less some labelled rows, and so shows what scores mean on new ones.

    A model is surer of the rows that it was trained on, so those cannot calibrate it.
    """

    trainee: Trainee
    held: dict[int, Rows] = field(default_factory=dict)

    def hold_out(self, task: int, rows: Rows) -> Rows:
        """The rest of the task's rows, which it is to learn."""
        with seeded(self.trainee.settings.seed, "calibrate", task):
            is_held = _held_out(rows.y)
        # The known labels of a partly labelled task may hold one outcome far too often.
        is_held &= task == 0 or bool(rows.has_label.float().mean() >= NEARLY_ALL)
        self.held[task] = rows[is_held]
        return rows[~is_held]

    def calibration(self) -> "Calibration":
        rows = Rows.concat(list(self.held.values()))
        scores, n_classes = self.trainee.predict(rows)[0], self.trainee.schema.n_classes
        # Only a strategy that predicts from the task is told it.
        task = rows.task * self.trainee.strategy.needs.task_at_prediction
        return Calibration.fit(scores, rows.y, task, n_classes)


def _held_out(y: Tensor) -> Tensor:
    """The same share of each class, rounded down, so that none is taken whole."""
    share = min(HELD_SHARE, MOST_HELD / max(1, int(y.isfinite().sum())))
    order, is_held = torch.randperm(len(y)), torch.zeros(len(y), dtype=torch.bool)
    for label in y[y.isfinite()].unique():
        own = order[y[order] == label]
        is_held[own[: int(share * len(own))]] = True
    return is_held


@dataclass(frozen=True)
class Calibration:
    """A logistic regression on the scores, with a level for each of the `tasks` that has labels."""

    tasks: Tensor
    shares: Tensor
    weights: np.ndarray
    levels: np.ndarray

    @classmethod
    def fit(cls, scores: Tensor, y: Tensor, task: Tensor, n_classes: int) -> "Calibration":
        tasks, sizes = task.unique(return_counts=True)
        x = _columns(scores, task, tasks, shares := sizes / len(task))
        # One made-up row of each class, or a class with no held row would be impossible.
        middle = x.mean(axis=0) if len(x) else np.zeros(x.shape[1])
        x = (scaler := StandardScaler()).fit_transform(np.vstack([x, *[middle] * n_classes]))
        labels = np.concatenate([y.long().numpy(), np.arange(n_classes)])
        logistic = LogisticRegression(C=10, max_iter=1000).fit(x, labels)
        weights = logistic.coef_ / scaler.scale_
        return cls(tasks, shares, weights, logistic.intercept_ - weights @ scaler.mean_)

    def __call__(self, scores: Tensor, task: Tensor) -> np.ndarray:
        logits = _columns(scores, task, self.tasks, self.shares) @ self.weights.T + self.levels
        # Two classes have one logit, that of the second.
        by_class = logits if len(self.levels) > 1 else np.pad(logits, ((0, 0), (1, 0)))
        return np.asarray(softmax(by_class, axis=1))


def _columns(scores: Tensor, task: Tensor, tasks: Tensor, shares: Tensor) -> np.ndarray:
    """Only the differences of classes' scores count. Any other task gets the mean level."""
    centred = scores if scores.ndim == 1 else scores - scores.mean(1, keepdim=True)
    is_in = task.unsqueeze(1) == tasks
    levels = is_in.float().where(is_in.any(1, keepdim=True), shares)
    return torch.column_stack([centred, levels]).double().numpy()
