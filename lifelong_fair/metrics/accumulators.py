"""torchmetrics metrics that accumulate predictions over batches and processes.

torchmetrics' own fairness metrics renumber the groups present in each batch, so a batch that
lacks a group credits another group's rows to it. These have fixed axes instead.
"""

from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lifelong_fair.metrics.criteria import DEFAULT_BUDGET, PARITY, criterion_named
from lifelong_fair.metrics.figures import Floats, rows_by_task, summarise
from lifelong_fair.metrics.numeric import Sum, prediction_sums


class OutcomeCounts(Metric):
    """Counts of rows by task x group x label x prediction.

    The label axis has each class, and then no label. For that, `update` takes NaN or -1.
    """

    full_state_update = False
    counts: Tensor

    def __init__(self, n_groups: int, n_tasks: int = 1, n_classes: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        shape = n_tasks, n_groups, n_classes + 1, n_classes
        self.add_state("counts", torch.zeros(shape, dtype=torch.long), "sum")

    def update(
        self, prediction: Tensor, label: Tensor, group: Tensor, task: Tensor | None = None
    ) -> None:
        n_classes = self.counts.shape[-1]
        known = (label >= 0) & (label.float() < n_classes) & (label == label.long())
        if not (known | label.isnan() | (label == -1)).all():
            raise ValueError(f"label must hold 0 to {n_classes - 1}, or NaN or -1 for no label")
        axes = {
            "task": torch.zeros_like(group) if task is None else task,
            "group": group,
            "label": torch.where(known, label.float(), n_classes),
            "prediction": prediction,
        }
        cell = torch.zeros_like(group, dtype=torch.long)
        for (name, values), size in zip(axes.items(), self.counts.shape, strict=True):
            whole = values.long()
            is_wrong = (whole != values) | (whole < 0) | (whole >= size)
            if whole.shape != cell.shape or is_wrong.any():
                raise ValueError(f"{name} must hold one whole number from 0 to {size - 1} per row")
            cell = cell * size + whole
        self.counts += cell.bincount(minlength=self.counts.numel()).view_as(self.counts)

    def compute(self) -> Any:
        return self.counts


class FairnessMetrics(OutcomeCounts):
    """Accuracy, the gaps and ``fair_accuracy`` under fixed keys; NaN where undefined.

    Examples
    --------
    >>> metric = FairnessMetrics(n_groups=2)
    >>> prediction, label = torch.tensor([1, 1, 1, 0]), torch.tensor([1, 0, 1, 0])
    >>> metric.update(prediction, label, group=torch.tensor([0, 0, 1, 1]))
    >>> float(metric.compute()["dp_gap"])
    0.5
    """

    def __init__(
        self,
        n_groups: int,
        n_tasks: int = 1,
        budget: float = DEFAULT_BUDGET,
        criterion: str = PARITY.name,
        n_classes: int = 2,
        favourable: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(n_groups, n_tasks, n_classes, **kwargs)
        self.budget, self.criterion = budget, criterion_named(criterion).about(favourable)

    def compute(self) -> dict[str, Tensor]:
        figures = summarise(self.counts.cpu().numpy(), self.budget, self.criterion)
        return {name: torch.tensor(value, dtype=torch.float64) for name, value in figures.items()}


class PredictionSums(Metric):
    """For a numeric label, sums by task x group.

    The last axis holds rows, predictions and their squares, then labelled rows, absolute errors
    and squared errors. `update` takes NaN for no label.
    """

    full_state_update = False
    sums: Tensor

    def __init__(self, n_groups: int, n_tasks: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("sums", torch.zeros(n_tasks, n_groups, len(Sum), dtype=torch.float64), "sum")

    def update(
        self, prediction: Tensor, label: Tensor, group: Tensor, task: Tensor | None = None
    ) -> None:
        task = torch.zeros_like(group) if task is None else task
        columns = [part.detach().cpu() for part in (prediction.double(), label, group, task)]
        values, labels, groups, tasks = (column.numpy() for column in columns)
        sums = prediction_sums(values, labels, groups, tasks, tuple(self.sums.shape))
        self.sums += torch.from_numpy(sums).to(self.sums.device)

    def compute(self) -> Any:
        return self.sums


class TaskAUC(Metric):
    """The area under the ROC curve of each task; NaN where a task lacks a class.

    Scores are ranked as they are. torchmetrics' AUROC puts them through a sigmoid, which ties
    the large ones.
    """

    full_state_update = False
    scores: list[Tensor]
    labels: list[Tensor]
    tasks: list[Tensor]

    def __init__(self, n_tasks: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n_tasks = n_tasks
        for name in ("scores", "labels", "tasks"):
            self.add_state(name, [], "cat")

    def update(self, score: Tensor, label: Tensor, task: Tensor | None = None) -> None:
        self.scores.append(score.detach())
        self.labels.append(label.float())
        self.tasks.append(torch.zeros_like(label, dtype=torch.long) if task is None else task)

    def compute(self) -> Tensor:
        score, label, task = (
            dim_zero_cat(state).cpu().numpy() for state in (self.scores, self.labels, self.tasks)
        )
        members = rows_by_task(task, self.n_tasks)
        return torch.tensor([_auc(score[m], label[m]) for m in members], dtype=torch.float64)


def log_odds(logits: Tensor) -> Tensor:
    """Of each class against the rest. They rank rows as probabilities do, and never round to 1."""
    top, place = logits.max(-1, keepdim=True)
    is_top = torch.zeros_like(logits, dtype=torch.bool).scatter(-1, place, True)
    shares = (logits - top).exp()
    rest = top + (shares.sum(-1, keepdim=True) - shares).log()
    below_top = logits.masked_fill(is_top, -torch.inf).logsumexp(-1, keepdim=True)
    return logits - torch.where(is_top, below_top, rest)


def _auc(score: Floats, label: Floats) -> float:
    positives, negatives = score[label == 1], score[label == 0]
    if not len(positives) or not len(negatives):
        return np.nan
    ranks = rankdata(np.concatenate([positives, negatives]).astype(np.float64))
    return float((ranks[: len(positives)].mean() - (len(positives) + 1) / 2) / len(negatives))
