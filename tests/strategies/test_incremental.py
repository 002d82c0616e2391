"""The class-incremental built-ins, each against a computation of its own mathematics."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linprog
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn.functional import cosine_similarity, cross_entropy

import lifelong_fair as lf
from lifelong_fair.strategies.balanced_moments import PRIOR_ROWS, BalancedMoments
from lifelong_fair.strategies.fsw import Fsw
from lifelong_fair.strategies.memory_replay import BalancedReplay, MemoryReplay
from support import months, new_classes, quick, run_here, slow, stripes

ROLES = {"label": "y", "sensitive": "group", "task": "task", "target": "classes"}
SEEN = ROLES | {"labelled": "all", "scored": "seen", "criterion": "equal_opportunity"}
NAMES = ["memory_replay", "balanced_replay", "fsw", "balanced_moments"]
SCHEMA = lf.Schema(tuple("abcd"), tuple("xyz"), "classes", classes=tuple("0123"))


def run(name, data=None, options=None, **settings):
    brisk = {} if name == "balanced_moments" else {"learning_rate": 0.01, "epochs": 4}
    strategy, data = quick(name) | brisk | (options or {}), new_classes() if data is None else data
    return lf.run(data=data, strategy=strategy, probes=False, **SEEN | settings)


def built(cls, schema=SCHEMA, **options):
    torch.manual_seed(0)
    strategy = cls(**options)
    strategy.build(schema)
    return strategy


def drawn(count, classes, task=0, seed=0):
    """Groups of three sizes, each a little apart from the others."""
    random = np.random.default_rng(seed)
    y, group = random.choice(classes, count), random.choice(3, count, p=[0.7, 0.2, 0.1])
    x = random.normal(size=(count, 4)) + 2 * np.eye(4)[y] + 0.5 * group[:, None]
    columns = x.astype("f4"), y.astype("f4"), group, np.full(count, task)
    return lf.Rows(*map(torch.from_numpy, columns))


def taught(*tasks, **options):
    strategy = built(BalancedMoments, **{"units": 12} | options)
    for index, rows in enumerate(tasks):
        strategy.learn(lf.Step(index, (int(rows.task[0]),), rows), None)
    return strategy


PROBE = drawn(50, range(4), seed=9).x


@pytest.mark.parametrize("name", [*NAMES, slow("joint")])
def test_it_keeps_old_classes_and_predicts_none_before_it_comes(name):
    made = run(name).predictions
    assert made.groupby("step")["prediction"].max().tolist() == [1, 3, 5]
    last = made[made["step"] == 2]
    assert (last["prediction"] == last["label"]).groupby(last["label"]).mean().min() > 0.55


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_at_its_defaults_it_learns_a_small_task_of_one_class(name):
    data = new_classes(classes=3)
    data = data[(data["y"] < 2) | (data.index % 5 == 0)]
    made = lf.run(data=data, strategy=name, probes=False, **SEEN).predictions.query("step == 1")
    assert (made["prediction"] == made["label"]).groupby(made["label"]).mean().min() > 0.6


@pytest.mark.parametrize("name", NAMES)
def test_it_learns_from_late_labels(name):
    roles = {"label": "y", "sensitive": "sex", "task": "month", "probes": False}
    strategy = quick(name) | ({} if name == "balanced_moments" else {"learning_rate": 0.02})
    result = lf.run(data=months(3, 200), strategy=strategy, label_delay=1, scored="live", **roles)
    assert result.metrics["balanced_accuracy"] > 0.7
    kept = getattr(result.strategy, "kept", None)
    assert {*(kept.task.tolist() if kept else result.strategy.counts)} == {0, 1}


@pytest.mark.parametrize(
    ("name", "limit"), [("memory_replay", 290_000), ("balanced_moments", 9000)]
)
def test_it_fills_a_memory_limit(name, limit):
    record = run(name, memory=limit).record
    assert limit - 500 < record["state_bytes"] <= limit


def test_the_memory_has_as_many_rows_of_each_cell_and_shares_them_among_tasks():
    data = new_classes(classes=3).assign(task=lambda rows: rows.index % 3)
    kept = run("memory_replay", data, {"cell_rows": 6}).strategy.kept
    cells = pd.DataFrame({"y": kept.y, "group": kept.group, "task": kept.task}).value_counts()
    assert cells.tolist() == [2] * 18


@pytest.mark.parametrize("cls", [MemoryReplay, BalancedReplay])
def test_a_batchs_loss_is_the_published_one(cls):
    strategy, new = built(cls), drawn(40, [2, 3])
    strategy.seen[:] = True
    old = drawn(200, [0, 1])
    strategy.kept = old = lf.Rows.concat([old[old.y == y][:15] for y in (0, 1)])

    def mean(rows):
        losses = cross_entropy(strategy(rows.x), rows.y.long(), reduction="none").detach()
        frame = pd.DataFrame({"loss": losses, "y": rows.y, "group": rows.group})
        by_class = frame.groupby(["y", "group"])["loss"].mean().groupby("y").mean()
        return frame["y"].map(by_class).mean() if cls is BalancedReplay else losses.mean()

    (batch,) = strategy.batches(new, torch.ones(40), 1)
    assert strategy.loss(batch).item() == pytest.approx(mean(new) + 5 * mean(old))


@pytest.mark.parametrize("step", [0.02, 1.0])
def test_fsw_solves_the_papers_programme(step):
    """The longer step would take a new class's loss below 0."""
    schema = replace(SCHEMA, groups=("x", "y"))
    strategy = built(
        Fsw, schema, encoder=lambda n: lf.mlp(n, 6), step_size=step, accuracy_weight=0.1
    )
    rows = lf.Rows.concat([drawn(40, [2, 3]), drawn(40, [0, 1], seed=1)])
    rows = replace(rows, group=rows.group.clamp(max=1))
    strategy.seen[:] = True
    losses = cross_entropy(strategy(rows.x), rows.y.long(), reduction="none")

    def gradient(loss):
        parts = torch.autograd.grad(loss, [*strategy.head.parameters()], retain_graph=True)
        return torch.cat([part.flatten() for part in parts])

    of_rows = torch.stack([gradient(loss) for loss in losses[:40]])
    cells = [losses[(rows.y == y) & (rows.group == g)].mean() for y, g in product(range(4), (0, 1))]
    falls = step * np.array([cosine_similarity(of_rows, gradient(c)[None]).numpy() for c in cells])
    now = np.array([cell.item() for cell in cells])
    slope, gap = (falls[::2] - falls[1::2]) / 2, (now[::2] - now[1::2]) / 2
    floor = falls[4::2] + falls[5::2]
    best = linprog(
        np.r_[-0.1 * falls[4:].mean(0), [1 / 4] * 4],
        np.block([[-slope, -np.eye(4)], [slope, -np.eye(4)], [floor, np.zeros((2, 4))]]),
        np.r_[-gap, gap, now[4::2] + now[5::2]],
        bounds=[(0, 1)] * 40 + [(0, None)] * 4,
    ).x[:40]
    assert 2 < best.sum() < 35
    assert strategy.row_weights(rows, 40).numpy() == pytest.approx(best, abs=1e-3)


