"""The command that the page gives for a row makes the very runs that the row is ranked on."""

import shlex

import pytest
from grids import cells_in, ranked
from pages import views_in
from rules import STREAM, Aimed, Offline, Rule, titled

import lifelong_fair as lf
from lifelong_fair.boards.grid.plan import plan
from lifelong_fair.boards.grid.suite import grid_config
from lifelong_fair.boards.ranking import published
from lifelong_fair.cli.parser import parse
from lifelong_fair.store.archive import Archive
from support import QUICK_FARULI, ROLES, applicants, slow

SMALL = STREAM | {"rows": 400, "tasks": 4, "title": "a $(stream)"}
QUICK = {"benchmarks": [SMALL], "seeds": 1, "probes": False}
CASES = {
    "awkward names": {"strategies": [titled(Rule, 'it\'s "mine"; ls', noise=0.5)]},
    "cut short": {"strategies": ["rules:Wide"], "settings": 3, "seeds": [7, 3]},
    "a built-in under its own title": {
        "strategies": [QUICK_FARULI | {"title": "faruli", "fairness_weight": 3.0}],
        "lookahead": 1,
        "sensitive_input": True,
    },
    "live": {
        "strategies": [titled(Aimed, "aimed"), titled(Offline, "bound")],
        **{"label_delay": 2, "labels_of": 0.5, "scored": "live", "budget": 0.1, "settings": 1},
    },
    "class-incremental": {
        "strategies": ["rules:Aimed", "constant"],
        **{"labelled": "all", "scored": "seen", "memory": "1.5MB", "order": "shuffled"},
        **{"criterion": "equal_opportunity", "first_seed": 100, "threads": 2},
    },
    "own data, on fewer seeds": {
        "strategies": ["constant"],
        "benchmarks": [SMALL, {"data": "my rows.csv", "drop": ["salary"], "title": "own", **ROLES}],
        **{"seeds": 2, "parts": {"few": {"benchmarks": ["own"], "seeds": 1}}, "probes": True},
    },
}


def runs_in(out, **wanted):
    return {folder.name for cell in cells_in(out, **wanted) for folder in cell.folders}


def rows_of(board):
    return views_in(board.page.read_text())[0]["rows"]


@pytest.mark.parametrize("case", CASES)
def test_a_row_s_command_makes_its_runs_and_its_figures(case, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    applicants().to_csv("my rows.csv", index=False)
    board = lf.leaderboard(out="first", **QUICK | CASES[case])
    for row in rows_of(board):
        for line in row["command"].splitlines():
            status, _, err = cli(*shlex.split(line)[1:])
            assert status == 0, err
        first, again = (
            runs_in(tmp_path / out, strategy=row["strategy"]) for out in ("first", "runs/again")
        )
        assert set() < first == again
    again = ranked(tmp_path / "runs/again").table
    same = ["track", "benchmark", "strategy", "budget", "criterion", "frontier_area"]
    assert again[same].equals(board.table[same])


def test_runs_for_one_budget_are_ranked_again_at_the_page_s(tmp_path):
    lf.run_grid(strategies=["rules:Aimed"], settings=1, budget=0.2, out=tmp_path, **QUICK)
    (row,) = rows_of(ranked(tmp_path, budget=0.1))
    trains, ranks = row["command"].splitlines()
    assert "--budget 0.2" in trains
    assert "--no-run --criterion demographic_parity --budget 0.1" in ranks


def test_an_earlier_version_has_no_command(tmp_path, monkeypatch):
    lf.run_grid(strategies=["constant"], out=tmp_path, **QUICK)
    monkeypatch.setattr("lifelong_fair.boards.report.commands.built_in_version", lambda _: 99)
    (row,) = rows_of(ranked(tmp_path))
    assert "command" not in row
    assert "earlier version" in row["whyNoCommand"]


@pytest.mark.parametrize("every", [False, slow(True)])
def test_a_published_row_s_command_plans_its_published_runs(every, tmp_path):
    archive = Archive.read(published._folder() / published.archive_name("adult", 1))
    board = ranked(tmp_path, suite="core", published=True, benchmarks="adult")
    rows = [row for row in rows_of(board) if every or row["strategy"] in ("faruli", "blind_shift")]
    assert len(rows) >= 2
    for row in rows:
        _, flags = parse(shlex.split(row["command"])[1:])
        assert flags["strategies"] == [row["strategy"]]
        planned = plan(grid_config(None, flags | {"seeds": flags["seeds"][0]}))
        own = (cell for cell in archive.cells if cell.strategy == row["strategy"])
        due = {one["run"] for cell in own for one in cell.candidates}
        assert {job.folder.name for job in planned.jobs} == due
