"""The published boards as the site has them, and an entry's way on to them."""

import json
import lzma
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from grids import cells_in, ranked
from pages import scenarios_in, views_in
from rules import STREAM

import lifelong_fair as lf
from lifelong_fair.boards.ranking import published
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells
from support import ROOT

MINE = """
import lifelong_fair as lf

class Mine(lf.Strategy):
    def learn(self, step, fit):
        pass

    def forward(self, x):
        return x[:, 0]
"""
BASE = {
    "benchmarks": [STREAM | {"rows": 300, "tasks": 4, "title": "made"}],
    **{"strategies": ["constant"], "seeds": 2, "settings": 1, "probes": False},
}
LIVE = {"label_delay": 1, "scored": "live", "parts": {"slow": {"options": {"label_delay": 2}}}}
SEEN = {"labelled": "all", "scored": "seen", "criterion": "equal_opportunity", "memory": "8MB"}
SUITES = {"first": {}, "late": LIVE, "seen": SEEN, "unrun": {"labelled": "all"}}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A checkout with small suites of its own. All but one have records."""
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)
    from scripts.site import boards

    for folder in ("suites", "published"):
        Path(folder).mkdir()
    monkeypatch.setattr("lifelong_fair.boards.grid.suite._SUITES", tmp_path / "suites")
    monkeypatch.setattr(published, "_folder", lambda: tmp_path / "published")
    monkeypatch.setattr(boards.coverage, "PUBLISHED_SUITES", tuple(SUITES))
    for name, options in SUITES.items():
        Path(f"suites/{name}.yaml").write_text(yaml.safe_dump(BASE | options))
    for at, (suite, part) in enumerate([("first", None), ("late", "slow"), ("seen", None)]):
        lf.run_grid(suite, part=part, out=str(at))
        cells = read_cells(Path(str(at)))
        name = published.archive_name("made", published.track_name(cells[0].protocol))
        Archive.of(cells, Path("published", name)).write()
    Path("mine.py").write_text(MINE)
    return boards


def packed(suite, part=None):
    lf.run_grid(suite, part=part, strategies="mine.py:Mine", out=f"mine-{suite}")
    entry = lf.pack(f"mine-{suite}", "mine.py:Mine", f"{suite}.json.xz", suite=suite, part=part)
    return entry.archive.path


def test_an_entry_of_each_scenario_joins_its_board(site, cli, monkeypatch):
    from scripts.site.enter import enter

    for suite, part in {"first": None, "late": "slow", "seen": None}.items():
        enter(packed(suite, part), trust_code=True)
    html = site.boards_page()
    tabs = {one["name"]: [own["name"] for own in one["boards"]] for one in scenarios_in(html)}
    assert tabs == {"Transfer": ["first"], "Live": ["late-slow"], "Class-incremental": ["seen"]}
    for view, suite in zip(views_in(html), SUITES, strict=False):
        mine, constant = view["rows"]
        assert (mine["strategy"], constant["strategy"]) == ("Mine", "constant")
        due = ranked(Path(f"mine-{suite}")).table["frontier_area"][0]
        assert mine["area"][0] == pytest.approx(due, abs=1e-6)

    theirs = {run.name for cell in cells_in(Path("mine-seen")) for run in cell.folders}
    Path("mine.py").unlink()
    for line in mine["command"].splitlines():
        program, *words = shlex.split(line, comments=True)
        assert not (monkeypatch.chdir(*words) if program == "cd" else cli(*words)[0])
    assert {run.name for run in Path("runs/again/runs").iterdir()} == theirs


def test_only_a_verified_entry_with_a_free_title_is_added(site, monkeypatch):
    from scripts.site import enter

    def refusal(*words):
        before = set(Path("published").rglob("*"))
        monkeypatch.setattr(sys, "argv", ["enter", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            enter.main()
        assert set(Path("published").rglob("*")) == before
        return stop.value.code

    def altered(change):
        change(stored := json.loads(lzma.decompress(entry.read_bytes())))
        Path("altered.json.xz").write_bytes(lzma.compress(json.dumps(stored).encode()))
        return "altered.json.xz", "--trust-code"

    entry = packed("first")
    assert "add --trust-code" in refusal(entry)
    other_code = {"mine.py": MINE.replace("x[:, 0]", "x[:, 1]")}
    assert "failed a check" in refusal(*altered(lambda one: one["entry"].update(source=other_code)))
    assert "the site has first" in refusal(*altered(lambda one: one["entry"].update(suite="x")))
    lf.pack("0", "constant", "constant.json.xz", suite="first")
    assert "called 'constant' itself" in refusal("constant.json.xz", "--trust-code")
    enter.enter(entry, trust_code=True)
    assert "delete it first" in refusal(entry, "--trust-code")