def test_fsw_carries_its_momentum_from_epoch_to_epoch(monkeypatch):
    """With one batch an epoch and every weight 1, it is memory_replay."""
    monkeypatch.setattr(Fsw, "row_weights", lambda _, rows, new: torch.ones(new))
    monkeypatch.setattr(
        "lifelong_fair.strategies.memory_replay.class_weights", lambda rows: torch.ones(len(rows))
    )
    options = {"batch_size": 999, "cell_rows": 999}
    one, other = (run(name, new_classes(40, 4), options) for name in ("fsw", "memory_replay"))
    assert torch.allclose(one.strategy.head.weight, other.strategy.head.weight, atol=1e-5)


def test_balanced_moments_is_scikit_learns_discriminant_analysis_where_cells_are_equal():
    rows = drawn(1500, range(4))
    cells = product(range(4), range(3))
    rows = lf.Rows.concat([rows[(rows.y == y) & (rows.group == g)][:20] for y, g in cells])
    rows = replace(rows, task=rows.y.long() // 2)
    strategy = taught(rows[rows.task == 0], rows[rows.task == 1], units=4, ridge=1e-9)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(strategy.features(rows.x), rows.y)
    expected = theirs.predict_proba(strategy.features(PROBE))
    assert strategy(PROBE).softmax(1).numpy() == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("balance", [0, 1, 1.5])
def test_balanced_moments_weighs_rows_by_their_cells(balance):
    rows = drawn(600, [0, 0, 1, 2])
    strategy = taught(rows, balance=balance, ridge=2)
    h, y = strategy.features(rows.x).double().numpy(), rows.y.long().numpy()
    sizes = pd.crosstab(y, rows.group).to_numpy() + float(PRIOR_ROWS)
    w = (sizes**-balance / (sizes ** (1 - balance)).sum(1, keepdims=True))[y, rows.group]
    w /= w.sum()
    means = np.array([np.average(h[y == k], 0, w[y == k]) for k in range(3)])
    spread = (h - means[y]).T * w @ (h - means[y])
    inverse = np.linalg.inv(spread + 2 * spread.trace() * (w @ w) * np.eye(12))
    apart = strategy.features(PROBE).numpy()[:, None] - means
    expected = torch.tensor(-np.einsum("rki,ij,rkj->rk", apart, inverse, apart) / 2).softmax(1)
    found = strategy(PROBE).softmax(1)
    assert found[:, :3].numpy() == pytest.approx(expected.numpy(), abs=1e-3)
    assert not found[:, 3].any()


def test_balanced_moments_is_the_same_in_any_order_of_tasks_and_when_one_comes_again():
    tasks = drawn(200, [0, 1]), drawn(90, [1, 2], 1, seed=1), drawn(300, [3], 2, seed=2)
    expected = taught(*tasks)(PROBE)
    for other in (tasks[::-1], (*tasks, tasks[1]), (tasks[1].without_labels(), *tasks)):
        assert torch.allclose(taught(*other)(PROBE), expected, atol=1e-3)


def test_balanced_moments_counts_each_row_once_when_more_labels_come():
    rows = drawn(600, [0, 1])
    some = rows.with_labels(rows.y.masked_fill(torch.arange(600) % 3 > 0, torch.nan))
    twice, once = taught(some, rows), taught(rows)
    assert twice.mass.sum() == pytest.approx(600, rel=0.02)
    assert torch.allclose(twice.mass, once.mass, rtol=0.15)


def test_balanced_moments_gives_a_class_no_more_weight_for_coming_in_more_tasks():
    rows = drawn(3000, [0, 1])
    first, ones = rows[rows.y == 0], rows[rows.y == 1]
    parts = [replace(ones, task=ones.task + 1 + at)[at::3] for at in range(3)]
    split, whole = taught(first, *parts), taught(rows)
    assert (split(PROBE).softmax(1) - whole(PROBE).softmax(1)).abs().mean() < 0.01


def test_balanced_moments_under_a_limit_is_the_narrower_model():
    def scores(units, **settings):
        strategy = {"name": "balanced_moments", "units": units}
        result = lf.run(stripes(classes=3), strategy, labelled="all", probes=False, **settings)
        assert result.metrics["accuracy"] > 0.95
        return result.strategy.readout.shape[1], result.predictions.filter(like="score_").to_numpy()

    width, limited = scores(100, memory=6000)
    assert 30 < width < 60
    assert limited == pytest.approx(scores(width)[1], rel=0.01, abs=0.1)


@pytest.mark.parametrize("seeds", [1, slow(2)])
def test_the_study_gives_the_mean_of_its_runs_and_resumes(seeds, tmp_path, monkeypatch):
    monkeypatch.setattr("lifelong_fair.boards.grid.local.run_all", run_here)
    new_classes(60, 4).to_csv(tmp_path / "rows.csv", index=False)
    benchmark = {"data": str(tmp_path / "rows.csv"), "title": "biased_digits", **ROLES}
    options = {"epochs": 1, "small_task_rows": 0}
    study = {"out": tmp_path / "out", "benchmarks": [benchmark], "repetitions": seeds}
    table = lf.reproduce("biased-mnist", strategy=options, **study)["table"]
    fsw = table.set_index("method").loc["fsw"]
    alone = [
        lf.run(data=benchmark["data"], strategy={"name": "fsw", **options}, seed=seed, **SEEN)
        for seed in range(seeds)
    ]
    for column, metric in (("accuracy", "balanced_accuracy"), ("gap", "tpr_gap")):
        assert fsw[column] == pytest.approx(np.mean([one.metrics[metric] for one in alone]))
    assert fsw[["seeds", "published_accuracy", "published_gap"]].tolist() == [seeds, 0.909, 0.119]
    assert "second-hand" in (tmp_path / "out/report.md").read_text()
    monkeypatch.setattr(MemoryReplay, "learn", None)
    assert lf.reproduce("biased-mnist", strategy=options, **study)["table"].equals(table)
