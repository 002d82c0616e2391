"""A mean over tasks is weighted by the rows that measure the figure."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import lifelong_fair as lf
from lifelong_fair.metrics.criteria import CRITERIA
from lifelong_fair.metrics.figures import summarise
from lifelong_fair.metrics.frontier_area import Measurements
from support import ROLES, Linear, applicants

ROWS = applicants(1500)
KEPT = np.arange(1500) % ROWS["city"].map({"Zürich": 1, "Köln": 9, "São Paulo": 2}) == 0


def by_labelled_rows(result, measure, column):
    tasks = [rows for _, rows in result.predictions.dropna(subset="label").groupby("task")]
    values = [measure(rows["label"].astype(float), rows[column]) for rows in tasks]
    return pytest.approx(np.average(values, weights=[len(rows) for rows in tasks]))


def test_accuracies_go_by_labelled_rows_and_the_parity_gap_by_all():
    data = ROWS.assign(hired=ROWS["hired"].where(KEPT))
    result = lf.run(data=data, **ROLES, strategy=Linear, labelled="all", probes=False)
    for name, measure, column in (
        ("accuracy", metrics.accuracy_score, "prediction"),
        ("balanced_accuracy", metrics.balanced_accuracy_score, "prediction"),
        ("auc", metrics.roc_auc_score, "score"),
    ):
        assert result.metrics[name] == by_labelled_rows(result, measure, column)
    counted, tasks = result.predictions.groupby("task").count(), result.per_task
    for name, rows in (
        ("dp_gap", "row"),
        ("eo_gap", "label"),
        ("forgetting_balanced_accuracy", "label"),
    ):
        values = tasks[name].dropna()
        assert result.metrics[name] == pytest.approx(
            np.average(values, weights=counted[rows][values.index])
        )


def test_errors_of_a_numeric_label_do_too():
    data = ROWS.assign(height=ROWS["height"].where(KEPT))
    roles = ROLES | {"label": "height", "target": "numeric"}
    result = lf.run(data=data, **roles, strategy="constant", probes=False)
    assert result.metrics["mae"] == by_labelled_rows(result, metrics.mean_absolute_error, "score")
    assert result.metrics["rmse"] == by_labelled_rows(
        result, metrics.root_mean_squared_error, "score"
    )


@given(st.integers(0, 10**6), st.sampled_from(list(CRITERIA.values())[1:]))
def test_rows_without_a_label_move_no_figure_that_needs_one(seed, criterion):
    counts = np.random.default_rng(seed).integers(2, 60, (4, 2, 3, 2))
    labelled = counts * np.array([1, 1, 0])[:, None]
    one, other = (summarise(c, 0.05, criterion) for c in (counts, labelled))
    for name in ("accuracy", "balanced_accuracy", "eo_gap", criterion.gap, "fair_accuracy"):
        assert one[name] == pytest.approx(other[name])
    assert Measurements.of([[counts]], criterion).accuracy.item() == one["balanced_accuracy"]
