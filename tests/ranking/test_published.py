"""The published records themselves, and the README's table of them."""

import re
from math import comb

import numpy as np
import pytest
from recounts import area_by_linear_program, recounted_point

import lifelong_fair as lf
from lifelong_fair.boards.grid.suite import grid_config
from lifelong_fair.boards.ranking.board_folder import read_tracks
from lifelong_fair.boards.ranking.published import every_published, published_of
from lifelong_fair.boards.ranking.search import Search
from lifelong_fair.metrics.classes import Binary
from lifelong_fair.registry import find_class
from lifelong_fair.store.fingerprint import code_facts
from support import ROOT

PAPER = grid_config("paper", {"out": "unused"}).suite
BENCHMARKS, STRATEGIES = (
    [one["name"] for one in part] for part in (PAPER.benchmarks, PAPER.strategies)
)


@pytest.fixture(scope="module")
def everything():
    return every_published()


@pytest.fixture(scope="module")
def archives():
    return {archive.cells[0].benchmark: archive for archive in published_of(BENCHMARKS, [1])}


def recounted(archive, strategy):
    """Its frontier area and its fair accuracy."""
    by_seed = [
        [archive.records[one["run"]]["counts"] for one in cell.candidates]
        for cell in archive.cells
        if cell.strategy == strategy and cell.goal in (None, PAPER.goal)
    ]
    points = [recounted_point(one["test"] for one in own) for own in zip(*by_seed, strict=True)]
    validation = [{at: np.array(one["validation"]) for at, one in enumerate(o)} for o in by_seed]
    choices = zip(by_seed, Search(validation, validation, Binary()).choices, strict=True)
    gap, accuracy = recounted_point(own[at]["test"] for own, (at, _) in choices)
    score = min(accuracy, 0.5 + (accuracy - 0.5) * 0.05 / max(0.05, gap))
    return area_by_linear_program(points), score


def test_the_paper_suite_is_whole(archives):
    for benchmark in BENCHMARKS:
        cells = archives[benchmark].cells
        expected = {(strategy, seed) for strategy in STRATEGIES for seed in PAPER.seed_list}
        assert {(cell.strategy, cell.seed) for cell in cells} >= expected
        assert not archives[benchmark].failures


def test_every_record_is_of_a_strategys_present_version(everything):
    cells = [cell for archive in everything for cell in archive.cells]
    names = {cell.registered_name for cell in cells}
    now = {name: code_facts(find_class("strategy", name)()) for name in names}
    for cell in cells:
        facts = now[cell.registered_name]
        assert cell.strategy_version == facts["strategy_version"], "Run `make publish`."
        # An encoder is part of the id.
        assert cell.strategy_id == facts["strategy_id"] or "perceptron" in str(cell.options)
    assert not any(archive.failures for archive in everything)


def block(page, name):
    text = (ROOT / page).read_text()
    return re.search(f"<!-- generated: {name} -->\n(.*?)\n<!-- end -->", text, re.S)[1]


def areas_in(name):
    return dict(re.findall(r"^\| `(\w+).*?\*\*(.*)\*\*", block("docs/results.md", name), re.M))


def test_the_readme_has_each_scenarios_leader_faruli_baseline_and_bound():
    lines = block("README.md", "headline").splitlines()[2:]
    for line, table in zip(lines, ("still", "live", "incremental"), strict=True):
        shown, means = re.findall(r"`(\w+)` ([\d.]+)", line), areas_in(f"{table} means")
        assert len(shown) == 4
        assert (shown[0], shown[1][0]) == (next(iter(means.items())), "faruli")
        assert set(shown) < set(means.items())


def test_the_docs_live_areas_equal_a_recount_of_whole_streams_and_second_halves(everything):
    (archive,) = (one for one in everything if one.cells[0].benchmark == "gss_party")
    rows = re.findall(r"^\| `(\w+)`.*? \| (.*) \|$", block("docs/results.md", "live areas"), re.M)
    assert len(rows) > 5
    for name, figures in rows:
        by_seed = [archive.records_of(cell) for cell in archive.cells if cell.strategy == name]
        by_setting = [[r["counts"]["test"] for r in own] for own in zip(*by_seed, strict=True)]
        # Of its 33 surveys, the first is not scored.
        areas = [
            area_by_linear_program([recounted_point(c[first:] for c in own) for own in by_setting])
            for first in (1, 17)
        ]
        shown = [float(one) for one in re.findall(r"[\d.]+", figures.split(" | ")[3])]
        assert shown == pytest.approx(areas, abs=5.1e-4), name


def test_the_docs_tables_equal_a_recount_of_the_records(archives):
    means = areas_in("still means")
    rows = re.findall(r"^\| `(\w+)`.*? \| (.*) \|$", block("docs/results.md", "still areas"), re.M)
    assert means.keys() == dict(rows).keys() == {c.strategy for c in archives["adult"].cells}
    for name, figures in rows:
        areas = [recounted(archives[one], name)[0] for one in BENCHMARKS]
        shown = [float(figure) for figure in (means[name], *figures.split(" | "))]
        assert shown == pytest.approx([np.mean(areas), *areas], abs=5.1e-4), name


def test_the_docs_say_exactly_what_is_missing(everything, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.publish.coverage import missing

    cells = [cell for archive in everything for cell in archive.cells]
    assert missing(cells) == block("docs/results.md", "missing")
    fewer = [c for c in cells if (c.benchmark, c.strategy, c.seed) != ("dutch", "faruli", 7)]
    assert "| `core` | `dutch` | `faruli` | 7 |" in missing(fewer)


def test_a_published_board_ranks_as_the_recount_does(archives, tmp_path):
    options = {"benchmarks": "adult", "labelled": 1, "figures": False}
    table = lf.leaderboard(published=True, run=False, out=tmp_path, **options).table
    for row in table.itertuples():
        found = row.frontier_area, row.fair_accuracy
        assert found == pytest.approx(recounted(archives["adult"], row.strategy)), row.strategy
    rates = lf.compare(tmp_path, "low_rate", "faruli", metric="positive_rate")
    assert rates["words"].iloc[-1] == "low_rate is lower than faruli, beyond noise"


def test_kendalls_tau_is_one_where_every_seed_gives_the_same_order(planted, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.publish import agreement

    (track,) = read_tracks(planted.page.parent, 0.05)
    field = agreement.ranked_field(track.boards)
    assert field.keys() == {"sharp", "twin", "blurred", "unfair"}
    seeds = len(field["sharp"][0].records)
    apart = {title: field[title] for title in ("sharp", "blurred")}
    assert agreement.taus(apart, "frontier_area") == pytest.approx([1] * comb(seeds, seeds // 2))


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
