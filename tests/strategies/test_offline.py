"""The two upper bounds."""

import numpy as np
import pandas as pd
import pytest

import lifelong_fair as lf
from support import slow

STREAM = {"name": "synthetic", "rows": 3000, "tasks": 3}


def unequal_spreads(rows=9000):
    """The groups' means are equal in every feature, and still their positive rates differ."""
    random = np.random.default_rng(0)
    group = random.integers(2, size=rows)
    x = random.normal(size=(rows, 3)) * np.where(group, 2.0, 0.6)[:, None]
    frame = pd.DataFrame(x).add_prefix("x").assign(group=group, task=np.arange(rows) % 3)
    frame["label"] = (x[:, 0] + 0.3 * random.normal(size=rows) > 0.8).astype(int)
    return lf.OwnData(data=frame, label="label", sensitive="group", task="task")


@pytest.mark.parametrize(
    "strategy", [{"name": "fair_mtl", "fairness_weight": 30}, slow("fair_mtl_deep")]
)
def test_it_finds_the_planted_fair_predictor_without_seeing_the_group(strategy):
    """x0 alone is fair, and its balanced accuracy is 0.71."""
    result = lf.run(STREAM, strategy, probes=False)
    assert result.metrics["balanced_accuracy"] > 0.7
    assert result.metrics["dp_gap"] < 0.07
    assert not result.record["sees_group"]
    assert len(result.record["steps"]) == 1


def test_only_the_deep_one_closes_a_gap_that_equal_means_leave():
    linear, deep = (
        lf.run(unequal_spreads(), strategy, probes=False).metrics
        for strategy in ({"name": "fair_mtl", "constraint": "outputs"}, "fair_mtl_deep")
    )
    assert linear["dp_gap"] > 0.15
    assert deep["dp_gap"] < 0.07
    assert deep["fair_accuracy"] > linear["fair_accuracy"] + 0.1


@pytest.mark.slow
def test_the_first_moment_constraint_acts_on_the_representation():
    rows, distances = lf.load_stream(STREAM).all_rows("test"), []
    for weight in (0, 30):
        strategy = {"name": "fair_mtl_deep", "mean_weight": weight}
        z = lf.run(STREAM, strategy, probes=False).strategy.represent(rows.x).detach()
        apart = z[rows.group == 0].mean(0) - z[rows.group == 1].mean(0)
        distances.append(apart.square().sum() / z.var(0).sum())
    assert distances[1] < distances[0] / 5


def test_a_run_warns_when_the_hard_constraint_leaves_nothing(caplog):
    result = lf.run(STREAM | {"tasks": 8, "rows": 200}, {"name": "fair_mtl", "constraint": "hard"})
    assert "constraint='soft'" in caplog.text
    assert result.predictions.groupby("task")["score"].nunique().max() == 1
    assert result.metrics["probe_auc"] is None
