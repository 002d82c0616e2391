"""A leaderboard's frontier areas, verdicts, ranks, warnings and main figure."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from grids import cells_in, flip_test_predictions, ranked
from pages import text_of
from recounts import area_by_linear_program, recounted_point
from rules import STREAM, Wide, titled
from scipy import stats

import lifelong_fair as lf

QUICK = {"benchmarks": STREAM, "seeds": 2, "probes": False, "figures": False}


def pseudovalues(out, benchmark, strategy):
    """The area, and Tukey's pseudovalues: their standard error is the jackknife's."""
    by_seed = [
        [lf.load_result(run).record["counts"]["test"] for run in cell.folders]
        for cell in cells_in(out, benchmark=benchmark, strategy=strategy)
    ]

    def area(seeds):
        return area_by_linear_program(list(map(recounted_point, zip(*seeds, strict=True))))

    whole = area(by_seed)
    return whole, np.array([4 * whole - 3 * area(rest) for rest in combinations(by_seed, 3)])


def test_areas_and_differences_equal_a_recount_by_benchmark_and_overall(planted):
    out, errors = planted.page.parent, []
    rows = planted.table.set_index(["benchmark", "strategy"])
    pairs = planted.comparisons.set_index(["benchmark", "strategy", "other"])
    for benchmark in ("biased", "mild"):
        (one, ones), (other, others) = (
            pseudovalues(out, benchmark, s) for s in ("sharp", "unfair")
        )
        row, pair = rows.loc[benchmark, "sharp"], pairs.loc[benchmark, "sharp", "unfair"]
        ends = stats.t.ppf([0.01, 0.96], 3, one, stats.sem(ones))
        found = row[["frontier_area", "frontier_area_low", "frontier_area_high"]]
        assert found.tolist() == pytest.approx([one, *ends])
        errors.append(stats.sem(ones - others))
        found = pair[["frontier_difference", "frontier_difference_se"]]
        assert found.tolist() == pytest.approx([one - other, errors[-1]])
    overall = pairs.loc["(all)", "sharp", "unfair"]
    assert overall["frontier_difference_se"] == pytest.approx(np.hypot(*errors) / 2)
    means = rows["frontier_area"].groupby("strategy").mean().to_dict()
    assert planted.overall.set_index("strategy")["frontier_area"].to_dict() == pytest.approx(means)


def test_a_reader_of_the_csv_reaches_its_verdicts(planted):
    stored = pd.read_csv(planted.page.parent / "comparisons.csv").query("strategy < other")
    for _, pairs in stored.query("frontier_difference_se > 0").groupby("benchmark"):
        pairs = pairs.sort_values("frontier_p")
        ratio = pairs["frontier_difference"] / pairs["frontier_difference_se"]
        p = 2 * stats.t.sf(ratio.abs(), pairs["frontier_df"])
        assert pairs["frontier_p"].tolist() == pytest.approx(p)
        adjusted = np.maximum.accumulate(p * (15 - np.arange(len(p)))).clip(max=1)
        assert pairs["frontier_p_holm"].tolist() == pytest.approx(adjusted)
        expected = np.where(adjusted >= 0.05, "noise", np.where(ratio > 0, "better", "worse"))
        assert pairs["frontier_verdict"].tolist() == expected.tolist()


def test_the_planted_order_is_found_and_twins_cannot_be_told_apart(planted):
    rows = planted.table.query("benchmark == 'biased'").set_index("strategy")
    ranks = rows[["frontier_rank", "frontier_rank_best", "frontier_rank_worst"]].dropna()
    expected = {"sharp": [1, 1, 2], "twin": [1, 1, 2], "blurred": [3, 3, 3], "unfair": [4, 4, 4]}
    assert ranks.T.to_dict("list") == expected
    assert rows.index[rows["frontier_beaten"]].tolist() == ["bound"]
    assert rows.loc["constant", "frontier_area"] == 0.5
    assert rows.loc["twin", "frontier_note"].startswith("within noise of sharp (p 1.000")
    assert rows.loc["sharp", "frontier_note"] == ""


def test_the_positive_rate_is_that_of_the_chosen_runs(planted):
    row = planted.table.set_index(["benchmark", "strategy"]).loc["mild", "sharp"]
    chosen, rates = json.loads(row["chosen"]), []
    for cell in cells_in(planted.page.parent, benchmark="mild", strategy="sharp"):
        for candidate, run in zip(cell.candidates, cell.folders, strict=True):
            if candidate["setting"] == chosen[str(cell.seed)]:
                groups = lf.load_result(run).groups
                rates.append(np.average(groups["positive_rate"], weights=groups["rows"]))
    assert len(rates) == 4
    assert row["positive_rate"] == pytest.approx(np.mean(rates))


def test_the_setting_to_deploy_follows_the_budget_and_never_the_test_rows(planted, planted_copy):
    assert planted.table["deploy"][0] == '{"proxy": 0.1}'
    bound = planted.table.query("strategy == 'bound'").iloc[0]
    assert json.loads(bound["options"]) | json.loads(bound["deploy"]) == {"proxy": 0, "noise": 3}
    assert ranked(planted_copy, budget=1).table["deploy"][0] == '{"proxy": 1.0}'
    flip_test_predictions(planted_copy)
    before, after = (
        board.table.set_index(["benchmark", "strategy"])["deploy"].to_dict()
        for board in (planted, ranked(planted_copy, budget=0.05))
    )
    assert after == before


def test_a_setting_that_failed_on_a_seed_is_left_out_of_the_frontier(planted_copy):
    cell = cells_in(planted_copy, benchmark="mild", strategy="sharp")[0]
    (cell.folders[2] / "result.json").unlink()
    failure = {"format_version": 1, "status": "failed", "message": "It diverged."}
    (cell.folders[2] / "failure.json").write_text(json.dumps(failure))
    board, ours = ranked(planted_copy), "benchmark == 'mild' and strategy == 'sharp'"
    settings = [json.loads(one)["proxy"] for one in board.frontiers.query(ours)["setting"]]
    assert settings == [0, 0.1, 1]
    assert "leaves out 1 setting(s)" in board.table.query(ours)["frontier_note"].item()
    note = lf.compare(planted_copy, "sharp", "twin")["note"].iloc[-1]
    assert "sharp on mild: 1 run(s) failed: It diverged." in note
    assert "sharp on mild: its frontier leaves out 1 setting(s)" in note


def test_settings_that_miss_the_budget_or_end_at_an_edge_are_warned_of(planted):
    warnings = planted.table.query("benchmark == 'biased'").set_index("strategy")["warning"]
    assert warnings[warnings != ""].index.tolist() == ["unfair"]
    assert "no setting reaches the budget (the least gap is 0.30" in warnings["unfair"]
    assert "edge of its range on every seed (the lowest proxy, 0.8)" in warnings["unfair"]
    overall = planted.overall.set_index("strategy").loc["unfair", "warning"]
    assert "budget (every benchmark)" in overall
    assert overall.endswith("on every seed (biased)")
    for name in ("index.html", "leaderboard.md"):
        assert warnings["unfair"] in text_of(planted.page.parent / name)


@pytest.mark.slow
def test_a_search_that_is_cut_short_says_so_then_and_on_every_ranking(tmp_path, caplog, cli):
    wide = titled(Wide, "wide")
    lf.leaderboard(strategies=[wide], out=tmp_path / "four", **QUICK | {"seeds": 1})
    assert "wide runs only 4 of the 8 settings" in caplog.text
    _, out, _ = cli("leaderboard", "--no-run", "--no-figures", "--out", tmp_path / "four")
    assert "cut short (4 of 8 settings ran)" in out
    caplog.clear()
    for at, (strategy, most) in enumerate([(wide, 1), (wide | {"noise": 0}, 4)]):
        options = QUICK | {"seeds": 1, "settings": most, "out": tmp_path / str(at)}
        assert "cut short" not in lf.leaderboard(strategies=[strategy], **options).table.warning[0]
    assert "runs only" not in caplog.text


def test_an_unknown_row_to_show_is_refused_before_training(in_process, tmp_path):
    with pytest.raises(lf.ConfigError, match=r"'constnt'.*constant"):
        lf.leaderboard(strategies=["constant"], show=["constnt"], out=tmp_path, **QUICK)
    assert not in_process


def test_every_document_leads_with_the_area_and_says_what_its_interval_means(planted_copy, cli):
    _, terminal, _ = cli("leaderboard", "--no-run", "--no-figures", "--out", planted_copy)
    files = (planted_copy / name for name in ("leaderboard.md", "leaderboard.tex"))
    row = pd.read_csv(planted_copy / "overall.csv").iloc[0]
    area, score = (f"{row[name]:.3f}"[1:] for name in ("frontier_area", "fair_accuracy"))
    for text in (terminal, *(file.read_text() for file in files)):
        assert "interval says what other seeds would give on these same datasets." in text
        assert text.index(area) < text.index(score)
