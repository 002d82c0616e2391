"""Past 33 tasks, the strategies that measure every task's gap pool alike tasks."""

import pandas as pd
import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.config import merge_config
from lifelong_fair.runner.execution import prepared
from lifelong_fair.strategies.common.memory import GapMemory
from lifelong_fair.strategies.common.pools import MOST_UNPOOLED, POOLS, PoolsTasks, alike_tasks
from lifelong_fair.strategies.faruli import ordering
from support import built_in, crashing, known, slow

BRIEF = {"first_batches": 2, "batches": 1, "cell_batches": 1, "small_task_rows": 0}
BRIEF |= {"domain_batches": 1, "refresh_batches": 1, "iterations": 1, "adapt_batches": 1}
BRIEF |= {"folds": 2, "budget_share": 2.0}
# A lower limit keeps the runs short.
SHORT, LONG = POOLS + 2, POOLS + 5


@pytest.fixture
def lower_limit(monkeypatch):
    for user in ("common.memory", "exponentiated_gradient", "fair_projection"):
        monkeypatch.setattr(f"lifelong_fair.strategies.{user}.MOST_UNPOOLED", SHORT)
    monkeypatch.setattr(ordering, "AT_ONCE", SHORT - 1)


def stream(tasks):
    return {"name": "synthetic", "tasks": tasks, "rows": 60}


def run(name, tasks=LONG, **settings):
    strategy = {"name": name, **known(name, **BRIEF)}
    return lf.run(stream(tasks), strategy, probes=False, **settings)


def task_at(number, centre, size=200, apart=0.0):
    group = torch.arange(size) % 2
    x = 0.3 * torch.randn(size, 2) + torch.column_stack([centre + 0 * group, apart * (group - 0.5)])
    return lf.Rows(x, torch.zeros(size), group, torch.full((size,), number))


@pytest.mark.parametrize("seed", range(3))
def test_tasks_are_alike_if_their_features_and_their_groups_are(seed):
    torch.manual_seed(seed)
    # The last two kinds have the same features, and opposite groups.
    kinds = [(-3.0, 0.0), (3.0, 0.0), (0.0, 2.0), (0.0, -2.0)]
    tasks = [task_at(at, kinds[at % 4][0], apart=kinds[at % 4][1]) for at in range(1, 21)]
    assert alike_tasks(lf.Rows.concat(tasks), 2, 4).tolist() == [-1, *[0, 1, 2, 3] * 5]


def test_a_pool_stays_a_fair_sample_of_all_its_tasks():
    torch.manual_seed(0)
    memory, total = GapMemory(2, 2, limit=4000), 0
    for task in range(120):
        # Seven kinds lie far apart, and within a kind the later tasks lie a little further on.
        rows = task_at(task, 30.0 * (task % 7 - 3) + task / 120, size=200 * (1 + task % 2))
        memory.add(rows, lambda x: x[:, 1])
        total += len(rows)
        assert len(memory.sizes) == (task + 1 if task < MOST_UNPOOLED else POOLS)
    assert memory.sizes.sum() == total
    assert 3000 < len(memory.rows) <= 4000
    for pool, latest in enumerate(memory.pooled[:-1]):
        x = memory.rows.x[memory.rows.task == pool, 0]
        assert float(x.mean()) == pytest.approx(30 * (latest % 7 - 3) + 0.5, abs=0.1)


@pytest.mark.parametrize("name", ["faruli", "gap_replay", "laftr", "fairl"])
@pytest.mark.usefixtures("lower_limit")
def test_a_batch_draws_on_the_pools_alone(name, monkeypatch):
    drawn, batches = [], GapMemory.batches

    def counted(memory, *sizes):
        drawn.append(len(next(iter(batches(memory, *sizes))).task.unique()))
        return batches(memory, *sizes)

    monkeypatch.setattr(GapMemory, "batches", counted)
    run(name)
    assert drawn[-3:] == [POOLS] * 3


