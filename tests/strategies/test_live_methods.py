"""parity_tracker, its bound, and the refits that it is compared with, on planted drifts."""

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import (
    demographic_parity_difference,
    equal_opportunity_difference,
    equalized_odds_difference,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import lifelong_fair as lf
from lifelong_fair.strategies.common.drifting import AHEAD, DriftingLogistic
from support import months, require_data, slow

LIVE = {"label_delay": 1, "scored": "live", "probes": False}
ROLES = {"label": "y", "sensitive": "sex", "task": "month", "first_task": "0", "favourable": 1}
TRACKER = {"name": "parity_tracker", "units": 8}
UNCORRECTED = {"budget_share": 20}


def live(rows, strategy, **options):
    return lf.run(data=rows, strategy=strategy, **ROLES, **LIVE | options)


def by_month(result, measure=balanced_accuracy_score):
    tasks = result.predictions.groupby(result.predictions["task"].astype(int))
    return tasks.apply(lambda own: measure(own["label"].astype(int), own["prediction"]))


def drawn(weights, rows=300):
    x = torch.column_stack([torch.ones(rows), torch.randn(rows, len(weights))])
    return x, (x[:, 1:] @ weights).sigmoid().bernoulli()


def test_its_first_task_is_a_logistic_regression_on_the_known_labels():
    torch.manual_seed(0)
    (x, y), model = drawn(torch.tensor([2.0, -1, 0])), DriftingLogistic(4)
    known = x[:, 1] > -0.5
    model.learn(x, y.where(known, torch.nan))
    reference = LogisticRegression(fit_intercept=False, tol=1e-8).fit(x[known], y[known])
    assert model.weights.tolist() == pytest.approx(reference.coef_[0], abs=0.01)


def test_an_expert_reaches_its_own_optimum_on_the_curvature_of_one_that_is_wrong():
    torch.manual_seed(0)
    model, weights = DriftingLogistic(4), torch.tensor([2.0, -1, 0])
    for _ in range(6):
        model.learn(*drawn(weights, rows=2000))
    assert model.trust.argmax() > 0
    model.learn(*(task := drawn(weights.roll(1), rows=2000)))
    reference = LogisticRegression(fit_intercept=False, tol=1e-8).fit(*task)
    assert model.means[0].tolist() == pytest.approx(reference.coef_[0], abs=0.04)
    assert model.trust.argmax() == 0


def test_it_forgets_as_fast_as_the_stream_changes():
    torch.manual_seed(0)
    still, moving, weights = DriftingLogistic(11), DriftingLogistic(11), torch.randn(10)
    for _ in range(6):
        still.learn(*drawn(weights))
        moving.learn(*drawn(torch.randn(10)))
    assert still.trust[2:].sum() > 0.7
    assert moving.trust[0] > 0.9


def test_where_tasks_differ_without_drifting_it_learns_what_they_share():
    torch.manual_seed(0)
    shared, models = 0.7 * torch.randn(20), (DriftingLogistic(21, AHEAD), DriftingLogistic(21))
    for _ in range(10):
        task = drawn(shared + 0.4 * torch.randn(20), rows=600)
        for model in models:
            model.learn(*task)
    ahead, present = (1 - torch.cosine_similarity(model.weights[1:], shared, 0) for model in models)
    assert ahead < present / 2


@pytest.mark.parametrize("labels_of", ["all", "approved"])
def test_it_recovers_as_soon_as_a_reversals_labels_come_and_its_state_does_not_grow(labels_of):
    result = live(months(6, rows=400), TRACKER | UNCORRECTED, labels_of=labels_of)
    accuracy = by_month(result)
    assert accuracy[3] < 0.25
    assert accuracy.drop(3).min() > 0.78
    steps = result.record["steps"]
    assert {step["kept_rows"] for step in steps} == {0}
    assert steps[-1]["state_bytes"] == pytest.approx(steps[1]["state_bytes"], abs=100)


def test_labels_of_the_approved_alone_leave_its_threshold_at_the_true_rate():
    rows = months(3, rows=3000).assign(month=lambda frame: frame.index // 1500)
    result = live(rows, TRACKER | UNCORRECTED, labels_of="approved")
    assert result.record["steps"][-1]["report"]["threshold"] == pytest.approx(0.5, abs=0.04)
    assert by_month(result, lambda _, decided: decided.mean())[5] == pytest.approx(0.5, abs=0.07)


def test_the_bound_is_right_in_the_month_of_the_reversal():
    bound = {"name": "tracker_bound", "units": 8} | UNCORRECTED
    assert by_month(live(months(5, rows=300), bound)).min() > 0.78


def favouring_each_in_turn(rows=5000):
    """Three groups, which `x0` to `x2` give away. Each month, another one has the high `skill`."""
    random, month = np.random.default_rng(0), np.arange(3 * rows) // rows
    group = random.integers(3, size=len(month))
    x = random.normal(size=(len(month), 3)) + 4 * np.eye(3)[group]
    skill = random.normal(size=len(month)) + 1.5 * (group == month) - 0.5
    frame = pd.DataFrame(x).add_prefix("x").assign(skill=skill, month=month)
    return frame.assign(
        sex=np.array(list("abc"))[group], y=1 * (skill > random.logistic(0, 0.6, 3 * rows))
    )


@pytest.mark.parametrize(
    ("criterion", "gap"),
    [
        ("demographic_parity", demographic_parity_difference),
        ("equal_opportunity", equal_opportunity_difference),
        slow("equalised_odds", equalized_odds_difference),
    ],
)
def test_it_closes_each_new_tasks_gap_before_its_labels_come(criterion, gap):
    def gaps(strategy):
        found = live(favouring_each_in_turn(), strategy, criterion=criterion).predictions
        return [
            gap(own["label"].astype(int), own["prediction"], sensitive_features=own["group"])
            for _, own in found.groupby("task")
        ]

    # The largest of three pairs, on 500 rows of each group.
    assert max(gaps(TRACKER)) < 0.13 < 0.3 < min(gaps(TRACKER | UNCORRECTED))


@pytest.mark.parametrize("favourable", [0, slow(1)])
def test_told_the_task_it_holds_an_approval_rate_in_each(favourable):
    options = {"data": favouring_each_in_turn(), **ROLES, "favourable": favourable, **LIVE}
    with pytest.raises(lf.NeedsError, match="by_task"):
        lf.run(strategy=TRACKER, approval_rate=0.2, **options)
    found = lf.run(strategy=TRACKER | {"by_task": True}, approval_rate=0.2, **options).predictions
    approved = (found["prediction"] == favourable).groupby([found["task"], found["group"]]).mean()
    assert approved.groupby("task").mean().tolist() == pytest.approx([0.2] * 2, abs=0.03)
    assert approved.tolist() == pytest.approx([0.2] * 6, abs=0.07)


def by_hand(stream, window):
    """Predict each task, then learn it. Gives the mean balanced accuracy, by test rows."""
    past, scores, sizes = [], [], []
    for task in stream.arrival:
        train, test = stream.train_rows(task), stream.held_out_rows("test", task)
        if past:
            kept = lf.Rows.concat(past[-window:])
            model = LogisticRegression(C=0.1, max_iter=1000).fit(kept.x, kept.y)
            rate = model.predict_proba(train.x)[:, 1].mean()
            scores.append(balanced_accuracy_score(test.y, model.predict_proba(test.x)[:, 1] > rate))
            sizes.append(len(test))
        past.append(train)
    return np.average(scores, weights=sizes)


@pytest.mark.parametrize(("name", "window"), [slow("refit_linear", 99), ("window_linear", 2)])
@pytest.mark.parametrize("benchmark", [None, slow("nls_wages")])
def test_an_uncorrected_refit_is_a_loop_written_by_hand(name, window, benchmark):
    if benchmark:
        require_data(benchmark)
    source = {"benchmark": benchmark} if benchmark else {"data": months(7, rows=200), **ROLES}
    strategy = {"name": name, "units": 0} | UNCORRECTED | ({"window": 2} if window == 2 else {})
    result = lf.run(**source, strategy=strategy, **LIVE)
    expected = by_hand(lf.load_stream(**source, labelled="all"), window)
    assert result.metrics["balanced_accuracy"] == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("name", [slow("parity_tracker"), "window_linear"])
def test_a_grids_settings_share_its_fits_and_predict_as_they_would_alone(
    name, in_process, tmp_path, monkeypatch
):
    fits = []
    monkeypatch.setattr("lifelong_fair.boards.grid.local._last_stream", [])
    for cls, method in ((DriftingLogistic, "_update"), (LogisticRegression, "fit")):
        real = getattr(cls, method)
        monkeypatch.setattr(cls, method, lambda *given, real=real: fits.append(1) or real(*given))
    stream = {"name": "synthetic", "tasks": 3, "rows": 200}
    strategies = [{"name": name, "units": 8}]
    lf.run_grid(
        benchmarks=[stream], strategies=strategies, seeds=1, settings=2, out=tmp_path, **LIVE
    )
    # The groups of three tasks, and the labels of two.
    assert len(fits) == 5
    shared = lf.load_result(in_process[-1].folder)
    alone = lf.run(config=shared.config)
    assert shared.predictions["score"].tolist() == alone.predictions["score"].tolist()
    assert shared.record["trained_on"] == alone.record["trained_on"]
