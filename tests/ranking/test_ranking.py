import json
import shutil

import numpy as np
import pandas as pd
import pytest
from grids import cells_in, flip_test_predictions, ranked
from pages import text_of
from rules import STREAM, Broken, FailsOnSeedOne, Offline, Rule, Sighted, titled

import lifelong_fair as lf
from support import TESTS

FIELD = [
    titled(Rule, "fair"),
    titled(Rule, "twin", proxy=0, noise=1e-9),
    titled(Rule, "unfair", proxy=1),
    titled(Sighted, "sighted", proxy=0),
    titled(Offline, "bound", proxy=0, noise=3),
    titled(FailsOnSeedOne, "flaky", proxy=0),
    titled(Broken, "broken", proxy=0),
    "finetune",
    "constant",
]
PLAIN = {"probes": False, "figures": False}


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    out = tmp_path_factory.mktemp("board")
    return lf.leaderboard(benchmarks=STREAM, strategies=FIELD, seeds=3, out=out, **PLAIN)


@pytest.fixture
def rows(board):
    return board.table.set_index("strategy")


@pytest.fixture
def copy(board, tmp_path):
    return shutil.copytree(board.page.parent, tmp_path / "copy")


def small(out, strategies=(FIELD[2],), **options):
    given = {"benchmarks": STREAM | {"rows": 200}, "seeds": 1} | options
    return lf.leaderboard(strategies=strategies, out=out, **PLAIN | given)


def test_the_score_equals_a_recount_from_the_chosen_runs_predictions(board, rows):
    accuracies, squares = [], []
    for cell in cells_in(board.page.parent, strategy="unfair"):
        for _, task in lf.load_result(cell.folders[0]).predictions.groupby("task"):
            hits = (task["label"] == task["prediction"]).groupby(task["label"]).mean()
            rates = task.groupby("group")["prediction"].agg(["mean", "sem"])
            accuracies.append(hits.mean())
            squares.append(np.ptp(rates["mean"]) ** 2 - (rates["sem"] ** 2).sum())
    expected = 0.5 + (np.mean(accuracies) - 0.5) * 0.05 / np.sqrt(np.mean(squares))
    row = rows.loc["unfair"]
    assert row["fair_accuracy"] == pytest.approx(expected, abs=1e-4)
    assert row["fair_accuracy_low"] < expected < row["fair_accuracy_high"] < expected + 0.02


def test_the_planted_order_is_found_and_kinds_are_ranked_apart(rows):
    assert rows["rank"].dropna().to_dict() == {"fair": 1, "twin": 1, "unfair": 3, "sighted": 1}
    assert json.loads(rows.loc["fair", "chosen"]) == {seed: {"proxy": 0} for seed in "012"}
    kinds = rows.loc[["sighted", "bound", "constant"], ["kind", "predicts_from", "lookahead"]]
    assert kinds.to_numpy().tolist() == [
        ["sees group", "x, group", "none"],
        ["upper bound", "x", "offline"],
        ["floor", "x", "none"],
    ]
    assert rows["beaten"][rows["beaten"]].index.tolist() == ["bound"]
    assert "beaten by" in rows.loc["bound", "note"]
    assert "sighted" not in rows.loc["bound", "note"]


def test_paired_comparisons_tell_noise_from_a_real_difference(board):
    verdicts = board.comparisons.query("benchmark != '(all)'").set_index(["strategy", "other"])
    pairs = [("fair", "twin"), ("fair", "unfair"), ("unfair", "fair")]
    assert verdicts.loc[pairs, "verdict"].tolist() == ["noise", "better", "worse"]
    # Against a score without noise, a difference has the other score's own interval.
    low = board.table.set_index("strategy").loc["fair", "fair_accuracy_low"]
    assert verdicts.loc[("fair", "constant"), "difference_low"] == pytest.approx(low - 0.5)


