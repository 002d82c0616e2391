"""Ratios, flags and equal opportunity are about the outcome that people want."""

import numpy as np
import pytest
import torch
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.data.stated_outcome import is_stated
from lifelong_fair.options import resolved_options
from lifelong_fair.registry import find_class
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells
from support import (
    GRADE_ROLES,
    ROLE_FLAGS,
    ROLES,
    SMALL,
    Linear,
    applicants,
    graded,
    quick,
    slow_but,
)

ROWS = applicants(1500)
DEFAULTS = ROWS.drop(columns="hired").assign(defaulted=(ROWS["hired"] == "No").astype(int))
DEFAULT_ROLES = ROLES | {"label": "defaulted"}


def run(strategy=Linear, data=ROWS, **options):
    return lf.run(data=data, **ROLES | options, strategy=strategy, probes=False)


def flagged(result):
    return set(result.groups.query("flagged.fillna(False)")["group"])


def test_the_flag_names_the_group_that_is_worse_off():
    # Men are hired more often, so where 1 means "not hired" they get fewer ones.
    assumed, named = run(positive="No"), run(positive="No", favourable="yes")
    assert (flagged(assumed), flagged(named)) == ({"Male"}, {"Female"})
    assert named.predictions.equals(assumed.predictions)
    assert named.groups["positive_rate"].equals(assumed.groups["positive_rate"])
    for task, own in named.predictions.groupby("task"):
        hired = own["predicted_value"] == "Yes"
        ratio = fairlearn.demographic_parity_ratio(hired, hired, sensitive_features=own["group"])
        groups = named.groups[named.groups["task"] == task].set_index("group")
        assert groups["ratio"].min() == pytest.approx(ratio)
        assert named.per_task.loc[task, "dp_ratio"] == pytest.approx(ratio)
        rates = hired.groupby(own["group"]).mean().to_dict()
        assert groups["favourable_rate"].to_dict() == pytest.approx(rates)
    assert lf.pool([named])["dp_ratio"].value == pytest.approx(named.metrics["dp_ratio"])


@given(st.integers(0, 10**6), st.sampled_from(["equal_opportunity", "demographic_parity"]))
def test_naming_0_is_the_same_as_swapping_the_classes(seed, criterion):
    draws = torch.randint(2, (4, 200), generator=torch.Generator().manual_seed(seed))
    prediction, label, group, task = draws
    named = lf.FairnessMetrics(2, 2, criterion=criterion, favourable=0)
    swapped = lf.FairnessMetrics(2, 2, criterion=criterion)
    named.update(prediction, label, group, task)
    swapped.update(1 - prediction, 1 - label, group, task)
    torch.testing.assert_close(named.compute(), swapped.compute(), equal_nan=True)


def test_equal_opportunity_is_among_the_favourable_rows():
    result = run(favourable="No", criterion="equal_opportunity")
    for task, own in result.predictions.groupby("task"):
        gap = fairlearn.false_positive_rate_difference(
            own["label"].astype(int), own["prediction"], sensitive_features=own["group"]
        )
        assert result.per_task.loc[task, "tpr_gap"] == pytest.approx(gap)
    weights = result.predictions.query("label == 0").groupby("task").size()[result.order]
    mean = np.average(result.per_task["tpr_gap"], weights=weights)
    assert result.metrics["tpr_gap"] == pytest.approx(mean)


@pytest.mark.parametrize(
    "strategy", slow_but(["group_threshold", "exponentiated_gradient"], "group_threshold")
)
def test_a_strategy_closes_the_gap_among_the_favourable_rows(strategy):
    """Only women's negatives look like positives, so only the gap among negatives is open."""
    random = np.random.default_rng(1)
    rows = applicants(6000)[["city", "sex"]].assign(city="one", hired=random.integers(2, size=6000))
    is_woman = rows["sex"] == "Female"
    rows["skill"] = random.normal(2 * rows["hired"] + 1.2 * is_woman * (1 - rows["hired"]))
    rows["height"] = random.normal(4 * is_woman)

    def gap(favourable):
        options = {"criterion": "equal_opportunity", "favourable": favourable, "vouch": "height"}
        own = run(strategy, rows, **options).predictions.query("label == 0")
        return np.ptp(own.groupby("group")["prediction"].mean())

    assert gap(0) < 0.1 < 0.25 < gap(1)


def test_of_many_classes_only_the_named_one_is_flagged():
    options = {"data": graded(), **GRADE_ROLES, "strategy": quick("source_only") | {"epochs": 40}}
    result = lf.run(**options, favourable="b", criterion="equal_opportunity", probes=False)
    groups = result.groups
    assert set(groups.loc[groups["flagged"].notna(), "class"]) == {"B"}
    assert flagged(result) == {"M"}
    ratios = groups[groups["class"] == "B"].groupby("task")["ratio"].min()
    assert result.per_task["dp_ratio"].to_dict() == pytest.approx(ratios.to_dict())
    assert {tuple(pair["labels"]) for pair in result.record["group_pairs"]} == {(1,)}


