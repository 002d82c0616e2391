"""The corrections, against planted truths and fairlearn."""

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

import lifelong_fair as lf
from lifelong_fair.metrics.classes import Binary
from lifelong_fair.metrics.criteria import ODDS
from lifelong_fair.strategies.common.gaps import GapMeter, allowed_gaps
from lifelong_fair.strategies.common.memory import GapMemory
from lifelong_fair.strategies.corrections import BlindShift, ParityShift
from lifelong_fair.strategies.corrections.base import Corrected
from lifelong_fair.strategies.corrections.calibration import calibrated
from support import GRADE_ROLES, SMALL, graded, quick, slow_but

ROLES = {"label": "y", "sensitive": "group", "task": "task", "probes": False}
AIMING = ["blind_shift", "parity_shift", "group_threshold", "gap_replay"]
SEEDS = st.integers(0, 10**6)


def people(rows, seed=0, noise_columns=0):
    """Two tasks, of which the second is shifted. The group moves a feature that the label uses."""
    random = np.random.default_rng(seed)
    task, group = np.arange(rows) % 2, random.integers(2, size=rows)
    x = random.normal(size=(rows, 3 + noise_columns))
    x[:, 1] += 2 * group - 1
    x[:, 2] += task
    y = x[:, 0] + x[:, 1] + random.normal(size=rows) > 0
    return pd.DataFrame(x).add_prefix("x").assign(task=task, group=group, y=y)


def on_new_rows(name, folder, frame, options=(), **settings):
    """Each task's rates by group, on so many new rows that they are all but exact."""
    strategy = {"name": name, **dict(options)}
    lf.run(data=frame, strategy=strategy, out=folder, first_task="0", **ROLES, **settings)
    new = people(20_000, seed=1, noise_columns=frame.shape[1] - 6)
    return new.assign(accepted=lf.load(folder).predict(new)["prediction"])


def parity_gaps(new):
    return new.groupby(["task", "group"])["accepted"].mean().unstack().diff(axis=1)[1].abs()


@pytest.mark.parametrize("name", slow_but(AIMING, "parity_shift"))
def test_the_gap_on_new_rows_follows_the_budget(name, tmp_path):
    for budget in (0.05, 0.3):
        new = on_new_rows(name, tmp_path / str(budget), people(12_000), budget=budget)
        aim = budget * (0.9 if name == "blind_shift" else 0.6)
        assert np.sqrt(parity_gaps(new).pow(2).mean()) == pytest.approx(aim, abs=0.045)
        assert (new["accepted"] == new["y"]).mean() > 0.65


@pytest.mark.parametrize("name", slow_but([*AIMING, "exponentiated_gradient"], "blind_shift"))
def test_equalised_odds_are_met_on_an_unlabelled_task(name, tmp_path):
    new = on_new_rows(name, tmp_path, people(12_000), criterion="equalised_odds")
    later = new[new["task"] == 1]
    rates = MetricFrame(
        metrics={"tpr": true_positive_rate, "fpr": false_positive_rate},
        y_true=later["y"],
        y_pred=later["accepted"] > 0,
        sensitive_features=later["group"],
    )
    assert rates.difference().max() < 0.075
    # A model that aimed at parity would have closed this instead.
    assert parity_gaps(new)[1] > 0.15


@pytest.mark.slow
def test_folds_close_the_gap_where_the_models_can_learn_their_rows_by_heart(tmp_path):
    frame = people(2400, noise_columns=150)
    crossed, inside = (
        parity_gaps(on_new_rows("parity_shift", tmp_path / str(n), frame, {"folds": n})).max()
        for n in (3, 1)
    )
    assert crossed < 0.1 < 0.14 < inside


@pytest.mark.parametrize("name", slow_but(["parity_shift", "blind_shift"], "parity_shift"))
def test_every_class_is_given_at_equal_rates(name):
    unfair, fair = (
        lf.run(data=graded(6000), strategy={"name": name, "fairness_weight": w}, **GRADE_ROLES)
        for w in (0, 1)
    )
    assert fair.metrics["dp_gap_corrected"] < 0.07 < 0.2 < unfair.metrics["dp_gap_corrected"]
    assert fair.metrics["balanced_accuracy"] > 0.7


def test_blind_shift_keeps_no_label_and_says_when_its_memory_is_too_small():
    result = lf.run(SMALL, quick("blind_shift") | {"memory": 60}, labelled="all", probes=False)
    assert result.record["kept_rows"] == 60
    assert not result.strategy.unlabelled.rows.has_label.any()
    with pytest.raises(lf.ConfigError, match=r"takes 40 by now. Raise --strategy\.memory"):
        lf.run(SMALL, quick("blind_shift") | {"memory": 35}, probes=False)


def test_a_tolerance_is_the_aim_whatever_the_budget():
    def scores(options, budget):
        return lf.run(SMALL, quick("parity_shift") | options, budget=budget).predictions["score"]

    assert scores({"tolerance": 0.15}, 0.01).equals(scores({"budget_share": 0.5}, 0.3))
    assert not scores({}, 0.3).equals(scores({}, 0.01))
    assert list(ParityShift(tolerance=0.1).search_space) == ["fairness_weight"]
    with pytest.raises(lf.ConfigError, match="a tolerance or a budget_share"):
        ParityShift(tolerance=0.1, budget_share=1)


