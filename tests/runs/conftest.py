import numpy as np
import pytest
from fairlearn.metrics import (
    demographic_parity_difference,
    demographic_parity_ratio,
    equalized_odds_difference,
)
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score


def _task_figures(rows):
    outcomes, groups = (rows["label"].astype(int), rows["prediction"]), rows["group"]
    return {
        "accuracy": accuracy_score(*outcomes),
        "balanced_accuracy": balanced_accuracy_score(*outcomes),
        "auc": roc_auc_score(outcomes[0], rows["score"]),
        "dp_gap": demographic_parity_difference(*outcomes, sensitive_features=groups),
        "dp_ratio": demographic_parity_ratio(*outcomes, sensitive_features=groups),
        "eo_gap": equalized_odds_difference(*outcomes, sensitive_features=groups),
    }


@pytest.fixture(scope="session")
def recount():
    """A run's figures from its predictions alone, by other libraries: per task, and their means."""

    def figures(predictions):
        tasks = dict(list(predictions.groupby("task")))
        per_task = {task: _task_figures(rows) for task, rows in tasks.items()}
        sizes = [len(rows) for rows in tasks.values()]
        means = {
            name: np.average([task[name] for task in per_task.values()], weights=sizes)
            for name in next(iter(per_task.values()))
        }
        return per_task, means

    return figures
