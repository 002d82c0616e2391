"""Figures of many classes, against scikit-learn, fairlearn and their definitions."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import MetricFrame, demographic_parity_difference, demographic_parity_ratio
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

import lifelong_fair as lf
from lifelong_fair.json_values import to_json
from lifelong_fair.metrics import figures
from lifelong_fair.metrics.criteria import CRITERIA
from lifelong_fair.metrics.kinds import objective_for

SEEDS = st.integers(0, 2**32 - 1)


def drawn(seed, classes, groups=2, tasks=2, rows=600):
    """Each row's scores, label, group and task. The first group leans to class 0."""
    random = np.random.default_rng(seed)
    y, group, task = (random.integers(n, size=rows) for n in (classes, groups, tasks))
    scores = random.normal(size=(rows, classes)) + np.eye(classes)[y]
    scores[:, 0] += group == 0
    return tuple(map(torch.tensor, (scores.astype("f"), y.astype("f"), group, task)))


def measured(rows, criterion="demographic_parity"):
    names = "abcdefgh"[: rows[0].shape[1]] if rows[0].ndim > 1 else ""
    objective = objective_for("classes" if names else "binary", criterion, classes=names)
    counts = objective.tally(rows, int(rows[2].max()) + 1, int(rows[3].max()) + 1)
    return objective, counts, objective.per_task(rows, counts, ())


@settings(max_examples=5)
@given(SEEDS, st.integers(3, 4), st.integers(2, 3))
def test_each_tasks_figures_are_those_of_scikit_learn_and_fairlearn(seed, classes, groups):
    rows = drawn(seed, classes, groups, tasks=2)
    found = measured(rows)[2]
    scores, y, group = (column[rows[3] == 1].numpy() for column in rows[:3])
    predicted, among = scores.argmax(1), {"sensitive_features": group}
    each = [(y == k, predicted == k) for k in range(classes)]
    probabilities = torch.tensor(scores).double().softmax(1)
    confusion = {
        f"{true} as {taken}": lambda y, p, true=true, taken=taken: np.mean(p[y == true] == taken)
        for true, taken in np.ndindex(classes, classes)
    }
    rates = MetricFrame(metrics=confusion, y_true=y, y_pred=predicted, **among)
    expected = {
        "accuracy": accuracy_score(y, predicted),
        "balanced_accuracy": balanced_accuracy_score(y, predicted),
        "auc": roc_auc_score(y, probabilities, multi_class="ovr"),
        "dp_gap": max(demographic_parity_difference(*one, **among) for one in each),
        "dp_ratio": min(demographic_parity_ratio(*one, **among) for one in each),
        "eo_gap": rates.difference().max(),
    }
    assert {name: found[name][1] for name in expected} == pytest.approx(expected)


@given(SEEDS, st.integers(3, 6), st.integers(2, 3))
def test_the_corrected_gap_is_the_largest_over_classes_of_the_mean_over_tasks(
    seed, classes, groups
):
    rows = drawn(seed, classes, groups, tasks=3, rows=30_000)
    objective, counts, _ = measured(rows)
    frame = pd.get_dummies(rows[0].argmax(1).numpy()).astype(float)
    cells = frame.groupby([rows[3].numpy(), rows[2].numpy()])
    p, noise, weights = cells.mean(), cells.sem() ** 2, rows[3].bincount().numpy()
    squares = [
        np.average(
            (p.xs(a, level=1) - p.xs(b, level=1)) ** 2
            - noise.xs(a, level=1)
            - noise.xs(b, level=1),
            axis=0,
            weights=weights,
        )
        for a, b in combinations(range(groups), 2)
    ]
    found, gap = objective.summarise(counts), np.max(squares) ** 0.5
    assert found["dp_gap_corrected"] == pytest.approx(gap)
    lead = (found["balanced_accuracy"] - 1 / classes) * min(1, 0.05 / gap)
    assert found["fair_accuracy"] == pytest.approx(1 / classes + lead)
    assert objective.squared_gaps(counts) == pytest.approx(np.max(squares, axis=1))