@pytest.mark.usefixtures("lower_limit")
def test_faruli_trains_a_bounded_number_of_domain_networks_at_once(monkeypatch):
    trained, estimate = [], ordering.estimate_divergences

    def counted(retained, tasks, *more):
        trained.append(len(tasks))
        return estimate(retained, tasks, *more)

    monkeypatch.setattr(ordering, "estimate_divergences", counted)
    result = run("faruli")
    assert trained[:2] == [SHORT - 1, LONG - SHORT]
    assert len(result.record["steps"][1]["divergences"]) == LONG - 1
    assert "by_task" not in result.record["steps"][-1]["report"]["retained"]


@pytest.mark.usefixtures("lower_limit")
def test_blind_shift_keeps_a_scorer_for_each_pool_and_its_export_predicts(tmp_path):
    result = run("blind_shift", label_delay=1, scored="live", out=tmp_path / "run")
    assert len(result.strategy.scorers) <= POOLS
    assert len(result.strategy.cells) <= 2 * POOLS
    model, rows = lf.load(tmp_path / "run"), pd.DataFrame(torch.randn(9, 6).numpy()).add_prefix("x")
    model.export(tmp_path / "export")
    scores = lf.load(tmp_path / "export").predict(rows)["score"]
    assert scores.tolist() == pytest.approx(model.predict(rows)["score"].tolist(), abs=0.01)


@pytest.mark.parametrize("name", ["laftr", slow("faruli"), slow("blind_shift")])
@pytest.mark.usefixtures("lower_limit")
def test_it_resumes_from_its_pools_to_the_same_end(name, tmp_path):
    with crashing(built_in(name), LONG - 1):
        run(name, out=tmp_path)
    assert run(name, out=tmp_path).predictions.equals(run(name).predictions)


def test_only_a_long_run_of_a_strategy_that_pools_has_a_new_id(monkeypatch):
    def ids():
        for name, tasks in (("gap_replay", 34), ("gap_replay", 33), ("parity_shift", 34)):
            given = {"benchmark": stream(tasks), "strategy": name}
            with prepared(merge_config({}, given)) as (ready, _):
                yield ready.header["run_id"]

    now = list(ids())
    monkeypatch.setattr(PoolsTasks, "revisions", lf.Strategy.revisions)
    assert [one == other for one, other in zip(now, ids(), strict=True)] == [False, True, True]


@pytest.mark.usefixtures("lower_limit")
def test_fair_projection_keeps_few_differences_and_the_same_model(monkeypatch):
    bounded = run("fair_projection")
    monkeypatch.setattr("lifelong_fair.strategies.fair_projection.MOST_UNPOOLED", LONG)
    whole = run("fair_projection")
    assert len(bounded.strategy.differences) <= 14 < len(whole.strategy.differences)
    torch.testing.assert_close(bounded.strategy.projection, whole.strategy.projection)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"order": "shuffled"}, {"label_delay": 3, "scored": "live"}])
@pytest.mark.parametrize(
    "name", [name for name in lf.list_strategies() if issubclass(built_in(name), PoolsTasks)]
)
@pytest.mark.usefixtures("lower_limit")
def test_every_one_that_pools_learns_a_long_stream(name, settings):
    assert run(name, **settings).predictions["score"].notna().all()


@pytest.mark.slow
def test_pooling_leaves_the_tasks_as_fair_and_the_old_ones_as_accurate(monkeypatch):
    def figures():
        long = {"name": "synthetic", "tasks": 70, "rows": 600, "shift": 6}
        result = lf.run(long, "gap_replay", seed=100, probes=False)
        by_task = result.record["per_task"]
        old = [by_task[task]["balanced_accuracy"] for task in result.order[:MOST_UNPOOLED]]
        return sum(old) / len(old), result.metrics["dp_gap_corrected"]

    accuracy, gap = figures()
    monkeypatch.setattr("lifelong_fair.strategies.common.memory.MOST_UNPOOLED", 70)
    whole_accuracy, whole_gap = figures()
    assert accuracy > max(0.6, whole_accuracy - 0.02)
    assert gap < max(0.05, whole_gap + 0.02)