@pytest.mark.parametrize(("value", "outcome"), [("MSc", 1), ("bsc", 1), ("École", 0)])
def test_a_class_of_several_values_is_named_by_any_of_them(value, outcome):
    roles = ROLES | {"label": "degree", "positive": ["BSc", "MSc"], "favourable": value}
    assert lf.tabulate(ROWS, **roles).recipe.favourable == outcome


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"favourable": "Maybe"}, "--favourable value of column 'hired': 'Maybe'.*No, Yes"),
        ({"favourable": 1, "label": "skill", "target": "numeric"}, "--target is numeric"),
    ],
)
def test_a_value_that_is_no_class_is_refused(options, message):
    with pytest.raises(lf.LifelongFairError, match=message):
        lf.tabulate(ROWS, **ROLES | options)


def test_the_command_flags_both_outcomes_unless_it_knows_which_is_wanted(cli, tmp_path):
    DEFAULTS.to_csv(tmp_path / "rows.csv", index=False)
    words = "run", "--data", tmp_path / "rows.csv", *ROLE_FLAGS[2:], "--label", "defaulted"
    words += "--strategy", "support:Linear", "--no-probes"
    low = "the rate of '{}' is under 0.8 of the task's highest for {} in"
    _, unnamed, _ = cli(*words, "--out", tmp_path / "unnamed")
    assert low.format(0, "Female") in unnamed
    assert low.format(1, "Male") in unnamed
    _, named, _ = cli(*words, "--favourable", 0, "--out", tmp_path / "named")
    assert "The favourable outcome is '0'." in named
    assert low.format(0, "Female") in named
    assert low.format(1, "Male") not in named


def test_a_rate_needs_a_stated_outcome():
    strategy, goal = quick("group_threshold"), {"approval_rate": 0.25}
    for unstated in (
        {"data": DEFAULTS, **DEFAULT_ROLES},
        {"data": ROWS, **ROLES, "positive": "No"},
        {"benchmark": {"name": "adult", "positive": "<=50K"}},
    ):
        with pytest.raises(lf.ConfigError, match=r"nothing says whether.*with --favourable"):
            lf.run(**unstated, strategy=strategy, **goal)
    for stated in ({"data": ROWS, **ROLES}, {"benchmark": SMALL}):
        assert (
            lf.run(**stated, strategy=strategy, **goal, probes=False).record["favourable"] is None
        )


def test_so_does_an_audit(tmp_path):
    benchmark = {"data": DEFAULTS, **DEFAULT_ROLES}
    lf.run(**benchmark, strategy=Linear, probes=False, out=tmp_path / "run")
    with pytest.raises(lf.ConfigError, match=r"An audit is about.*'0' or '1'.*--favourable"):
        lf.audit(tmp_path / "run", DEFAULTS)
    table = lf.audit(tmp_path / "run", DEFAULTS, favourable=0).table
    assert set(table.query("flagged")["group"]) == {"Female"}


def test_every_built_in_of_two_classes_states_its_outcome():
    for name in lf.list_benchmarks():
        roles = resolved_options(find_class("benchmark", name)())
        assert is_stated(name, roles, ["a", "b"])


def test_a_model_that_was_stored_with_a_rate_and_no_outcome_goes_on(tmp_path, monkeypatch):
    options = {"data": DEFAULTS, **DEFAULT_ROLES, "approval_rate": 0.25, "all_rows": True}
    with monkeypatch.context() as patch:
        patch.setattr("lifelong_fair.runner.preparation.check_scenario", lambda *_: None)
        lf.run(**options, strategy=quick("group_threshold"), out=tmp_path / "old")
    lf.load(tmp_path / "old").learn(DEFAULTS, task_name="Oslo", out=tmp_path / "new")
    predicted = lf.load(tmp_path / "new").predict(DEFAULTS, task_name="Oslo")["prediction"]
    assert predicted.mean() == pytest.approx(0.25, abs=0.03)


def test_a_leaderboard_and_its_archive_go_by_each_benchmarks_outcome(in_process, tmp_path):
    benchmarks = [
        {"data": ROWS, **ROLES, "title": "named", "favourable": "No"},
        {"data": ROWS, **ROLES, "title": "swapped", "positive": "No", "favourable": "No"},
        {"data": ROWS, **ROLES, "title": "assumed"},
    ]
    goal = {"criterion": "equal_opportunity", "figures": False}
    suite = {"benchmarks": benchmarks, "strategies": "fair_projection", "seeds": 2, "settings": 1}
    board = lf.leaderboard(suite, **goal, probes=False, out=tmp_path / "grid")
    Archive.of(read_cells(tmp_path / "grid"), tmp_path / "grid.json.xz").write()
    merged = lf.leaderboard(merge=tmp_path / "grid.json.xz", run=False, **goal, out=tmp_path / "m")
    for table in (board.table, merged.table):
        figures = table.set_index("benchmark")[["tpr_gap", "dp_ratio"]]
        assert figures.loc["named"].tolist() == pytest.approx(figures.loc["swapped"].tolist())
        assert (figures.loc["named"] != figures.loc["assumed"]).all()
    assert "favourable outcome: 'No' on named" in (tmp_path / "m/leaderboard.md").read_text()