def test_fewer_seeds_or_settings_and_a_noisy_gap_are_marked(tmp_path):
    small(tmp_path, [titled(Rule, "long")], seeds=2, settings=2)
    rows = small(tmp_path, [titled(Rule, "short", proxy=0)], settings=2).table.set_index("strategy")
    assert rows["incomplete"].to_dict() == {"long": False, "short": True}
    assert "on 1 of 2 seeds; with 1 of 2 settings" in rows.loc["short", "note"]
    assert rows["gap_is_noisy"].all()
    assert "scores are noisy" in text_of(tmp_path / "index.html")
    assert (tmp_path / "leaderboard.tex").read_text().count(r"\ddagger}$} & ") == 1
    assert not ranked(tmp_path, budget=0.5).table["gap_is_noisy"].any()
    assert set(ranked(tmp_path).table["budget"]) == {0.5}


def test_a_plug_in_may_move_and_a_changed_one_replaces_its_row(in_process, tmp_path, caplog):
    def mine(machine, **options):
        (tmp_path / machine).mkdir(exist_ok=True)
        source = shutil.copy(TESTS / "rules.py", tmp_path / machine)
        return [{"name": f"{source}:Rule", "title": "mine", "proxy": 0, **options}]

    toy = STREAM | {"rows": 200, "title": "toy"}
    small(tmp_path / "a", mine("a"), benchmarks=toy)
    small(tmp_path / "b", mine("b"), benchmarks=toy, merge=tmp_path / "a")
    assert len(in_process) == 1
    table = small(tmp_path / "b", mine("b", noise=1), benchmarks=toy).table
    assert table[["benchmark", "strategy"]].to_numpy().tolist() == [["toy", "mine"]]
    assert "replace their earlier results: mine on toy" in caplog.text


def test_failed_and_inapplicable_runs_are_shown_and_not_ranked(board, rows):
    shown = rows.loc[["broken", "finetune", "flaky"]]
    assert shown["status"].tolist() == ["failed", "inapplicable", "partial"]
    assert shown["seeds"].tolist() == [0, 0, 2]
    assert shown["fair_accuracy"].isna().tolist() == [True, True, False]
    assert "no result on seed 1" in rows.loc["flaky", "note"]
    assert "--labelled all" in rows.loc["finetune", "note"]
    assert board.failures == 4


def test_the_csv_has_the_fixed_columns(board):
    stored = pd.read_csv(board.page.parent / "leaderboard.csv")
    assert list(stored)[:3] == ["benchmark", "strategy", "seeds"]
    for metric in ("fair_accuracy", "accuracy", "auc", "dp_gap", "dp_ratio", "eo_gap"):
        pd.testing.assert_series_equal(stored[metric], board.table[metric])
        assert not (stored[f"{metric}_low"] > stored[metric]).any()
        assert not (stored[f"{metric}_high"] < stored[metric]).any()


def test_another_budget_chooses_and_ranks_again_without_training(copy, in_process):
    options = {"benchmarks": STREAM, "strategies": FIELD[:3], "seeds": 3, **PLAIN}
    rows = lf.leaderboard(out=copy, budget=1, **options).table.set_index("strategy")
    assert not in_process
    assert json.loads(rows.loc["fair", "chosen"])["0"] == {"proxy": 1}
    assert rows.loc["unfair", "fair_accuracy"] == rows.loc["unfair", "balanced_accuracy"] > 0.85


def test_test_rows_choose_nothing(copy, rows):
    flip_test_predictions(copy)
    flipped = ranked(copy).table.set_index("strategy")
    assert flipped.loc["fair", "fair_accuracy"] < 0.5
    assert flipped["chosen"].to_dict() == rows["chosen"].to_dict()


def test_a_seed_whose_settings_are_not_all_done_is_left_out(copy):
    cell = cells_in(copy, strategy="fair")[0]
    shutil.rmtree(cell.folders[1])
    row = ranked(copy).table.set_index("strategy").loc["fair"]
    assert (row["seeds"], row["status"]) == (2, "partial")
    assert "1 run(s) not done yet" in row["note"]


