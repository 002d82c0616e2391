import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.strategies.parity_bridge import MAX_NUDGE, nudges
from support import SMALL, Crash, crash_at_step, quick

TURNING = {"name": "synthetic", "tasks": 7, "turn": 120, "data_seed": 1}
SHORT = {"adapt_batches": 100, "cell_batches": 40, "batches": 150}


def reports(result, key):
    return [step["report"].get(key) for step in result.record["steps"]]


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


def test_where_classes_overlap_it_is_blind_shift():
    bridge, blind = (
        lf.run({"name": "adult", "min_task_rows": 5600}, quick(n), probes=False)
        for n in ("parity_bridge", "blind_shift")
    )
    assert bridge.predictions.equals(blind.predictions)
    assert bridge.record["kept_rows"] == 8000


def test_it_resumes_in_the_middle_of_a_drift_and_its_memory_is_bounded(tmp_path, monkeypatch):
    stream = SMALL | {"turn": 150, "rows": 500}
    strategy = quick("parity_bridge") | {"batches": 60, "epochs": 60, "memory": 80}
    strategy |= {"retained_limit": 170}
    whole = lf.run(stream, strategy, probes=False)
    assert any(reports(whole, "adapted")[:3])
    assert whole.record["kept_rows"] == 250
    with monkeypatch.context() as patch:
        crash_at_step(patch, type(whole.strategy), 2)
        with pytest.raises(Crash):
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