@given(SEEDS, st.sampled_from(list(CRITERIA)), st.integers(2, 3))
def test_two_classes_give_a_binary_labels_figures(seed, criterion, groups):
    scores, y, group, task = drawn(seed, 2, groups, tasks=3, rows=200)
    y[(task == 2) & (y == 0)] = torch.nan
    margin = scores[:, 1] - scores[:, 0]
    header = {"tasks": list("xyz"), "groups": list("pqr"[:groups])}
    found = []
    for given_scores in (margin, torch.column_stack([0 * margin, margin])):
        objective, counts, per_task = measured((given_scores, y, group, task), criterion)
        facts = objective.facts({"test": counts, "validation": counts}, header)
        parts = per_task, objective.summarise(counts), objective.by_group(counts), facts
        found.append(to_json([counts, *parts, objective.pooled([counts])([0])]))
    assert found[0] == found[1]


@given(SEEDS)
def test_where_tasks_lack_classes_chance_is_what_the_best_constant_gets(seed):
    scores, y, group, task = drawn(seed, 5, tasks=3)
    kept = (task == 0) | ((task == 1) & (y >= 2)) | ((task == 2) & (y <= 1))
    rows = scores, y, group, task = [column[kept] for column in (scores, y, group, task)]

    def recounted(predicted):
        with warnings.catch_warnings(action="ignore"):
            recalls = [
                balanced_accuracy_score(y[task == t], predicted[task == t]) for t in range(3)
            ]
        return np.average(recalls, weights=task.bincount())

    objective, counts, per_task = measured(rows, "equalised_odds")
    found = objective.summarise(counts)
    assert found["balanced_accuracy"] == pytest.approx(recounted(scores.argmax(1)))
    assert found["chance"] == pytest.approx(max(recounted(0 * y + k) for k in range(5)))
    assert np.isfinite([*per_task["eo_gap"], *per_task["auc"], found["eo_gap_corrected"]]).all()


def test_the_ranking_of_sure_rows_survives_and_the_metric_takes_many_classes():
    logits = torch.tensor([[0.0, 0, 200], [0, 0, 300], [1, 2, 3]])
    assert lf.log_odds(logits)[:2, 2].tolist() == pytest.approx([200 - np.log(2), 300 - np.log(2)])
    assert torch.allclose(lf.log_odds(logits)[2], logits[2].softmax(0).logit())
    metric = lf.FairnessMetrics(n_groups=2, n_classes=3)
    metric.update(*torch.tensor([[0, 2, 1, 1], [0, 2, 1, -1], [0, 0, 1, 1]]))
    assert (metric.compute()["dp_gap"], metric.compute()["accuracy"]) == (1, 1)
    assert not figures.near_constant(metric.counts.numpy() * 10).any()
    with pytest.raises(ValueError, match="0 to 2"):
        metric.update(*torch.tensor([[0], [3], [0]]))


@given(SEEDS)
def test_a_rare_class_does_not_set_the_equalised_odds_of_a_fair_model(seed):
    random, rows = np.random.default_rng(seed), 20_000
    y, group = np.where(np.arange(rows) < 20, 3, np.arange(rows) % 3), random.integers(2, size=rows)
    for unfair_to, expected in ((-1, 0), (1, 0.45)):
        is_right = (random.random(rows) < 0.6) & ((y != unfair_to) | (group == 0))
        scores = torch.eye(4)[np.where(is_right, y, random.integers(4, size=rows))]
        columns = torch.tensor(y).float(), torch.tensor(group), torch.zeros(rows, dtype=torch.long)
        objective, counts, _ = measured((scores, *columns), "equalised_odds")
        assert objective.summarise(counts)["eo_gap_corrected"] == pytest.approx(expected, abs=0.05)
