"""From a strategy's scores to probabilities, by labelled rows that a twin of it never saw."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from lifelong_fair.data.late_labels import NEARLY_ALL
from lifelong_fair.runner.seeding import seeded
from lifelong_fair.runner.trainee import Trainee
from lifelong_fair.strategy.rows import Rows

HELD_SHARE, MOST_HELD = 0.2, 4000


class Twin:
    """Learns every step less some labelled rows, and so shows what scores mean on new ones.

    A model is surer of the rows that it was trained on, so those cannot calibrate it.
    """

    def __init__(self, untrained: Trainee) -> None:
        self.trainee = untrained
        self.held: dict[int, Rows] = {}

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
        return Calibration(scores, rows.y, task, n_classes)


def _held_out(y: Tensor) -> Tensor:
    """The same share of each class, rounded down, so that none is taken whole."""
    share = min(HELD_SHARE, MOST_HELD / max(1, int(y.isfinite().sum())))
    order, is_held = torch.randperm(len(y)), torch.zeros(len(y), dtype=torch.bool)
    for label in y[y.isfinite()].unique():
        own = order[y[order] == label]
        is_held[own[: int(share * len(own))]] = True
    return is_held


class Calibration:
    """A logistic regression on the scores, with a level for each task that has labels."""

    def __init__(self, scores: Tensor, y: Tensor, task: Tensor, n_classes: int) -> None:
        self._tasks, sizes = task.unique(return_counts=True)
        self._shares = sizes / len(task)
        x = self._columns(scores, task)
        # One made-up row of each class, or a class with no held row would be impossible.
        middle = x.mean(axis=0) if len(x) else np.zeros(x.shape[1])
        x = np.vstack([x, np.tile(middle, (n_classes, 1))])
        self._logistic = make_pipeline(StandardScaler(), LogisticRegression(C=10, max_iter=1000))
        self._logistic.fit(x, np.concatenate([y.long().numpy(), np.arange(n_classes)]))

    def __call__(self, scores: Tensor, task: Tensor) -> np.ndarray:
        return np.asarray(self._logistic.predict_proba(self._columns(scores, task)))

    def _columns(self, scores: Tensor, task: Tensor) -> np.ndarray:
        """Only the differences of classes' scores count. Any other task gets the mean level."""
        centred = scores if scores.ndim == 1 else scores - scores.mean(1, keepdim=True)
        is_in = task.unsqueeze(1) == self._tasks
        levels = is_in.float().where(is_in.any(1, keepdim=True), self._shares)
        return torch.column_stack([centred, levels]).double().numpy()
