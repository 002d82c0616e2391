"""The published records themselves, and the README's table of them."""

import re
from itertools import product

import numpy as np
import pytest

import lifelong_fair as lf
from lifelong_fair.grid.suite import grid_config
from lifelong_fair.ranking.published_records import published_of
from lifelong_fair.ranking.selection import select
from lifelong_fair.registry import find_class
from lifelong_fair.runner.fingerprint import source_fingerprint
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
    """The score from its definition. Every benchmark has two groups."""
    accuracies, squares = [], []
    for cell in (cell for cell in archive.cells if cell.strategy == strategy):
        counts = [archive.records[one["run"]]["counts"] for one in cell.candidates]
        chosen = select({at: np.array(one["validation"]) for at, one in enumerate(counts)}, 0.05)
        test = np.array(counts[chosen]["test"])[:, :, :2]
        rows, by_label, by_group = test.sum((1, 2, 3)), test.sum(1), test.sum(2)
        recalls = by_label.diagonal(axis1=1, axis2=2) / by_label.sum(2)
        accuracies.append(np.average(recalls.mean(1), weights=rows))
        n = by_group.sum(2)
        p = by_group[..., 1] / n
        q = (p[:, 0] - p[:, 1]) ** 2 - (p * (1 - p) / (n - 1)).sum(1)
        squares.append(np.average(q, weights=rows))
    accuracy, gap = np.mean(accuracies), max(0, np.mean(squares)) ** 0.5
    return min(accuracy, 0.5 + (accuracy - 0.5) * 0.05 / max(0.05, gap))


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


def test_the_records_are_of_the_strategies_as_they_are_now(everything):
    cells = [cell for archive in everything for cell in archive.cells]
    published = {(cell.strategy, cell.source_fingerprint) for cell in cells}
    stale = {
        name
        for name, fingerprint in published
        if fingerprint != source_fingerprint(find_class("strategy", name)())
    }
    assert not stale, "Their source has changed. Run `make publish`."


def test_the_readmes_table_equals_a_recount_of_the_records(archives):
    rows = re.findall(
        r"^\| `(\w+)`.*? \| \*\*(.*)\*\* \| (.*) \|$", (ROOT / "README.md").read_text(), re.M
    )
    assert sorted(name for name, *_ in rows) == sorted(STRATEGIES)
    for name, mean, scores in rows:
        expected = [recounted(archives[benchmark], name) for benchmark in BENCHMARKS]
        shown = [float(score) for score in (mean, *scores.split(" | "))]
        assert shown == pytest.approx([np.mean(expected), *expected], abs=5.1e-4), name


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
