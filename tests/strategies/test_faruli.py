import pytest
from scipy.stats import norm

import lifelong_fair as lf
from lifelong_fair.strategies.faruli import ordering
from support import QUICK_FARULI, ROLES, SMALL, months, require_data, slow

SHIFTED = {"name": "synthetic", "rows": 2000, "tasks": 4, "shift": 4.5, "data_seed": 1}


@pytest.mark.parametrize("divergence", ["h_divergence", "q"])
def test_planted_shifts_are_learned_from_near_to_far(divergence):
    strategy = QUICK_FARULI | {"divergence": divergence, "depth": 5, "domain_batches": 40}
    result = lf.run(SHIFTED, strategy, probes=False)
    assert result.record["tasks"] != ["t0", "t1", "t2", "t3"]
    assert result.order == ["t0", "t1", "t2", "t3"]


def test_the_h_divergence_is_near_its_closed_form():
    result = lf.run(SHIFTED, QUICK_FARULI | {"domain_batches": 40}, probes=False)
    for task, estimate in result.record["steps"][1]["divergences"].items():
        bayes_error = norm.cdf(-1.5 * int(task[1]) / 2)
        assert estimate == pytest.approx(2 * (1 - 2 * bayes_error), abs=0.2)


def test_domain_networks_are_trained_once_and_then_only_a_bounded_number_refreshed(monkeypatch):
    fits, estimate = [], ordering.estimate_divergences

    def watched(retained, tasks, networks, batches, fit):
        fits.append((len(tasks), batches))
        return estimate(retained, tasks, networks, batches, fit)

    monkeypatch.setattr(ordering, "estimate_divergences", watched)
    monkeypatch.setattr(ordering, "REVISITED", 2)
    strategy = QUICK_FARULI | {"refresh_batches": 2}
    steps = lf.run(SMALL | {"tasks": 9}, strategy, probes=False).record["steps"]
    assert fits == [(8, 6), (4, 2), (4, 2), (4, 2), (4, 2), (3, 2), (2, 2)]
    # No task waits for ever.
    assert set().union(*(step["divergences"] for step in steps[2:5])) >= set(steps[-1]["tasks"])


def test_a_refreshed_network_keeps_what_it_learned():
    """One batch from scratch would tell nothing apart."""
    strategy = QUICK_FARULI | {"domain_batches": 40, "refresh_batches": 1}
    steps = lf.run(SHIFTED, strategy, probes=False).record["steps"]
    assert steps[2]["divergences"]["t3"] > max(1.6, steps[2]["divergences"]["t2"])


def test_without_lookahead_faruli_is_unfairl():
    blind = lf.run(SMALL, QUICK_FARULI, lookahead=1, probes=False)
    plain = lf.run(SMALL, QUICK_FARULI | {"name": "unfairl"}, probes=False)
    assert plain.order == plain.record["tasks"]
    assert blind.predictions.equals(plain.predictions)


def test_each_step_records_hedge_weights_divergences_and_retained_rows():
    steps = lf.run(
        SMALL, QUICK_FARULI | {"retained_limit": 150, "gap_memory": 50}, probes=False
    ).record["steps"]
    assert [len(step["divergences"]) for step in steps] == [0, 3, 2, 0]
    assert [step["kept_rows"] for step in steps] == [162, 200, 200, 200]
    for step in steps[1:]:
        report = step["report"]
        assert sum(report["hedge_weights"]) == pytest.approx(1)
        assert report["retained"]["truly_labelled"] == 75
        assert report["bound"]["half_divergence"] == report["h_divergence"] / 2


def test_true_labels_replace_the_models_own():
    result = lf.run(SMALL, QUICK_FARULI, labelled="all", probes=False)
    assert result.strategy.retained.truly_labelled.all()
    assert len(result.strategy.retained.rows) == 4 * 112


