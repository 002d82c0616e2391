import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from sklearn.linear_model import Ridge

import lifelong_fair as lf
from lifelong_fair.strategies.gap_replay import squared_gaps
from support import SMALL, quick, slow, slow_but

OWN = ["fair_projection", "gap_replay", "parity_shift", "group_threshold"]
BLIND = ["blind_shift", "alfr", "exponentiated_gradient"]


def opposed_tasks(groups, rows=6000):
    """In each task another feature is the group's proxy; x0 is fair everywhere."""
    random = np.random.default_rng(0)
    task, group = np.repeat([0, 1, 2], rows), random.integers(groups, size=3 * rows)
    x = random.normal(size=(3 * rows, 4))
    x[np.arange(3 * rows), task + 1] += np.linspace(-1, 1, groups)[group] * np.where(task, -1, 1)
    frame = pd.DataFrame(x).add_prefix("x").assign(task=task, group=group)
    return {
        "data": frame.assign(y=x @ [2, 1, 1, 1] > 0),
        "label": "y",
        "sensitive": "group",
        "task": "task",
    }


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("name", slow_but(OWN, "fair_projection", "gap_replay"))
def test_each_task_becomes_fair_when_it_arrives_and_stays_so(name, groups):
    result = lf.run(**opposed_tasks(groups), strategy=name, probes=False)
    gaps = result.matrix("dp_gap").to_numpy()
    assert gaps[np.triu_indices(3, 1)].min() > 0.15
    assert gaps[np.tril_indices(3)].max() < 0.13
    assert result.metrics["forgetting_dp_gap"] < 0.02
    assert result.metrics["balanced_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("name", "groups"), [*(slow(name, 2) for name in BLIND), ("blind_shift", 4)]
)
def test_gaps_of_opposite_sign_are_all_closed_from_x_alone(name, groups):
    metrics = lf.run(**opposed_tasks(groups), strategy=name, probes=False).metrics
    assert metrics["dp_gap_corrected"] < 0.08
    assert metrics["balanced_accuracy"] > 0.7


@pytest.mark.parametrize("name", OWN)
def test_memory_is_bounded(name):
    limits = {"memory": 40, "gap_memory": 60} if name == "gap_replay" else {}
    steps = lf.run(SMALL, quick(name) | limits, labelled="all", probes=False).record["steps"]
    assert {step["kept_rows"] for step in steps} == {sum(limits.values())}


def test_without_fairness_the_projection_is_class_balanced_ridge_regression():
    strategy = lf.run(
        SMALL, {"name": "fair_projection", "fairness_weight": 0}, probes=False
    ).strategy
    rows = lf.load_stream(SMALL).train_rows(0)
    weights = 0.5 / rows.y.long().bincount()[rows.y.long()]
    oracle = Ridge(alpha=strategy.ridge).fit(rows.x, 2 * rows.y - 1, sample_weight=weights)
    assert strategy(rows.x).numpy() == pytest.approx(oracle.predict(rows.x), abs=1e-4)


def test_the_hard_projection_equalises_every_tasks_mean_representation():
    strategy = lf.run(
        SMALL, {"name": "fair_projection", "fairness_weight": 1e10}, probes=False
    ).strategy
    for experience in lf.load_stream(SMALL).scenario.train_stream:
        z, group = strategy.represent(experience.rows.x), experience.rows.group
        assert (z[group == 0].mean(0) - z[group == 1].mean(0)).abs().max() < 1e-6


def test_the_replayed_penalty_is_the_unbiased_squared_gap():
    random = torch.Generator().manual_seed(0)
    values, group = torch.rand(60, generator=random), torch.arange(60) % 3
    task = (torch.arange(60) >= 45).long()
    group[45:] = 0
    parts = [values[:45][group[:45] == g] for g in range(3)]
    pairs = itertools.combinations(parts, 2)
    expected = 2 * np.mean(
        [(a.mean() - b.mean()) ** 2 - (a.var() + b.var()) / 15 for a, b in pairs]
    )
    gaps = squared_gaps(values, lf.Rows(values[:, None], values, group, task), 3, 4)
    assert gaps.tolist() == pytest.approx([expected, 0, 0], abs=1e-6)


def test_the_threshold_follows_a_task_whose_positive_rate_has_moved():
    random = np.random.default_rng(0)
    task = np.repeat([0, 1], 8000)
    x = random.normal(size=len(task)) + 1.5 * task
    frame = pd.DataFrame({"x": x, "task": task, "group": random.integers(2, size=len(task))})
    frame["y"] = x + random.normal(size=len(task)) > 0.5
    roles = {"data": frame, "label": "y", "sensitive": "group", "task": "task"}
    fixed, moved = (
        lf.run(**roles, strategy={"name": "parity_shift", "adaptation": a}) for a in (0, 1)
    )
    assert moved.record["steps"][1]["report"]["threshold"] == pytest.approx(
        norm.cdf(0.5**0.5), abs=0.03
    )
    assert (
        moved.per_task["balanced_accuracy"]["1"] > fixed.per_task["balanced_accuracy"]["1"] + 0.05
    )


def test_group_thresholds_find_a_common_rate_that_tied_scores_can_reach():
    random = np.random.default_rng(0)
    group = random.integers(2, size=20_000)
    x = random.random((len(group), 3)) < np.array([[0.5, 0.3, 0.5], [0.5, 0.7, 0.5]])[group]
    frame = pd.DataFrame(x).add_prefix("x").assign(group=group, task=0)
    frame["y"] = x @ [3, 1.5, 0.5] + random.normal(size=len(group)) > 1.7
    metrics = lf.run(
        data=frame, label="y", sensitive="group", task="task", strategy="group_threshold"
    ).metrics
    assert metrics["dp_gap"] < 0.04
    assert metrics["balanced_accuracy"] > 0.75


@pytest.mark.parametrize("direction", slow_but([-1, 1], 1))
def test_a_scorer_far_outside_its_range_does_not_collapse(direction):
    random = np.random.default_rng(0)
    task, x = np.repeat([0, 1], 4000), random.normal(size=(8000, 2))
    frame = pd.DataFrame(x).add_prefix("x").assign(task=task, group=random.integers(2, size=8000))
    frame["y"] = x.sum(1) + 0.5 * random.normal(size=8000) > 0
    frame["x1"] += direction * 1e6 * task
    roles = {"label": "y", "sensitive": "group", "task": "task", "vouch": "x1"}
    result = lf.run(data=frame, **roles, strategy="parity_shift")
    assert 0.2 < result.per_task["positive_rate"]["1"] < 0.8
