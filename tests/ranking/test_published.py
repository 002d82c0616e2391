"""The published records themselves, and the README's table of them."""

import re
from itertools import product

import numpy as np
import pytest
from recounts import area_by_linear_program, recounted_point

import lifelong_fair as lf
from lifelong_fair.objectives.binary import Binary
from lifelong_fair.ranking.board_folder import read_tracks
from lifelong_fair.ranking.boards import base_title
from lifelong_fair.ranking.published_records import published_of
from lifelong_fair.ranking.search import select
from lifelong_fair.registry import find_class
from lifelong_fair.report.display import views
from lifelong_fair.store.fingerprint import code_facts
from lifelong_fair.sweep.suite import grid_config
from support import ROOT

PAPER = grid_config("paper", {"out": "unused"}).suite
BENCHMARKS, STRATEGIES = (
    [one["name"] for one in part] for part in (PAPER.benchmarks, PAPER.strategies)
)


@pytest.fixture(scope="module")
def everything():
    return published_of((), [1, "all"])


@pytest.fixture(scope="module")
def archives():
    return {archive.cells[0].benchmark: archive for archive in published_of(BENCHMARKS, [1])}


def recounted(archive, strategy):
    """Its frontier area and its fair accuracy."""
    by_seed = [
        [archive.records[one["run"]]["counts"] for one in cell.candidates]
        for cell in archive.cells
        if cell.strategy == strategy
    ]
    points = [recounted_point(one["test"] for one in own) for own in zip(*by_seed, strict=True)]
    gap, accuracy = recounted_point(
        own[select([{at: np.array(one["validation"]) for at, one in enumerate(own)}], Binary())[0]][
            "test"
        ]
        for own in by_seed
    )
    score = min(accuracy, 0.5 + (accuracy - 0.5) * 0.05 / max(0.05, gap))
    return area_by_linear_program(points), score


def test_the_paper_suite_is_whole(archives):
    for benchmark in BENCHMARKS:
        cells = archives[benchmark].cells
        expected = {(strategy, seed) for strategy in STRATEGIES for seed in PAPER.seed_list}
        assert {(cell.strategy, cell.seed) for cell in cells} == expected
        assert not archives[benchmark].failures


def test_the_full_suite_is_whole(everything):
    full = grid_config("full", {"out": "unused"}).suite
    held = {
        (cell.benchmark, str(cell.protocol["labelled"]), cell.strategy, cell.seed)
        for archive in everything
        for cell in archive.cells
    }
    benchmarks, strategies = (
        [one["name"] for one in part] for part in (full.benchmarks, full.strategies)
    )
    assert held >= {
        *product(benchmarks, ["1"], STRATEGIES, full.seed_list),
        *product(benchmarks, ["all"], strategies, full.seed_list),
    }
    assert not any(archive.failures for archive in everything)


def test_a_record_of_a_strategys_present_version_is_of_that_strategy(everything):
    cells = [cell for archive in everything for cell in archive.cells]
    now = {name: code_facts(find_class("strategy", name)()) for name in {c.strategy for c in cells}}
    for cell in cells:
        facts = now[cell.strategy]
        assert cell.strategy_version <= facts["strategy_version"]
        is_present = cell.strategy_version == facts["strategy_version"]
        assert (cell.strategy_id == facts["strategy_id"]) == is_present


def test_the_readmes_table_equals_a_recount_of_the_records(archives):
    pattern = r"^\| `(\w+).*?`.*? \| \*\*(.*)\*\* \| .*? \| .*? \| (.*) \|$"
    rows = re.findall(pattern, (ROOT / "README.md").read_text(), re.M)
    assert sorted(name for name, *_ in rows) == sorted(STRATEGIES)
    for name, mean, rest in rows:
        areas, scores = np.transpose([recounted(archives[one], name) for one in BENCHMARKS])
        shown = [float(figure) for figure in (mean, *rest.split(" | "))]
        assert shown == pytest.approx([areas.mean(), scores.mean(), *areas], abs=5.1e-4), name


def test_the_paper_suite_ranks_as_an_independent_computation_found(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.publish import agreement, tables

    options = {"benchmarks": BENCHMARKS, "labelled": 1, "figures": False}
    board = lf.leaderboard(published=True, run=False, out=tmp_path, **options)
    areas = board.overall.set_index("strategy")["frontier_area"].rename(base_title)
    names = [*agreement.FAIR, "parity_shift", "fair_mtl_deep"]
    expected = [0.670, 0.667, 0.658, 0.658, 0.653, 0.648, 0.645, 0.640, 0.701, 0.720]
    assert areas[names].round(3).tolist() == expected
    assert board.overall["frontier_note"][0].startswith(
        "ahead of gap_replay (version 1) beyond noise"
    )
    words = lf.compare(tmp_path, "gap_replay", "faruli")["words"].iloc[-1]
    assert "once all 120 pairs are allowed for. As one comparison" in words
    rates = lf.compare(tmp_path, "low_rate", "faruli", metric="positive_rate")
    assert rates["words"].iloc[-1] == "low_rate is lower than faruli (version 1), beyond noise"
    table = agreement.table(read_tracks(tmp_path, 0.05)[0].boards)
    assert re.findall(r"([\d.]+) \| ([\d.]+) \|", table)[:2] == [("0.19", "0.61"), ("6", "14")]
    assert table in (page := (ROOT / "docs/results.md").read_text())
    assert all(tables.in_detail([one]) in page for one in views(board)[0].boards)


def test_a_fresh_run_still_gives_its_published_record(archives):
    """A closed form, so that only the data, the split, the encoding or the counting can move it."""
    archive = archives["adult"]
    (cell,) = (c for c in archive.cells if (c.strategy, c.seed) == ("fair_projection", 3))
    candidate = cell.candidates[1]
    fresh = lf.run("adult", {"name": cell.strategy, **candidate["setting"]}, seed=3, probes=False)
    published = archive.records[candidate["run"]]
    for key in ("data_fingerprint", "protocol_version"):
        assert fresh.record[key] == published[key]
    moved = np.subtract(fresh.record["counts"]["test"], published["counts"]["test"])
    assert np.abs(moved).sum() <= 4  # Another processor may round a row or two across.