def test_the_domain_rule_trusts_rows_that_look_retained():
    strategy = QUICK_FARULI | {"trust": "domain", "trust_share": 0.2, "domain_batches": 40}
    result = lf.run(SHIFTED | {"tasks": 2, "shift": 2}, strategy, probes=False)
    rows = result.strategy.retained.rows
    assert rows.x[rows.task == 1, 2].mean() < 1.2  # The task's own mean is 2.


@pytest.mark.parametrize(("adversary", "groups"), [("closed_form", 3), slow("learned", 2)])
def test_the_group_adversary_finds_the_planted_fair_predictor(adversary, groups):
    data = {"name": "synthetic", "rows": 3000, "tasks": 2, "groups": groups}
    unfair, fair = (
        lf.run(
            data, {"name": "faruli", "adversary": adversary, "fairness_weight": w}, probes=False
        ).metrics
        for w in (0, 10)
    )
    assert fair["dp_gap"] < unfair["dp_gap"] / 2
    assert fair["balanced_accuracy"] > 0.62


@pytest.mark.slow
def test_on_real_data_the_weight_lowers_the_gap_and_the_probe():
    benchmark = "law_school"
    require_data(benchmark)
    unfair = lf.run(benchmark, {"name": "faruli", "fairness_weight": 0}, seed=100)
    fair = lf.run(benchmark, "faruli", seed=100)
    assert fair.metrics["dp_gap"] < unfair.metrics["dp_gap"] / 2
    assert fair.metrics["probe_auc"] < unfair.metrics["probe_auc"] - 0.05
    assert fair.metrics["balanced_accuracy"] > 0.58
    assert not fair.record["near_constant_tasks"]


def test_swapping_the_groups_names_changes_no_prediction(frame):
    swapped = frame.assign(sex=frame["sex"].map({"Female": "Male", "Male": "Female"}))
    one, other = (
        lf.run(data=data, **ROLES, strategy=QUICK_FARULI, probes=False).predictions["score"]
        for data in (frame, swapped)
    )
    assert one.tolist() == pytest.approx(other.tolist(), abs=1e-4)


@pytest.mark.slow
def test_the_floors():
    constant, source, low = (
        lf.run("adult", name, seed=100, probes=False)
        for name in ("constant", "source_only", "low_rate")
    )
    assert constant.predictions["prediction"].eq(0).all()
    assert constant.metrics["fair_accuracy"] == 0.5
    assert source.metrics["balanced_accuracy"] > 0.75
    assert source.metrics["forgetting_balanced_accuracy"] == 0
    assert low.per_task["positive_rate"].between(0.02, 0.08).all()
    assert low.metrics["auc"] == pytest.approx(source.metrics["auc"], abs=1e-4)


LIVE = {"label": "y", "sensitive": "sex", "task": "month", "scored": "live", "probes": False}


@pytest.mark.parametrize(("delay", "labels_of"), [(1, "all"), slow(3, "all"), slow(1, 0.5)])
def test_the_first_late_labels_after_a_reversal_undo_it_for_good(delay, labels_of):
    """Three months' labels say otherwise, and under a longer delay so do its own."""
    late = {"label_delay": delay, "labels_of": labels_of}
    strategy = {"name": "faruli", "depth": 2, "domain_batches": 1, "fairness_weight": 1}
    result = lf.run(data=months(5 + delay, 600), strategy=strategy, **LIVE, **late)
    accuracy = result.per_task["balanced_accuracy"]
    assert accuracy.iloc[3 : 3 + delay].max() < 0.3
    assert accuracy.iloc[3 + delay :].min() > 0.75
    kept = result.record["steps"][-1]["report"]["retained"]["by_task"]
    assert max(kept[:3]) < min(kept[3:5]) / 3


@pytest.mark.slow
def test_late_labels_that_agree_leave_the_retained_set_nearly_whole():
    result = lf.run(data=months(3, 600), strategy="faruli", label_delay=1, **LIVE)
    first, last = (result.record["steps"][at]["report"]["retained"]["by_task"] for at in (0, -1))
    assert last[0] > 0.9 * first[0]
