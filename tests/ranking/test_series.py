"""What the page and the paper both draw on: colours, figures through time, and forgetting."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from grids import cells_in, ranked
from matplotlib.colors import to_rgb
from recounts import recounted_point
from rules import Fading, Offline, titled
from scipy import stats

import lifelong_fair as lf
from lifelong_fair.boards.grid.suite import grid_config
from lifelong_fair.boards.ranking.board_folder import read_tracks
from lifelong_fair.boards.report.colours import BUILT_IN, OWN, SHAPES, colour_of, shapes_of
from lifelong_fair.boards.report.series import series_of
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.criteria import CRITERIA
from lifelong_fair.registry import is_built_in, registered
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells

SCENARIOS = {
    "end": {},
    "live": {"scored": "live", "label_delay": 1},
    "seen": {"scored": "seen", "labelled": "all", "order": "shuffled"},
}
# Björn Ottosson's Oklab, in which a distance of 0.02 can just be seen.
TO_CONES = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]]
TO_OKLAB = [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]


def nearest(colours):
    rgb = np.array([*map(to_rgb, colours)])
    light = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    places = np.cbrt(light @ np.transpose(TO_CONES)) @ np.transpose(TO_OKLAB)
    return min(np.linalg.norm(one - other) for one, other in combinations(places, 2))


@pytest.mark.parametrize("suite", ["core", "live", "incremental", "supervised"])
def test_a_suite_s_colours_are_far_from_each_other_and_from_a_user_s(suite):
    strategies = grid_config(suite, {"out": "unused"}).suite.strategies
    names = [one if isinstance(one, str) else one["name"] for one in strategies]
    assert nearest([*map(colour_of, names), *OWN]) > 0.08


def test_a_colour_follows_from_the_name_alone():
    assert BUILT_IN.keys() == set(filter(is_built_in, registered("strategy")))
    assert colour_of("faruli (version 2) (for equalised_odds)") == colour_of("faruli")
    assert len({colour_of(f"mine_{n}") for n in range(1, 10)} & set(OWN)) == 9
    crowd = [f"{name} (version {n})" for name in ("faruli", "mine") for n in range(SHAPES)]
    looks = {(colour_of(title), shape) for title, shape in shapes_of(crowd).items()}
    assert len(looks) == len(crowd)
    assert len(shapes_of(f"mine (version {n})" for n in range(3 * SHAPES))) == 3 * SHAPES


@pytest.mark.parametrize("scored", SCENARIOS)
def test_an_archive_s_rows_have_their_runs_series_forgetting_memory_and_time(tmp_path, scored):
    stream = {"name": "synthetic", "rows": 800, "tasks": 4, "features": 3}
    field = [titled(Fading, "fading"), titled(Offline, "bound")]
    options = {"seeds": 3, "settings": 1, "probes": False, "keep_models": False}
    lf.run_grid(benchmarks=stream, strategies=field, out=tmp_path, **options, **SCENARIOS[scored])
    Archive.of(read_cells(tmp_path), archive := tmp_path / "all.json.xz").write()
    board = ranked(tmp_path / "read", merge=archive)
    fading, bound = read_tracks(tmp_path / "read", 0.05)[0].boards[0].rows
    runs = [lf.load_result(c.folders[0]).record for c in cells_in(tmp_path, strategy="fading")]

    series = series_of(fading)
    assert series.steps == series_of(bound).steps == [1, 2, 3, 4][scored == "live" :]
    assert series.tasks == ([] if scored == "seen" else runs[0]["order"][scored == "live" :])
    for at, step in enumerate(series.steps):
        by_seed = [run["steps"][step - 1]["metrics"] for run in runs]
        accuracies = [one["balanced_accuracy"] for one in by_seed]
        expected = np.mean(accuracies) + stats.sem(accuracies) * np.array([-1, 0, 1])
        assert np.array(series.accuracy)[:, at] == pytest.approx(expected, abs=1e-3)
        gap = np.mean([one["dp_gap"] for one in by_seed])
        if scored != "end":
            tasks = [run["tasks"].index(run["order"][step - 1]) for run in runs]
            counts = [[run["counts"]["test"][t]] for run, t in zip(runs, tasks, strict=True)]
            gap = recounted_point(counts)[0]
        assert series.gap.mean[at] == pytest.approx(gap, abs=1e-3)

    forgetting = np.mean([run["metrics"]["forgetting_balanced_accuracy"] for run in runs])
    for table in (board.table, board.overall):
        own, other = (table.set_index("strategy").loc[name] for name in ("fading", "bound"))
        assert own["forgetting_balanced_accuracy"] == pytest.approx(forgetting, abs=1e-4)
        assert forgetting > 0.02
        assert pd.isna(own["forgetting_accuracy"]) == (scored != "seen")
        assert pd.isna(other["forgetting_balanced_accuracy"]) == (scored != "seen")
        assert own["state_bytes"] == 4 * Fading.FLOATS
        seconds = np.mean([run["train_seconds"] for run in runs])
        assert own["train_seconds"] == pytest.approx(seconds, abs=0.006)


@pytest.mark.parametrize("criterion", ["demographic_parity", "equal_opportunity"])
def test_the_gap_through_time_is_pooled_as_a_board_pools_it(criterion):
    counts = np.random.default_rng(0).multinomial(60, [0.5, 0.3, 0.2], (5, 1, 3, 4))
    objective = Classes(CRITERIA[criterion], 0.1)
    named = {"tasks": ["only"], "order": ["only"]}
    by_seed = {seed: named | {"counts": {"test": own}} for seed, own in enumerate(counts)}
    cell = SimpleNamespace(protocol={"scored": "seen"})
    row = SimpleNamespace(records=by_seed, cell=cell, criterion=objective.criterion, budget=0.1)
    expected = objective.pooled(counts)(range(5))[objective.criterion.corrected]
    assert series_of(row).gap.mean[0] == pytest.approx(expected)


def test_a_step_that_only_some_seeds_scored_is_left_out():
    def record(*figures):
        metrics = (dict.fromkeys(("balanced_accuracy", "dp_gap"), one) for one in figures)
        return {"order": [*"abc"], "steps": [{"tasks": ["a"], "metrics": one} for one in metrics]}

    records = {0: record(0.6, 0.6, 0.6), 1: record(0.8, None, 0.9), 2: record(None, None, None)}
    row = SimpleNamespace(records=records, cell=SimpleNamespace(protocol={}))
    assert series_of(row).accuracy.mean == pytest.approx([0.7, np.nan, 0.75], nan_ok=True)