@pytest.mark.slow
@pytest.mark.parametrize("by_copying", [False, True])
def test_folders_from_two_machines_merge_to_one_run_on_both_seeds(in_process, tmp_path, by_copying):
    whole = small(tmp_path / "whole", seeds=2)
    small(tmp_path / "parts/a")
    small(tmp_path / "parts/b", first_seed=1)
    in_process.clear()
    for part in "ab" if by_copying else "":
        shutil.copytree(tmp_path / "parts" / part, tmp_path / "both", dirs_exist_ok=True)
    both = small(tmp_path / "both", seeds=2, merge=[] if by_copying else [tmp_path / "parts"])
    assert not in_process
    assert both.table.drop(columns="train_seconds").equals(
        whole.table.drop(columns="train_seconds")
    )


def test_other_data_protocols_and_versions_are_never_ranked_together(frame, tmp_path):
    roles = {"label": "hired", "sensitive": "sex", "task": "city"}
    one, edited = (lf.OwnData(data=rows, **roles) for rows in (frame, frame[1:]))
    small(tmp_path / "a", benchmarks=one)
    small(tmp_path / "b", benchmarks=edited, first_seed=1)
    small(tmp_path / "c", benchmarks=one, labelled="all", first_seed=2)
    small(tmp_path / "d", benchmarks=one, order="shuffled", first_seed=3)
    small(tmp_path / "e", benchmarks=one, settings=1, first_seed=4)
    small(tmp_path / "f", [titled(Sighted, "unfair", proxy=1)], benchmarks=one)
    table = ranked(tmp_path / "all", merge=[tmp_path / name for name in "abcdef"]).table
    assert table["seeds"].tolist() == [1] * 6
    assert table["track"].nunique() == 4
    assert len(table.groupby(["track", "benchmark"])) == 5
    assert table["strategy"].str.contains(r"\(version \w{6}\)").sum() == 3


@pytest.mark.slow
def test_over_benchmarks_the_mean_score_and_rank_need_every_one(tmp_path):
    field = [titled(Rule, "fair", proxy=0), titled(Rule, "greedy", proxy=1)]
    streams = [STREAM, STREAM | {"bias": 0}]
    small(tmp_path, field, benchmarks=streams, seeds=2)
    found = small(tmp_path, [titled(Rule, "late", proxy=0.1)], benchmarks=streams[0], seeds=2)
    overall = found.overall.set_index("strategy")
    means = found.table.groupby("strategy")["fair_accuracy"].mean()
    for name in ("fair", "greedy"):
        assert overall.loc[name, "fair_accuracy"] == pytest.approx(means[name])
        assert overall.loc[name, "mean_rank"] == 1.5
    assert overall.loc["late", ["rank", "fair_accuracy"]].isna().all()
    assert overall.loc["late", "note"].startswith("scored on 1 of 2 benchmarks")
    assert "All benchmarks" in (tmp_path / "leaderboard.md").read_text()


def test_the_command_prints_the_ranking_and_where_the_report_is(cli, copy):
    status, out, _ = cli("leaderboard", "--no-run", "--no-figures", "--out", copy)
    assert status == 0
    assert out.index(" fair ") < out.index(" unfair ") < out.index(" constant ")
    assert out.endswith(f"The report: {copy}/index.html\n")


def test_bad_input_is_one_message(refusal, copy, tmp_path):
    words = ["leaderboard", "--no-run", "--out", tmp_path / "new"]
    assert "holds no results" in refusal(*words)
    assert "holds no results" in refusal(*words, "--merge", tmp_path / "absent")
    assert "--budget" in refusal(*words, "--budget", 5)
    assert "WANDB_ENTITY" in refusal(*words, "--wandb", "team/project")
    assert not (tmp_path / "new").exists()
    record = next(copy.glob("runs/*/result.json"))
    record.write_bytes(record.read_bytes()[:300])
    assert "result.json is damaged" in refusal(*words, "--merge", copy)
    cell = next(copy.glob("cells/*.json"))
    cell.write_text(cell.read_text().replace('"run": "', '"run": "../'))
    assert f"{cell.name} is damaged" in refusal(*words, "--merge", copy)


def test_a_numeric_benchmark_is_refused(frame, tmp_path):
    data = lf.OwnData(data=frame, label="skill", sensitive="sex", task="city", target="numeric")
    with pytest.raises(lf.ConfigError, match="label is numeric"):
        small(tmp_path, ["constant"], benchmarks=data)
