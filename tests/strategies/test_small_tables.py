"""No built-in is undertrained on a table of 100 rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

import lifelong_fair as lf
from lifelong_fair.registry import find_class
from support import SMALL

UNRANKED = ("constant", "exponentiated_gradient")  # Their scores order nothing.
NAMES = [name for name in lf.list_strategies() if name not in UNRANKED]
ROLES = {"label": "y", "sensitive": "s", "task": "site", "probes": False}


def table(rows, seed):
    """The label is exactly linear, and has nothing to do with the group."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    site = np.where(np.arange(rows) < 0.7 * rows, "north", "south")
    return frame.assign(y=70 + 4 * frame.a + 6 * frame.b, s=np.arange(rows) % 2, site=site)


def predicted(name, rows, folder, **options):
    labelled = "all" if find_class("strategy", name).needs.later_labels == "required" else 1
    # The penalties are off: with 20 rows a group, a gap is mostly noise.
    has_penalty = "fairness_weight" in lf.options.options_of(find_class("strategy", name))
    strategy = {"name": name} | ({"fairness_weight": 0} if has_penalty else {})
    lf.run(data=rows, strategy=strategy, labelled=labelled, out=folder, **ROLES, **options)
    return lf.load(folder).predict(table(1000, seed=1), task_name="north")


@pytest.mark.parametrize("name", NAMES)
def test_it_ranks_new_rows_about_as_well_as_logistic_regression(name, tmp_path):
    rows, new = (one.assign(y=one.y > 70) for one in (table(100, seed=0), table(1000, seed=1)))
    reference = LogisticRegression().fit(rows[:39][["a", "b"]], rows[:39].y)
    best = roc_auc_score(new.y, reference.decision_function(new[["a", "b"]]))
    found = predicted(name, rows, tmp_path)
    assert roc_auc_score(new.y, found["score"]) > best - 0.03
    assert name == "low_rate" or (found["prediction"] == new.y).mean() > 0.87


@pytest.mark.parametrize("name", ["source_only", "finetune", "fair_mtl_deep"])
def test_it_fits_an_exact_line(name, tmp_path):
    found = predicted(name, table(100, seed=0), tmp_path, target="numeric")
    assert r2_score(table(1000, seed=1).y, found["score"]) > 0.95


@pytest.mark.parametrize(("rows", "is_same"), [(200, False), (4000, True)])
def test_the_floor_changes_a_run_exactly_when_it_changes_its_identity(rows, is_same):
    stream, short = SMALL | {"rows": rows, "tasks": 2}, {"name": "source_only", "epochs": 2}
    one, other = (
        lf.run(stream, short | more, probes=False) for more in ({}, {"small_task_rows": 0})
    )
    assert one.predictions.equals(other.predictions) == is_same
    assert (one.record["run_id"] == other.record["run_id"]) == is_same


def test_a_small_and_a_large_benchmark_rank_as_one_row(tmp_path, in_process):
    benchmarks = [SMALL | {"rows": rows, "tasks": 2} for rows in (200, 4000)]
    options = {"seeds": 1, "settings": 1, "figures": False, "probes": False, "out": tmp_path}
    board = lf.leaderboard(benchmarks=benchmarks, strategies="source_only", **options)
    assert board.table["strategy"].tolist() == ["source_only"] * 2
    assert board.table["frontier_area"].notna().all()


def test_seeds_from_before_the_floor_are_not_pooled_with_those_since(tmp_path, in_process):
    options = {"benchmarks": SMALL, "settings": 1, "figures": False, "out": tmp_path}
    as_released = {"name": "source_only", "title": "source_only", "small_task_rows": 0}
    assert lf.leaderboard(strategies=as_released, seeds=2, **options).table["seeds"].item() == 2
    board = lf.leaderboard(strategies="source_only", seeds=[7], **options)
    assert board.table["seeds"].item() == 1


def test_a_subclass_that_knows_nothing_of_the_floor_has_it_recorded_and_can_turn_it_off():
    class Older(find_class("strategy", "source_only")):
        def __init__(self, epochs: int = 3):
            super().__init__(epochs=epochs)

    for options, rows in (({}, 2000), ({"small_task_rows": 0}, 0)):
        ours = lf.run(SMALL, {"name": Older, **options})
        parents = lf.run(SMALL, {"name": "source_only", "epochs": 3, **options})
        assert ours.predictions.equals(parents.predictions)
        assert ours.config["strategy"]["small_task_rows"] == rows
