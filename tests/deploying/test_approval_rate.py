import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.strategies.corrections.quota import Quota
from support import (
    GRADE_ROLES,
    ROLES,
    SMALL,
    applicants,
    built_in,
    graded,
    quick,
    slow,
    slow_but,
)

CORRECTIONS = ["blind_shift", "group_threshold", "parity_bridge", "parity_shift"]
BLIND = ["blind_shift", "parity_bridge"]
RATE = {"approval_rate": 0.3, "favourable": "Yes"}
FEATURES = ["skill", "height"]


def rates(result, value=1):
    approved = result.predictions["prediction"] == value
    return approved.groupby(result.predictions["task"]).mean()


@pytest.mark.slow
def test_on_held_out_rows_of_adult_the_rate_and_the_budget_are_met_together():
    options = {"approval_rate": 0.3, "probes": False}
    results = [lf.run("adult", "parity_shift", seed=seed, **options) for seed in (100, 101, 102)]
    for result in results:
        assert result.predictions["prediction"].mean() == pytest.approx(0.3, abs=0.02)
    # One seed's gap has a standard error of a quarter of the budget.
    pooled = lf.pool(results)
    assert pooled["dp_gap_corrected"].value < 0.05
    assert pooled["balanced_accuracy"].value > 0.62
    assert (sum(map(rates, results)) / 3 - 0.3).abs().max() < 0.07


@pytest.mark.parametrize("strategy", slow_but(["group_threshold", "parity_shift"], "parity_shift"))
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


def strong(rows, seed):
    frame = applicants(rows, seed)
    return frame.assign(skill=frame["skill"] + 0.7)


def teach(model, rows, task):
    return model.partial_fit(
        rows[FEATURES], rows["hired"], sensitive_features=rows["sex"], task=task
    )


def test_a_blind_model_with_a_rate_refuses_a_task_that_it_has_not_learned(tmp_path):
    rows = applicants(600).assign(city="Oslo")
    lf.run(data=rows, **ROLES, **RATE, strategy=quick("blind_shift"), probes=False, out=tmp_path)
    model, nameless = lf.load(tmp_path), rows.drop(columns="city")
    assert model.predict(rows).equals(model.predict(nameless))
    for data, name in ((rows.assign(city="Rome"), None), (nameless, "Rome")):
        with pytest.raises(lf.DataError, match=r"has not learned 'Rome'.*parity_shift"):
            model.predict(data, task_name=name)
    classifier = teach(lf.FairClassifier(quick("blind_shift"), **RATE), rows, "jan")
    assert len(classifier.predict(rows[FEATURES], task="jan")) == len(rows)
    with pytest.raises(ValueError, match="does not hold in the task 'mar'"):
        classifier.predict(rows[FEATURES], task="mar")


def approvals(model, rows):
    return model.predict(rows[FEATURES], task="march", sensitive_features=rows["sex"]) == "Yes"


@pytest.mark.slow
@pytest.mark.parametrize("name", slow_but(CORRECTIONS, "blind_shift", "parity_shift"))
def test_a_strong_months_best_are_approved_at_the_rate_also_after_late_labels(name):
    model = lf.FairClassifier({"name": name, "batches": 80}, **RATE, random_state=0)
    march, new = strong(2500, 1), strong(4000, 2)
    if name not in BLIND:
        teach(model, applicants(2500), "jan")
    is_known = march.index % 2 == 0
    for _ in range(2):
        teach(model, march.assign(hired=march["hired"].where(is_known)), "march")
        approved = approvals(model, new)
        assert approved.mean() == pytest.approx(0.3, abs=0.03)
        assert approved[new["skill"] > new["skill"].quantile(0.9)].mean() > 0.9
        is_known |= approvals(model, march)


