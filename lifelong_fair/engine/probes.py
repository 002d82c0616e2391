"""How much of the group a representation gives away."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from lifelong_fair.contract.rows import Rows
from lifelong_fair.objectives.accumulators import TaskAUC
from lifelong_fair.objectives.figures import PROBE_METRICS, mean_over_tasks, share


def probe_aucs(fit: Rows, held_out: Rows, seed: int) -> dict[str, float]:
    """Fit two fresh probes to recover ``group`` from ``x``, and score them on held-out rows.

    The AUC is taken within each task, so a probe earns nothing by recognising the task.
    """
    if len(fit.group.unique()) < 2 or not len(held_out):
        return dict.fromkeys(PROBE_METRICS, np.nan)
    scaler = StandardScaler().fit(fit.x.numpy())
    x_fit, x_held_out = scaler.transform(fit.x.numpy()), scaler.transform(held_out.x.numpy())
    probes = (
        LogisticRegression(C=0.1, max_iter=100),
        MLPClassifier((32,), alpha=0.1, max_iter=15, learning_rate_init=3e-3, random_state=seed),
    )
    aucs = []
    for probe in probes:
        with warnings.catch_warnings():
            # The budget of iterations is part of the probe's definition.
            warnings.simplefilter("ignore", ConvergenceWarning)
            probe.fit(x_fit, fit.group.numpy())
        probabilities = torch.from_numpy(probe.predict_proba(x_held_out))
        aucs.append(_within_task_auc(probabilities, probe.classes_.tolist(), held_out))
    return dict(zip(PROBE_METRICS, [float(np.fmax.reduce(aucs)), *aucs], strict=True))


def _within_task_auc(probabilities: Tensor, groups: list[int], rows: Rows) -> float:
    """Each group against the rest, averaged over groups and then over tasks."""
    sizes = rows.task.bincount().numpy()
    by_group = []
    for column, group in enumerate(groups):
        auc = TaskAUC(len(sizes), sync_on_compute=False)
        auc.update(probabilities[:, column], rows.group == group, rows.task)
        by_group.append(auc.compute().numpy().reshape(-1))
    by_task = share(np.nansum(by_group, axis=0), (~np.isnan(by_group)).sum(axis=0))
    return mean_over_tasks(by_task, sizes)
