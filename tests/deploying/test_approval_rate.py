import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.registry import find_class
from lifelong_fair.strategies.corrections import ParityShift
from lifelong_fair.strategies.corrections.quota import Quota
from support import GRADE_ROLES, ROLES, SMALL, applicants, graded, quick

CORRECTIONS = ["blind_shift", "group_threshold", "parity_bridge", "parity_shift"]


def rates(result, value=1):
    approved = result.predictions["prediction"] == value
    return approved.groupby(result.predictions["task"]).mean()


@pytest.mark.parametrize("strategy", ["parity_shift", "blind_shift"])
def test_on_held_out_rows_of_adult_the_rate_and_the_budget_are_met_together(strategy):
    options = {"approval_rate": 0.3, "probes": False}
    results = [lf.run("adult", strategy, seed=seed, **options) for seed in (100, 101, 102)]
    for result in results:
        assert result.predictions["prediction"].mean() == pytest.approx(0.3, abs=0.02)
    # One seed's gap has a standard error of a quarter of the budget.
    pooled = lf.pool(results)
    assert pooled["dp_gap_corrected"].value < 0.05
    assert pooled["balanced_accuracy"].value > 0.62
    assert (sum(map(rates, results)) / 3 - 0.3).abs().max() < 0.07


@pytest.mark.parametrize("strategy", CORRECTIONS)
def test_each_task_meets_the_rate_of_an_outcome_that_is_0(strategy):
    rows = applicants(9000)
    # One threshold for all would refuse few in Köln, which can be told by its salaries.
    rows.loc[rows["city"] == "Köln", ["skill", "salary"]] += [1, 100_000]
    options = {"favourable": "No", "approval_rate": 0.2, "probes": False}
    result = lf.run(data=rows, **ROLES, strategy={"name": strategy, "batches": 100}, **options)
    assert rates(result, 0).tolist() == pytest.approx([0.2] * 3, abs=0.045)
    assert result.metrics["dp_gap_corrected"] < 0.05
    # The most that accepting a fifth allows, with even classes, is 0.7.
    assert result.metrics["balanced_accuracy"] > 0.62


def test_it_holds_under_a_criterion_that_needs_labels():
    options = {"approval_rate": 0.7, "criterion": "equal_opportunity", "probes": False}
    strategy = {"name": "parity_shift", "batches": 100}
    result = lf.run(data=applicants(9000), **ROLES, strategy=strategy, **options)
    assert rates(result).tolist() == pytest.approx([0.7] * 3, abs=0.045)
    assert result.metrics["tpr_gap_corrected"] < 0.05


@pytest.mark.parametrize("strategy", ["parity_shift", "blind_shift"])
def test_of_many_classes_the_named_one_gets_the_rate(strategy):
    options = {"data": graded(6000), **GRADE_ROLES, "approval_rate": 0.5, "probes": False}
    result = lf.run(**options, strategy={"name": strategy, "batches": 100}, favourable="C")
    assert rates(result, 2).tolist() == pytest.approx([0.5] * 2, abs=0.06)
    assert result.metrics["dp_gap_corrected"] < 0.06
    with pytest.raises(lf.ConfigError, match="Name it with --favourable"):
        lf.run(**options, strategy=strategy)


@given(st.integers(0, 10**6), st.floats(0.01, 0.99), st.sampled_from([0, 3]), st.integers(0, 1))
def test_a_cut_comes_as_near_to_the_rate_as_the_scores_allow(seed, rate, classes, favourable):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.randint(9, (50, classes) if classes else (50,), generator=generator).float()
    quota = Quota(rate, favourable, classes)

    def miss(cut):
        left = scores - cut
        predicted = left.argmax(1) if classes else (left > 0).long()
        return abs(float((predicted == favourable).float().mean()) - rate)

    best = min(miss(level * quota.toward) for level in torch.arange(-9.5, 10))
    assert miss(quota.cut_for(scores)) == pytest.approx(best, abs=1e-6)


def test_every_other_strategy_is_refused_by_name():
    able = [n for n in lf.list_strategies() if find_class("strategy", n).needs.approval_rate]
    assert able == CORRECTIONS
    with pytest.raises(lf.NeedsError, match=f"^faruli cannot meet.*{', '.join(CORRECTIONS)}"):
        lf.run(SMALL, "faruli", approval_rate=0.3)


def test_so_is_a_subclass_whose_own_methods_may_not_know_of_it():
    class Own(ParityShift):
        def fit_correction(self, rows, gain, fit):
            return {}

    with pytest.raises(lf.NeedsError, match="Own cannot meet an approval rate"):
        lf.run(SMALL, Own, approval_rate=0.3)


@pytest.mark.parametrize("all_rows", [False, True])
def test_a_rate_that_equal_scores_put_out_of_reach_is_reported(all_rows):
    rows = applicants(3000)
    rows = rows[["city", "sex", "hired"]].assign(good=np.sign(rows["skill"] + 0.001))
    options = {"approval_rate": 0.2, "all_rows": all_rows, "probes": False}
    strategy = quick("parity_shift") | {"folds": 1}
    result = lf.run(data=rows, **ROLES, strategy=strategy, **options)
    assert "approval rate of 0.2 is missed in Zürich" in "\n".join(result.record["notices"])


def test_the_command_shows_the_rate_that_was_reached(cli, tmp_path):
    words = "--benchmark", "synthetic", "--strategy", "group_threshold", "--strategy.batches", 20
    _, out, _ = cli("run", *words, "--approval-rate", 0.3, "--out", tmp_path)
    reached = lf.load_result(tmp_path).predictions["prediction"].mean()
    assert f"It goes to {reached:.3f} of the test rows, for an approval rate of 0.3" in out