def test_blind_shift_deploys_a_ranked_setting_and_opens_a_model_of_its_former_default(tmp_path):
    assert BlindShift(tolerance=0.1).tolerance == 0.1
    short = {"batches": 2, "cell_batches": 2}
    default, ranked = (
        lf.run(SMALL, BlindShift(**short | more), probes=False).predictions
        for more in ({}, {"budget_share": BlindShift.search_space["budget_share"][1]})
    )
    assert default.equals(ranked)
    lf.run(SMALL, BlindShift(budget_share=0.6, **short), probes=False, out=tmp_path)
    assert lf.load(tmp_path, strategy=BlindShift(**short)).strategy.aim == pytest.approx(0.03)


def test_a_tolerance_that_is_assigned_later_is_recorded():
    strategy = ParityShift(batches=2)
    assert lf.run(SMALL, strategy, probes=False).config["strategy"]["tolerance"] is None
    strategy.tolerance = 0.2
    assert lf.run(SMALL, strategy, probes=False).config["strategy"]["tolerance"] == 0.2


def test_a_correction_of_ones_own_needs_two_methods():
    class Median(Corrected):
        needs = lf.Needs(task_at_prediction=True, objective=True)

        def fit_correction(self, rows, gain, fit):
            return {"cut": float(gain.median()) + 0 * self.aim}

        def correction(self, rule, x):
            return torch.full((len(x),), rule["cut"])

    rates = lf.run("synthetic", Median(batches=30), probes=False).per_task["positive_rate"]
    assert rates.tolist() == pytest.approx([0.5] * 5, abs=0.1)


@given(st.floats(0.1, 0.5), st.floats(0.001, 0.04), st.floats(0.01, 0.08))
def test_the_allowed_gap_meets_the_aim_or_comes_nearest(gap, noise, aim):
    left = float(allowed_gaps(torch.tensor(gap**2).double(), torch.tensor(noise**2).double(), aim))
    shares = np.append(np.linspace(0, 1, 2001), left / gap)
    on_new = shares**2 * gap**2 + (1 - 2 * shares) * noise**2
    assert on_new[-1] == pytest.approx(max(aim**2, on_new.min()), rel=1e-3)


@given(SEEDS)
def test_the_meter_agrees_with_fairlearn(seed):
    random = torch.Generator().manual_seed(seed)
    at = torch.arange(480)
    y, group, task = at % 2, at // 2 % 3, (at >= 180).long()
    accepted = (torch.rand(480, generator=random) < 0.3 + 0.2 * group).float()
    rows, sizes = lf.Rows(accepted[:, None], y.float(), group, task), torch.tensor([[60], [100]])
    sets = torch.stack(Binary(ODDS).criterion.masks(rows.y), dim=1).float()
    squared = GapMeter(rows, sets, *[sizes.expand(2, 3).float()] * 2).squared(accepted)
    rates = MetricFrame(
        metrics={"fpr": false_positive_rate, "tpr": true_positive_rate},
        y_true=y,
        y_pred=accepted.long(),
        sensitive_features={"task": task.numpy(), "group": group.numpy()},
    ).by_group.to_numpy()
    by_task = rates.reshape(2, 3, 2)
    expected = np.average((by_task[:, [0, 0, 1]] - by_task[:, [1, 2, 2]]) ** 2, 0, [180, 300])
    assert squared.squeeze(2).numpy() == pytest.approx(expected, abs=1e-6)


@given(SEEDS)
def test_of_recalls_the_meter_gives_the_mean_gap_over_the_classes_that_it_has(seed):
    random = torch.Generator().manual_seed(seed)
    y, group = torch.arange(300) % 3, torch.arange(300) % 2
    guesses = torch.randint(4, (300,), generator=random)
    decided = y.where(torch.rand(300, generator=random) < 0.3 + 0.4 * group, guesses)
    rows, sizes = lf.Rows(y[:, None], y.float(), group, 0 * y), torch.full((1, 2), 150.0)
    meter = GapMeter(rows, torch.eye(4)[y], sizes, sizes, recalls=True)
    a, b = (
        recall_score(y[group == one], decided[group == one], labels=[0, 1, 2], average=None)
        for one in (0, 1)
    )
    found = meter.judged(meter.squared(torch.eye(4)[decided])).sqrt()
    assert float(found) == pytest.approx(abs(a - b).mean(), abs=1e-6)


@given(SEEDS, st.integers(30, 400))
def test_the_memory_is_full_and_keeps_each_cells_rate(seed, limit):
    torch.manual_seed(seed)
    memory, rates = GapMemory(1, 2, limit), []
    for task, size in enumerate((900, 100, 400)):
        x, group = torch.randn(size, 1), torch.arange(size) % 2
        memory.add(lf.Rows(x, x[:, 0], group, torch.full_like(group, task)), lambda x: x[:, 0])
        rates += [(x[group == one] > 0).float().mean() for one in (0, 1)]
    assert len(memory.rows) == limit
    assert memory.sizes.tolist() == [[450] * 2, [50] * 2, [200] * 2]
    for cell, rate in enumerate(rates):
        kept = memory.rows.x[memory.cells(memory.rows) == cell]
        # A row's worth for each of the three times that it may have been thinned.
        assert abs((kept > 0).float().mean() - rate) <= 3 / len(kept)
        assert len(kept) >= 5


def test_calibration_is_logistic_regression_on_the_score():
    random = np.random.default_rng(0)
    scores = random.normal(size=20_000)
    y = random.random(len(scores)) < norm.cdf(2 * scores - 1)
    oracle = LogisticRegression(C=1e6).fit(scores[:, None], y)
    found = calibrated(torch.tensor(scores).float(), torch.tensor(y).float(), y.mean())
    assert found == pytest.approx((oracle.coef_[0, 0], oracle.intercept_[0]), abs=0.02)
