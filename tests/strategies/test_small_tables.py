"""A small task is trained on for longer, and a run's identity says so."""

import pytest

import lifelong_fair as lf
from support import SMALL, built_in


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


def test_a_subclass_that_knows_nothing_of_the_floor_has_it_recorded():
    class Older(built_in("source_only")):
        def __init__(self, epochs: int = 3):
            super().__init__(epochs=epochs)

    ours, parents = (lf.run(SMALL, one) for one in (Older, {"name": "source_only", "epochs": 3}))
    assert ours.predictions.equals(parents.predictions)
    assert ours.config["strategy"]["small_task_rows"] == 2000
