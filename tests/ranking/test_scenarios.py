"""Boards of runs with late labels, or that are scored as they go."""

import pandas as pd
import pytest
import yaml
from grids import cells_in, ranked
from pages import text_of
from recounts import area_by_linear_program, recounted_point
from rules import Aimed, Offline, Rule, titled
from wandb_files import read_runs

import lifelong_fair as lf
from lifelong_fair.boards.ranking import published
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells
from support import slow

STREAM = {"name": "synthetic", "rows": 800, "tasks": 5, "features": 3, "title": "stream"}
SUITE = {
    "benchmarks": [STREAM],
    "strategies": [titled(Rule, "rule"), titled(Offline, "bound", proxy=0.1)],
    "seeds": 2,
    "probes": False,
    "label_delay": 1,
    "scored": "live",
    "parts": {"slower": {"options": {"label_delay": 3}}},
}
SEEN = SUITE | {"label_delay": None, "labelled": "all", "scored": "seen", "order": "shuffled"}
QUIET = {"figures": False, "keep_models": False}


def records(cell):
    return [lf.load_result(folder).record for folder in cell.folders]


def test_a_live_board_ranks_the_decisions_of_the_day_and_draws_them(tmp_path):
    board = lf.leaderboard(SUITE, out=tmp_path, keep_models=False, figures=True)
    table, cells = board.table.set_index("strategy"), cells_in(tmp_path, strategy="rule")
    by_setting = zip(*map(records, cells), strict=True)
    points = [recounted_point([one["counts"]["test"][1:] for one in own]) for own in by_setting]
    assert table.loc["rule", "frontier_area"] == pytest.approx(area_by_linear_program(points))
    assert table.loc["rule", ["tasks", "scored", "label_delay"]].tolist() == [4, "live", 1]
    assert pd.isna(table.loc["bound", "frontier_rank"])
    assert "scored live, labels 1 step late" in text_of(board.page)
    assert [path.name for path in tmp_path.glob("figures/*/st*.png")] == ["stream.png"]


def test_a_benchmark_is_published_once_for_each_scenario(tmp_path, monkeypatch, in_process):
    monkeypatch.setattr(published, "_folder", lambda: tmp_path)
    small = SUITE | {"seeds": 1, "settings": 1, "strategies": [titled(Rule, "rule")]}
    for delay in (1, 3):
        lf.run_grid(small, label_delay=delay, out=tmp_path / str(delay))
        cells = read_cells(tmp_path / str(delay))
        name = published.archive_name("stream", published.track_name(cells[0].protocol))
        Archive.of(cells, tmp_path / name).write()
    in_process.clear()
    board = lf.leaderboard(small, published=True, out=tmp_path / "beside", **QUIET)
    assert (board.table["label_delay"].tolist(), in_process) == ([1], [])
    alone = ranked(tmp_path / "alone", published=True, label_delay=3, scored="live")
    assert alone.table["label_delay"].tolist() == [3]


def test_runs_of_other_scenarios_never_share_a_board(tmp_path):
    one_seed = SUITE | {"seeds": 1, "settings": 1, "out": tmp_path}
    for options in ({}, {"part": "slower"}, {"labels_of": "approved"}, {"memory": "1.5MB"}):
        lf.run_grid(one_seed, **options)
    lf.run_grid(one_seed, scored="end")
    assert sorted(set(ranked(tmp_path).table["track"].str.removesuffix(", one setting each"))) == [
        "labels 1 step late",
        "scored live, labels 1 step late",
        "scored live, labels 1 step late, memory of 1,500,000 bytes",
        "scored live, labels 1 step late, of approved rows only",
        "scored live, labels 3 steps late",
    ]
    assert len({cell.folders[0] for cell in cells_in(tmp_path, strategy="bound")}) == 2
    with pytest.raises(lf.ConfigError, match="No record here was run with --scored seen"):
        ranked(tmp_path, scored="seen")


def test_a_grid_refuses_a_scenario_before_it_runs_anything(tmp_path):
    with pytest.raises(lf.ConfigError, match=r"stream: .* The longest delay is 3"):
        lf.run_grid(SUITE, label_delay=4, out=tmp_path)
    with pytest.raises(lf.ConfigError, match="not published with --labelled 1 --label-delay 1"):
        lf.leaderboard(SUITE, benchmarks="adult", scored="end", published=True, out=tmp_path)
    assert not list(tmp_path.glob("runs/*"))


def test_a_board_pools_the_tasks_so_far_as_a_run_does(tmp_path):
    strategies = [titled(Aimed, "aimed", noise=1.0)]
    table = lf.leaderboard(SEEN, strategies=strategies, out=tmp_path, **QUIET).table
    pooled = lf.pool([lf.load_result(cell.folders[0]) for cell in cells_in(tmp_path)])
    for name in ("fair_accuracy", "balanced_accuracy", "dp_gap_corrected", "chance"):
        assert table[name][0] == pytest.approx(pooled[name].value)


@pytest.mark.parametrize("suite", [SUITE, slow(SEEN)], ids=["live", "seen"])
def test_an_entry_is_held_to_its_suite_s_scenario(tmp_path, suite, cli):
    for name, content in {"own": suite, "other": suite | {"scored": "end"}}.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(content))
    lf.run_grid(suite, strategies="rules:Rule", out=tmp_path / "runs")
    entry = tmp_path / "entry.json.xz"
    lf.pack(tmp_path / "runs", "rules:Rule", entry, suite=tmp_path / "own.yaml")
    status, out, _ = cli(
        "verify", entry, "--suite", tmp_path / "other.yaml", "--out", tmp_path / "v"
    )
    assert status == 1
    assert f"Its scored is {suite['scored']}" in out
    merged = lf.leaderboard(run=False, merge=entry, out=tmp_path / "merged", figures=False)
    assert merged.table["frontier_area"].equals(ranked(tmp_path / "runs").table["frontier_area"])


@pytest.mark.slow
def test_wandb_gets_the_scenario_and_each_task_s_figures_of_its_day(tmp_path):
    stream = {key: value for key, value in STREAM.items() if key != "title"}
    result = lf.run(stream, Rule, label_delay=1, scored="live", wandb="p", out=tmp_path)
    (run,) = read_runs(tmp_path)
    assert (run.config["label_delay"], run.config["scored"]) == (1, "live")
    logged = [one["test/balanced_accuracy"] for one in run.history if "test/dp_gap" in one]
    assert logged[1:] == pytest.approx(result.per_task["balanced_accuracy"][1:].tolist())
    assert run.summary["fair_accuracy"] == pytest.approx(result.metrics["fair_accuracy"])