@pytest.mark.parametrize("name", BLIND)
def test_a_rule_that_is_not_told_the_task_is_refused_a_second_one(name, tmp_path):
    rows, refusal = applicants(), "in one task only.*--strategy parity_shift"
    with pytest.raises(lf.NeedsError, match=refusal):
        lf.run(data=rows, **ROLES, **RATE, strategy=name, out=tmp_path / "no")
    lf.run(
        data=rows.assign(city="Ulm"), **ROLES, **RATE, strategy=quick(name), out=tmp_path / "one"
    )
    with pytest.raises(lf.NeedsError, match=refusal):
        lf.load(tmp_path / "one").learn(applicants(seed=1), task_name="Oslo", out=tmp_path / "no")
    assert not (tmp_path / "no").exists()
    model = teach(lf.FairClassifier(quick(name), **RATE), rows, "jan")
    with pytest.raises(lf.NeedsError, match=refusal):
        teach(model, applicants(seed=1), "feb")
    assert list(model.tasks_) == ["jan"]


def test_it_holds_on_new_rows_where_the_folds_models_disagree():
    random = np.random.default_rng(0)
    x, sex = random.normal(size=(9000, 10)), random.integers(2, size=3000)
    y = 0.3 * x[:3000, 0] + random.logistic(size=3000) > 0
    scorer = {"name": "RandomForestClassifier", "n_estimators": 10, "min_samples_leaf": 10}
    strategy = {"name": "blind_shift", "scorer": scorer}
    model = lf.FairClassifier(strategy, approval_rate=0.1, favourable=True, random_state=0)
    model.fit(x[:3000], y, sensitive_features=sex)
    assert model.predict(x[3000:]).mean() == pytest.approx(0.1, abs=0.02)


def test_it_holds_under_a_criterion_that_needs_labels():
    options = {"approval_rate": 0.7, "criterion": "equal_opportunity", "probes": False}
    strategy = {"name": "parity_shift", "batches": 100}
    result = lf.run(data=applicants(9000), **ROLES, strategy=strategy, **options)
    assert rates(result).tolist() == pytest.approx([0.7] * 3, abs=0.045)
    assert result.metrics["tpr_gap_corrected"] < 0.05


@pytest.mark.parametrize("strategy", slow_but(["parity_shift", "blind_shift"], "blind_shift"))
def test_of_many_classes_the_named_one_gets_the_rate(strategy):
    options = {
        "data": graded(6000).assign(school="north"),
        **GRADE_ROLES,
        "approval_rate": 0.5,
        "probes": False,
    }
    result = lf.run(**options, strategy={"name": strategy, "batches": 100}, favourable="C")
    assert rates(result, 2).tolist() == pytest.approx([0.5], abs=0.06)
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
    able = [n for n in lf.list_strategies() if built_in(n).needs.approval_rate]
    assert able == [*CORRECTIONS, "parity_tracker"]
    with pytest.raises(lf.NeedsError, match=f"^faruli cannot meet.*{', '.join(CORRECTIONS)}"):
        lf.run(SMALL, "faruli", approval_rate=0.3)


@pytest.mark.parametrize("name", ["parity_shift", "blind_shift"])
def test_a_rate_that_equal_scores_put_out_of_reach_is_refused(name):
    rows = applicants(3000)
    rows = rows[["sex", "hired"]].assign(city="Ulm", good=np.sign(rows["skill"] + 0.001))
    with pytest.raises(lf.NeedsError, match=r"out of reach.*nearest share is 0\.[45]"):
        lf.run(data=rows, **ROLES, **RATE, strategy=quick(name))


@pytest.mark.parametrize(
    ("scorer", "why"),
    [
        ("DecisionTreeClassifier", "equal scores"),
        slow("exponentiated_gradient", "answers at random"),
    ],
)
def test_so_is_a_scorer_that_cannot_say_who_is_best(scorer, why):
    strategy = {"name": "parity_shift", "scorer": scorer}
    with pytest.raises(lf.LifelongFairError, match=why):
        lf.run(data=applicants(3000), **ROLES, **RATE | {"approval_rate": 0.2}, strategy=strategy)


def test_the_command_shows_the_rate_that_was_reached(cli, tmp_path):
    words = "--benchmark", "synthetic", "--strategy", "group_threshold", "--strategy.batches", 20
    _, out, _ = cli("run", *words, "--approval-rate", 0.3, "--out", tmp_path)
    reached = lf.load_result(tmp_path).predictions["prediction"].mean()
    assert f"It goes to {reached:.3f} of the test rows, for an approval rate of 0.3" in out
