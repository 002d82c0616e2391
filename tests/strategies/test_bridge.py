import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.neighbors import NearestNeighbors

import lifelong_fair as lf
from lifelong_fair.strategies.common.neighbours import looks, nearest, propagated
from lifelong_fair.strategies.parity_bridge import MAX_NUDGE, nudges
from support import SMALL, crashing, quick

TURNING = {"name": "synthetic", "tasks": 7, "turn": 120, "data_seed": 1}
SHORT = {"adapt_batches": 100, "cell_batches": 40, "batches": 150}


def reports(result, key):
    return [step["report"].get(key) for step in result.record["steps"]]


@pytest.mark.slow
def test_it_follows_classes_that_turn_where_a_correction_alone_is_lost():
    bridge = lf.run(TURNING, {"name": "parity_bridge"} | SHORT, probes=False)
    blind = lf.run(TURNING, {"name": "parity_bridge"} | SHORT | {"max_error": 0}, probes=False)
    assert bridge.order == sorted(bridge.order) != blind.order
    assert bridge.metrics["balanced_accuracy"] > 0.9 > 0.8 > blind.metrics["balanced_accuracy"]
    assert bridge.metrics["dp_gap_corrected"] < 0.05


def test_it_leaves_alone_tasks_that_have_not_moved():
    result = lf.run(TURNING | {"turn": 0, "tasks": 4}, {"name": "parity_bridge"} | SHORT)
    assert reports(result, "error")[0] < 0.02
    assert reports(result, "drift")[1:] == pytest.approx([0.5] * 3, abs=0.1)
    assert not any(reports(result, "adapted"))
    assert len(result.strategy.scorers) == 1


@pytest.mark.slow
def test_where_classes_overlap_it_is_blind_shift():
    bridge, blind = (
        lf.run({"name": "adult", "min_task_rows": 5600}, quick(n), probes=False)
        for n in ("parity_bridge", "blind_shift")
    )
    assert bridge.predictions.equals(blind.predictions)
    assert bridge.record["kept_rows"] == 8000


def test_it_resumes_in_the_middle_of_a_drift_and_its_memory_is_bounded(tmp_path):
    stream = SMALL | {"turn": 150, "rows": 500}
    strategy = quick("parity_bridge") | {"batches": 60, "epochs": 60, "memory": 80}
    strategy |= {"retained_limit": 170}
    whole = lf.run(stream, strategy, probes=False)
    assert any(reports(whole, "adapted")[:3])
    assert whole.record["kept_rows"] == 250
    with crashing(type(whole.strategy), 2):
        lf.run(stream, strategy, probes=False, out=tmp_path)
    assert lf.run(stream, strategy, probes=False, out=tmp_path).predictions.equals(
        whole.predictions
    )


def test_a_nudge_restores_the_rates_of_doubtful_rows_and_not_of_plain_ones():
    even = torch.tensor([0.5, 0.5])
    doubtful = torch.column_stack([torch.zeros(999), torch.linspace(-1, 3, 999)])
    assert float(nudges(doubtful, even).diff()) == pytest.approx(-1, abs=0.01)
    plain = torch.tensor([[0, 8.0]] * 9 + [[0, -8.0]])
    assert float(nudges(plain, even).diff()) == pytest.approx(-MAX_NUDGE)


def drifting(place, **options):
    """`place` gives each row's two features, from its label, its task and two normal draws."""
    random = np.random.default_rng(0)
    y, group, task = random.integers(2, size=(3, 1200))
    a, b = place(y, task, *random.normal(size=(2, 1200)))
    data = pd.DataFrame({"a": a, "b": b, "y": y, "group": group, "task": task})
    roles = {"label": "y", "sensitive": "group", "task": "task", "first_task": "0"}
    strategy = {"name": "parity_bridge"} | SHORT | options
    return lf.run(data=data, **roles, vouch="a", strategy=strategy, probes=False)


def test_it_sees_a_drift_that_leaves_it_sure_and_wrong_and_lets_a_harmless_one_be():
    wrong = drifting(lambda y, task, a, b: (a + 6 * y + 5 * task, b), adapt_batches=1)
    harmless = drifting(lambda y, task, a, b: (a + 6 * y * (1 + task) - 3 * task, b))
    assert reports(wrong, "adapted") == [False, True]
    assert reports(harmless, "adapted") == [False, False]
    assert reports(harmless, "drift")[1] > 0.8


@pytest.mark.slow
def test_it_does_not_ask_neighbours_that_labelled_rows_show_to_be_wrong():
    def rings(y, task, a, b):
        radius = 2 + (2 * y - 1) * (1 - 0.4 * task) + 0.15 * a
        return radius * np.cos(9 * b), radius * np.sin(9 * b)

    result = drifting(rings, batches=300)
    assert reports(result, "adapted")[1]
    assert reports(result, "neighbour_error")[1] > 0.4
    assert result.metrics["balanced_accuracy"] > 0.97


def test_neighbours_are_scikit_learns_and_outvote_a_stray_label():
    x = torch.randn(1500, 5, generator=torch.Generator().manual_seed(0))
    x[:, 0] += 20 * (side := torch.arange(1500) % 2)
    search = NearestNeighbors(n_neighbors=8, metric="cosine").fit((x - x.mean(0)).double())
    assert (nearest(x).numpy() == search.kneighbors()[1]).mean() > 0.99
    logits = torch.column_stack([0 * side, 6.0 * side - 3])
    logits[:20] *= -100
    assert propagated(logits, nearest(x)).argmax(1).equal(side)
    assert propagated(logits[:1], nearest(x[:1])).argmax(1) == 1


@pytest.mark.parametrize("side", [4, 30])
def test_images_are_compared_without_their_colour_and_with_their_other_columns(side):
    x = torch.rand(2, 3 * side**2 + 1, generator=torch.Generator().manual_seed(0))
    x[1, :-1] = x[0, :-1].view(3, -1).flip(0).flatten()
    seen = looks(x, (3, side, side))
    assert torch.allclose(seen[0, :-1], seen[1, :-1])
    assert seen[:, -1].equal(x[:, -1])
