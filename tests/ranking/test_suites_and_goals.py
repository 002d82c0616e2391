"""Which published records a suite is ranked among, and the goal of a ranking that is given none."""

import shutil
from collections import defaultdict

import pytest
import yaml
from rules import STREAM, Aimed, Rule, titled

import lifelong_fair as lf
from lifelong_fair.boards.grid import suite as suite_module
from lifelong_fair.boards.ranking import published
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells

TINY = STREAM | {"rows": 400, "tasks": 4, "title": "synthetic"}
SHARED = {"benchmarks": [TINY], "settings": 1, "seeds": 1, "probes": False, "keep_models": False}
RULE, AIMED = titled(Rule, "rule"), titled(Aimed, "aimed")
PARITY, RECALL = ["demographic_parity", 0.05], ["equal_opportunity", 0.1]
SEEN = {"labelled": "all", "scored": "seen", "criterion": RECALL[0], "budget": RECALL[1]}
SUITES = {
    "core": {"strategies": [RULE, AIMED], "seeds": 2},
    "odds": {"strategies": [AIMED | {"noise": 1}, "constant"], "criterion": "equalised_odds"},
    "late": {
        "strategies": [RULE],
        "label_delay": 1,
        "scored": "live",
        "parts": {"slower": {"options": {"label_delay": 2}}},
    },
    "classes": {"strategies": [RULE, AIMED], "memory": "8MB", **SEEN},
}
AGAIN = {"run": False, "figures": False}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """Its suites and its archives, in the place of ours."""
    folder, boards = tmp_path_factory.mktemp("package"), defaultdict(list)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suite_module, "_SUITES", folder)
        patch.setattr(published, "_folder", lambda: folder)
        for name, content in SUITES.items():
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(SHARED | content))
            lf.run_grid(name, out=folder / "grids" / name)
        lf.run_grid("late", part="slower", out=folder / "grids/late")
        for cell in (cell for grid in folder.glob("grids/*") for cell in read_cells(grid)):
            boards[published.track_name(cell.protocol)].append(cell)
        for track, cells in boards.items():
            Archive.of(cells, folder / published.archive_name("synthetic", track)).write()
        yield folder


def goal(board):
    return board.table[["criterion", "budget"]].iloc[0].tolist()


@pytest.mark.parametrize("name", SUITES)
def test_a_published_suite_ranks_as_its_own_grid_does(package, tmp_path, name):
    options = {"part": "slower"} if name == "late" else {}
    lf.run_grid(name, out=shutil.copytree(package / "grids" / name, tmp_path / "own"), **options)
    own = lf.leaderboard(name, out=tmp_path / "own", **options, **AGAIN).table
    own = own[own["label_delay"].fillna(2) == 2].reset_index(drop=True)
    found = lf.leaderboard(name, published=True, out=tmp_path / "new", **options, **AGAIN).table
    columns = ["track", "strategy", "seeds", "criterion", "budget", "trained_for", "frontier_area"]
    assert found[columns].equals(own[columns])


@pytest.mark.parametrize(("name", "rivals"), [("late", ["rule"]), ("classes", ["aimed", "rule"])])
def test_only_yours_is_trained_beside_a_suite(package, in_process, tmp_path, name, rivals):
    mine = titled(Rule, "mine", noise=1)
    board = lf.leaderboard(name, published=True, strategies=mine, out=tmp_path, figures=False)
    assert [job.name for job in in_process] == ["mine on synthetic, seed 0"]
    assert sorted(board.table["strategy"]) == sorted(["mine", *rivals])
    assert board.table["track"].nunique() == 1
    assert lf.leaderboard(out=tmp_path, **AGAIN).table.equals(board.table)


def test_the_goal_is_the_one_that_the_runs_were_made_for(package, tmp_path):
    grid = shutil.copytree(package / "grids/classes", tmp_path / "grid")
    assert lf.compare(grid, "rule", "aimed")[["criterion", "budget"]].iloc[0].tolist() == RECALL
    archive = next(package.glob("*-all-*"))
    assert goal(lf.leaderboard(merge=archive, out=tmp_path / "a", **AGAIN)) == RECALL
    assert goal(lf.leaderboard(merge=grid, out=tmp_path / "b", **AGAIN)) == RECALL
    assert goal(lf.leaderboard(out=grid, budget=0.2, **AGAIN)) == [RECALL[0], 0.2]
    assert goal(lf.leaderboard(out=grid, **AGAIN)) == [RECALL[0], 0.2]
    assert goal(lf.leaderboard(published=True, out=tmp_path / "c", **AGAIN)) == PARITY


def test_a_grid_or_an_entry_tells_the_goal_that_its_strategy_does_not_read(package, tmp_path):
    grid, entry = tmp_path / "grid", tmp_path / "entry.json.xz"
    lf.run_grid("classes", strategies="rules:Rule", out=grid)
    lf.pack(grid, "rules:Rule", entry, suite="classes")
    for at, source in enumerate((entry, grid)):
        assert goal(lf.leaderboard(merge=source, out=tmp_path / str(at), **AGAIN)) == RECALL
    assert goal(lf.leaderboard(out=grid, **AGAIN)) == RECALL


def test_runs_for_different_goals_need_to_be_told_one(package, tmp_path):
    both = {"merge": [package / "grids/core", package / "grids/classes"], "out": tmp_path}
    with pytest.raises(lf.ConfigError, match=r"parity at 0.05.*opportunity at 0.1. Say which"):
        lf.leaderboard(**both, **AGAIN)
    assert not list(tmp_path.iterdir())
    assert goal(lf.leaderboard(criterion=PARITY[0], budget=0.1, **both, **AGAIN))[1] == 0.1
