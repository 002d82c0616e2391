"""A leaderboard's frontier areas, verdicts, ranks, warnings and main figure."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from recounts import area_by_linear_program, recounted_point
from rules import STREAM, Rule, Wide, entry
from scipy import stats

import lifelong_fair as lf
from lifelong_fair.boards.ranking.board_folder import read_tracks
from lifelong_fair.boards.ranking.search import Search
from lifelong_fair.boards.report import frontier_chart
from lifelong_fair.metrics.classes import Binary
from lifelong_fair.store.grid_cells import read_cells

QUICK = {"benchmarks": STREAM, "seeds": 2, "probes": False, "figures": False}


def ranked(out, **options):
    return lf.leaderboard(out=out, run=False, figures=False, **options)


def pseudovalues(out, benchmark, strategy):
    """The area, and Tukey's pseudovalues: their standard error is the jackknife's."""
    cells = (c for c in read_cells(out) if (c.benchmark, c.strategy) == (benchmark, strategy))
    by_seed = [
        [lf.load_result(run).record["counts"]["test"] for run in cell.folders]
        for cell in sorted(cells, key=lambda cell: cell.seed)
    ]

    def area(seeds):
        return area_by_linear_program(list(map(recounted_point, zip(*seeds, strict=True))))

    whole = area(by_seed)
    return whole, np.array([4 * whole - 3 * area(rest) for rest in combinations(by_seed, 3)])


def test_areas_and_differences_equal_a_recount_by_benchmark_and_overall(contest):
    out, errors = contest.page.parent, []
    rows = contest.table.set_index(["benchmark", "strategy"])
    pairs = contest.comparisons.set_index(["benchmark", "strategy", "other"])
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
    assert contest.overall.set_index("strategy")["frontier_area"].to_dict() == pytest.approx(means)


def test_a_reader_of_the_csv_reaches_its_verdicts(contest):
    stored = pd.read_csv(contest.page.parent / "comparisons.csv").query("strategy < other")
    for _, pairs in stored.query("frontier_difference_se > 0").groupby("benchmark"):
        pairs = pairs.sort_values("frontier_p")
        ratio = pairs["frontier_difference"] / pairs["frontier_difference_se"]
        p = 2 * stats.t.sf(ratio.abs(), pairs["frontier_df"])
        assert pairs["frontier_p"].tolist() == pytest.approx(p)
        adjusted = np.maximum.accumulate(p * (15 - np.arange(len(p)))).clip(max=1)
        assert pairs["frontier_p_holm"].tolist() == pytest.approx(adjusted)
        expected = np.where(adjusted >= 0.05, "noise", np.where(ratio > 0, "better", "worse"))
        assert pairs["frontier_verdict"].tolist() == expected.tolist()


def test_the_planted_order_is_found_and_twins_cannot_be_told_apart(contest):
    rows = contest.table.query("benchmark == 'biased'").set_index("strategy")
    ranks = rows[["frontier_rank", "frontier_rank_best", "frontier_rank_worst"]].dropna()
    expected = {"sharp": [1, 1, 2], "twin": [1, 1, 2], "blurred": [3, 3, 3], "unfair": [4, 4, 4]}
    assert ranks.T.to_dict("list") == expected
    assert rows.index[rows["frontier_beaten"]].tolist() == ["bound"]
    assert rows.loc["constant", "frontier_area"] == 0.5
    assert rows.loc["twin", "frontier_note"].startswith("within noise of sharp (p 1.000")
    assert rows.loc["sharp", "frontier_note"] == ""


def test_the_positive_rate_is_that_of_the_chosen_runs(contest):
    row = contest.table.set_index(["benchmark", "strategy"]).loc["mild", "sharp"]
    chosen, rates = json.loads(row["chosen"]), []
    for cell in read_cells(contest.page.parent):
        for candidate, run in zip(cell.candidates, cell.folders, strict=True):
            is_ours = (cell.benchmark, cell.strategy) == ("mild", "sharp")
            if is_ours and candidate["setting"] == chosen[str(cell.seed)]:
                groups = lf.load_result(run).groups
                rates.append(np.average(groups["positive_rate"], weights=groups["rows"]))
    assert len(rates) == 4
    assert row["positive_rate"] == pytest.approx(np.mean(rates))


def test_the_setting_to_deploy_follows_the_budget_and_never_the_test_rows(contest, contest_copy):
    assert contest.table["deploy"][0] == '{"proxy": 0.1}'
    bound = contest.table.query("strategy == 'bound'").iloc[0]
    assert json.loads(bound["options"]) | json.loads(bound["deploy"]) == {"proxy": 0, "noise": 3}
    assert ranked(contest_copy, budget=1).table["deploy"][0] == '{"proxy": 1.0}'
    for path in contest_copy.glob("runs/*/result.json"):
        record = json.loads(path.read_bytes())
        record["counts"]["test"] = np.flip(record["counts"]["test"], -1).tolist()
        path.write_text(json.dumps(record))
    before, after = (
        board.table.set_index(["benchmark", "strategy"])["deploy"].to_dict()
        for board in (contest, ranked(contest_copy, budget=0.05))
    )
    assert after == before


def test_a_setting_that_failed_on_a_seed_is_left_out_of_the_frontier(contest_copy):
    cell = next(
        c for c in read_cells(contest_copy) if (c.benchmark, c.strategy) == ("mild", "sharp")
    )
    (cell.folders[2] / "result.json").unlink()
    failure = {"format_version": 1, "status": "failed", "message": "It diverged."}
    (cell.folders[2] / "failure.json").write_text(json.dumps(failure))
    board, ours = ranked(contest_copy), "benchmark == 'mild' and strategy == 'sharp'"
    settings = [json.loads(one)["proxy"] for one in board.frontiers.query(ours)["setting"]]
    assert settings == [0, 0.1, 1]
    assert "leaves out 1 setting(s)" in board.table.query(ours)["frontier_note"].item()
    note = lf.compare(contest_copy, "sharp", "twin")["note"].iloc[-1]
    assert "sharp on mild: 1 run(s) failed: It diverged." in note
    assert "sharp on mild: its frontier leaves out 1 setting(s)" in note


def test_collapsing_where_there_are_no_labels_earns_no_area():
    def counts(correct, accepted):
        cells = np.zeros((3, 2, 3, 2), dtype=int)
        cells[0, :, :2] = [[correct, 100 - correct], [100 - correct, correct]]
        cells[1:, :, 2] = [100 - accepted, accepted]
        return cells

    both, alone = [{0: counts(90, 0), 1: counts(60, 50)}] * 2, [{0: counts(90, 0)}] * 2
    assert Search(both, both, Binary()).area() == pytest.approx(0.6)
    assert Search(alone, alone, Binary()).area() == 0.5


def test_settings_that_miss_the_budget_or_end_at_an_edge_are_warned_of(contest):
    warnings = contest.table.query("benchmark == 'biased'").set_index("strategy")["warning"]
    assert warnings[warnings != ""].index.tolist() == ["unfair"]
    assert "no setting reaches the budget (the least gap is 0.30" in warnings["unfair"]
    assert "edge of its range on every seed (the lowest proxy, 0.8)" in warnings["unfair"]
    overall = contest.overall.set_index("strategy").loc["unfair", "warning"]
    assert "budget (every benchmark)" in overall
    assert overall.endswith("on every seed (biased)")
    for name in ("index.html", "leaderboard.md"):
        assert warnings["unfair"] in (contest.page.parent / name).read_text()


def test_a_search_that_is_cut_short_says_so_then_and_on_every_ranking(
    in_process, tmp_path, caplog, cli
):
    wide = entry(Wide, "wide")
    lf.leaderboard(strategies=[wide], out=tmp_path / "four", **QUICK | {"seeds": 1})
    assert "wide runs only 4 of the 8 settings" in caplog.text
    _, out, _ = cli("leaderboard", "--no-run", "--no-figures", "--out", tmp_path / "four")
    assert "cut short (4 of 8 settings ran)" in out
    caplog.clear()
    for at, (strategy, most) in enumerate([(wide, 1), (wide | {"noise": 0}, 4)]):
        options = QUICK | {"seeds": 1, "settings": most, "out": tmp_path / str(at)}
        assert "cut short" not in lf.leaderboard(strategies=[strategy], **options).table.warning[0]
    assert "runs only" not in caplog.text


def test_own_and_shown_rows_stand_out_on_their_own_frontiers(in_process, tmp_path):
    field = [entry(Rule, "mine"), "constant", "fair_projection"]

    def standing_out(focus):
        (axes,) = frontier_chart.by_strategy(entries, focus).axes
        lines = [line for line in axes.lines if line.get_linewidth() > 2]
        band = np.linspace(0.025, 0.1, 16)
        areas = sorted(np.interp(band, *line.get_data()).mean() for line in lines)
        names = [t.get_text().split()[0] for t in axes.texts if t.get_fontweight() == "bold"]
        assert areas == pytest.approx(sorted(rows.loc[names, "frontier_area"]))
        assert len(axes.texts) == 3
        return set(names)

    board = lf.leaderboard(strategies=field, out=tmp_path, **QUICK)
    rows, entries = (
        board.table.set_index("strategy"),
        read_tracks(tmp_path, 0.05)[0].boards[0].entries,
    )
    assert standing_out(board.focus) == {"mine"}
    assert standing_out(ranked(tmp_path, show="constant").focus) == {"mine", "constant"}


def test_an_unknown_row_to_show_is_refused_before_training(in_process, tmp_path):
    with pytest.raises(lf.ConfigError, match=r"'constnt'.*constant"):
        lf.leaderboard(strategies=["constant"], show=["constnt"], out=tmp_path, **QUICK)
    assert not in_process


def test_every_document_leads_with_the_area_and_says_what_its_interval_means(contest_copy, cli):
    _, terminal, _ = cli("leaderboard", "--no-run", "--no-figures", "--out", contest_copy)
    files = (contest_copy / name for name in ("index.html", "leaderboard.md", "leaderboard.tex"))
    row = pd.read_csv(contest_copy / "overall.csv").iloc[0]
    area, score = (f"{row[name]:.3f}"[1:] for name in ("frontier_area", "fair_accuracy"))
    for text in (terminal, *(file.read_text() for file in files)):
        assert "interval says what other seeds would give on these same datasets." in text
        assert text.index(area) < text.index(score)
