"""``lifelong-fair compare``."""

import numpy as np
import pandas as pd
import pytest
from grids import cells_in
from rules import STREAM, Broken, Rule, titled
from scipy import stats

import lifelong_fair as lf

SMALL = {"benchmarks": STREAM | {"title": "toy"}, "seeds": 3, "probes": False}


@pytest.mark.parametrize(
    ("metric", "prefix"), [("frontier_area", "frontier_"), ("fair_accuracy", "")]
)
def test_it_agrees_with_the_leaderboard(planted, metric, prefix):
    found = lf.compare(planted.page.parent, "unfair", "blurred", metric=metric)
    pairs = planted.comparisons.query("strategy == 'unfair' and other == 'blurred'")
    for name in ("difference", "difference_low", "difference_se", *["p", "p_holm"] * bool(prefix)):
        assert found[name].tolist() == pytest.approx(pairs[prefix + name].tolist())
    assert found["verdict"].tolist() == pairs[f"{prefix}verdict"].tolist()
    assert found["benchmark"].tolist() == ["biased", "mild", "(all)"]


def test_for_a_plain_mean_it_is_a_paired_t_test(planted):
    out = planted.page.parent
    one, other = (
        [lf.load_result(cell.folders[0]).metrics["accuracy"] for cell in cells]
        for cells in (cells_in(out, benchmark="mild", strategy=s) for s in ("bound", "constant"))
    )
    row = lf.compare(out, "bound", "constant", metric="accuracy").iloc[1]
    expected = np.mean(one), np.mean(other), stats.ttest_rel(one, other).pvalue
    assert row[["value", "other_value", "p"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        ("frontier_area", "sharp is better than unfair, beyond noise"),
        ("dp_gap", "sharp is better than unfair, beyond noise"),
        ("dp_gap_corrected", "sharp is better than unfair, beyond noise"),
        ("balanced_accuracy", "sharp is worse than unfair, beyond noise"),
    ],
)
def test_the_command_gives_its_verdict_in_words(planted, cli, metric, words):
    status, out, _ = cli("compare", planted.page.parent, "sharp", "unfair", "--metric", metric)
    assert status == 0
    assert f"Over 2 benchmarks: {words}." in out
    assert "sharp had 4 setting(s) and unfair 2." in out


def test_a_gap_that_is_clipped_at_0_keeps_its_interval(planted):
    own = planted.table.query("strategy == 'bound'").iloc[0]
    row = lf.compare(planted.page.parent, "bound", "constant", metric="dp_gap_corrected").iloc[0]
    assert row["difference"] == own["dp_gap_corrected"] == 0
    assert row["difference_high"] == pytest.approx(own["dp_gap_corrected_high"])
    assert row["difference_high"] > 0.005


def test_every_metric_of_the_table_can_be_compared(tmp_path):
    field = [titled(Rule, "rule", proxy=1), "constant"]
    table = lf.leaderboard(
        strategies=field, out=tmp_path, figures=False, **SMALL | {"seeds": 1}
    ).table
    for metric in (name.removesuffix("_se") for name in table if name.endswith("_se")):
        try:
            found = lf.compare(tmp_path, "rule", "constant", metric=metric)["metric"][0]
        except lf.ConfigError as error:
            found = str(error).partition("both have a")[2]
        assert metric in found


def test_twins_cannot_be_told_apart_and_nothing_is_written(planted_copy):
    before = sorted(planted_copy.rglob("*"))
    found = lf.compare(planted_copy, "sharp", "twin")
    assert set(found["words"]) == {"sharp and twin cannot be told apart"}
    assert sorted(planted_copy.rglob("*")) == before


def test_it_keeps_the_folders_budget_unless_given_one(planted_copy):
    lf.leaderboard(out=planted_copy, run=False, figures=False, budget=1)
    assert lf.compare(planted_copy, "unfair", "blurred")["difference"].gt(0).all()
    assert lf.compare(planted_copy, "unfair", "blurred", budget=0.05)["difference"].lt(0).all()


def test_rows_with_other_settings_and_seeds_are_compared_and_it_says_so(tmp_path):
    lf.run_grid(strategies=[titled(Rule, "tuned")], settings=2, out=tmp_path, **SMALL)
    plain = [titled(Rule, "plain", proxy=1), titled(Rule, "tuned")]
    lf.run_grid(strategies=plain, settings=1, out=tmp_path, **SMALL | {"seeds": 2})
    row = lf.compare(tmp_path, "tuned@2", "plain").iloc[-1]
    assert row["seeds"] == 2
    assert row["difference"] > 0.05
    assert row["note"] == (
        "tuned@2 had 2 setting(s) and plain 1. More can only raise the area, which favours "
        "tuned@2. Their seeds differ, so only those that both have are used."
    )
    itself = lf.compare(tmp_path, "tuned@2", "tuned@1").iloc[-1]
    assert itself["difference"] > 0
    assert "options differ" not in itself["note"]
    assert "setting(s)" not in lf.compare(tmp_path, "tuned", "plain")["note"].sum()


def test_of_two_versions_none_is_picked_unasked(tmp_path, refusal):
    def run(strategies, out, **options):
        given = SMALL | {"seeds": 1, "figures": False} | options
        return lf.leaderboard(strategies=strategies, out=tmp_path / out, **given)

    run([titled(Rule, "m", noise=1)], "other")
    run([titled(Rule, "m"), "constant"], "both", settings=1)
    board = run([titled(Rule, "m"), "constant"], "both", merge=tmp_path / "other")
    for name in ("m", "m@4"):
        assert "several versions" in refusal("compare", tmp_path / "both", name, "constant")
    for title in set(board.table["strategy"]) - {"m", "constant"}:
        assert set(lf.compare(tmp_path / "both", title, "constant")["strategy"]) == {title}
    run([titled(Rule, "m")], "other", settings=1)
    assert "options differ" in lf.compare(tmp_path / "other", "m@4", "m@1")["note"].iloc[-1]


def test_one_seed_is_not_tested(tmp_path):
    lf.run_grid(strategies=[titled(Rule, "a"), "constant"], out=tmp_path, **SMALL | {"seeds": 1})
    row = lf.compare(tmp_path, "a", "constant").iloc[0]
    assert row["words"] == "not tested, since they share only one seed"
    assert pd.isna(row["p"])


def test_bad_input_is_one_message(planted_copy, refusal, tmp_path):
    def refused(*words):
        return refusal("compare", planted_copy, *words)

    late = [titled(Rule, "late", proxy=0), titled(Broken, "broken", proxy=0)]
    lf.run_grid(strategies=late, out=planted_copy, **SMALL | {"seeds": 1})
    assert "Did you mean 'sharp'" in refused("shrap", "twin")
    assert "Both rows are sharp" in refused("sharp", "sharp")
    assert "--settings 4, and not 2" in refused("sharp@2", "twin")
    assert "late has a score on toy" in refused("late", "sharp")
    assert "broken has no score" in refused("late", "broken")
    assert "Did you mean 'dp_gap'" in refused("sharp", "twin", "--metric", "dp-gap")
    assert "both have a probe_auc" in refused("sharp", "twin", "--metric", "probe_auc")
    assert "--budget" in refused("sharp", "twin", "--budget", "much")
    assert "holds no results" in refusal("compare", tmp_path / "absent", "a", "b")
