"""A small task is neither trained on too briefly nor memorised, and a run's identity says so."""

import numpy as np
import pytest

import lifelong_fair as lf
from support import SMALL, built_in, quick, slow_but


@pytest.mark.parametrize("name", ["source_only", "gap_replay", "laftr"])
@pytest.mark.parametrize(("rows", "is_same"), [(200, False), (4000, True)])
def test_the_floor_changes_a_run_exactly_when_it_changes_its_identity(name, rows, is_same):
    stream, short = SMALL | {"rows": rows, "tasks": 2}, quick(name) | {"small_task_rows": 2000}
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


def held_out_accuracy(name, x, truth, y, **options):
    """Against the `truth` of 2,000 rows, after learning `y` on the rest."""
    groups = np.arange(len(y) - 2000) % 2
    model = lf.FairClassifier({"name": name, **options}, probability=False, random_state=0)
    model.fit(x[2000:], y[2000:], sensitive_features=groups)
    return (model.predict(x[:2000]) == truth[:2000]).mean()


@pytest.mark.parametrize(
    "name", slow_but(["gap_replay", "adversarial_debiasing", "alfr"], "gap_replay")
)
def test_a_penalised_network_does_not_memorise_a_few_noisy_labels(name):
    random = np.random.default_rng(0)
    x = random.normal(size=(2600, 10))
    truth = x[:, 0] > 0
    noisy = truth ^ (random.random(len(x)) < 0.2)
    taught, memorised = (
        held_out_accuracy(name, x, truth, noisy, learning_rate=0.02, small_task_rows=rows)
        for rows in (2000, 0)
    )
    assert taught > memorised + 0.05


def test_it_still_learns_a_few_clean_labels_that_take_long():
    x = np.random.default_rng(0).normal(size=(2800, 4))
    truth = x[:, 0] * x[:, 1] > 0
    assert held_out_accuracy("gap_replay", x, truth, truth) > 0.85


@pytest.mark.parametrize(("enough", "is_taught"), [(200, False), (2000, True)])
def test_the_teacher_goes_once_there_are_labels_enough(enough, is_taught):
    strategy = quick("laftr") | {"small_task_rows": enough}
    result = lf.run(SMALL | {"rows": 200, "tasks": 3}, strategy, labelled="all", probes=False)
    assert bool(result.strategy.teacher) == is_taught


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gap_replay", "fair_consistency"])
def test_with_its_teacher_it_passes_check(name):
    outcomes = lf.check(quick(name) | {"small_task_rows": 2000})
    assert {outcome.status for outcome in outcomes} == {"passed"}
