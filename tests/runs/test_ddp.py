import signal
import sys

import pandas as pd
import pytest
import torch
from replicas import SETTINGS, STREAM

import lifelong_fair as lf
from support import TESTS, built_in, quick, slow, started

NAMES = [name for name in lf.list_strategies() if built_in(name).needs.ddp]


def launched(names, folder):
    """What each of the two processes ended with."""
    with started(sys.executable, TESTS / "replicas.py", *names, cwd=folder) as launch:
        # The pipe closes only when the second process has ended too.
        printed, _ = launch.communicate(timeout=600)
    # The script's last act is to kill rank 0.
    assert launch.returncode == -signal.SIGKILL, printed
    return [torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)]


def plain(state):
    """State that == compares exactly, NaN included."""
    if isinstance(state, torch.Tensor):
        return state.shape, state.numpy().tobytes()
    if isinstance(state, dict):
        return {key: plain(value) for key, value in state.items()}
    return [plain(item) for item in state] if isinstance(state, list | tuple) else repr(state)


@pytest.mark.parametrize(
    "names",
    [["faruli", "blind_shift"], slow(NAMES)],
    ids=["two", "all"],
)
def test_one_launch_trains_the_strategies_that_declare_ddp(names, tmp_path, recount):
    """One test, since parallel workers would each launch the processes again."""
    stream, folder, ranks = lf.load_stream(STREAM), tmp_path, launched(names, tmp_path)
    for name in names:
        saved = torch.load(folder / name / "checkpoint.pt")["strategy_state"]
        first, second = (plain(rank["states"][name]) for rank in ranks)
        assert first == second == plain(saved), name

        result = lf.load_result(folder / name)
        assert result.predictions["row"].tolist() == sorted(stream.test_origin["row"]), name
        _, means = recount(result.predictions)
        for metric in ("accuracy", "balanced_accuracy", "auc", "dp_gap"):
            assert result.metrics[metric] == pytest.approx(means[metric]), (name, metric)

    for case in ("from pixels", "long"):
        assert plain(ranks[0][case]) == plain(ranks[1][case]), case

    assert ranks[0]["live"] == ranks[1]["live"]
    assert [0 < sum(known) < len(known) for known in ranks[1]["live"]] == [0, 0, 1, 0, 1, 0]
    result = lf.load_result(folder / "live")
    assert result.metrics["dp_gap"] == pytest.approx(recount(result.predictions)[1]["dp_gap"])

    # Three epochs of six batches on each task, and rank 0 alone logs the mean over both shares.
    assert [step["train_step"] for step in ranks[1]["validated"]] == [18, 36, 54]
    (file,) = folder.glob("validated/logs/*/*/metrics.csv")
    logged = pd.read_csv(file)
    means = [float(stream.train_rows(t).x[:33, 0].mean()) for t in range(3) for _ in range(3)]
    assert logged["mean"].dropna().tolist() == pytest.approx(means, abs=1e-6)
    assert logged.dropna(subset="mean")["train_step"].tolist() == list(range(6, 55, 6))
    assert logged.dropna(subset="train/loss")["train_step"].tolist() == [10, 18, 28, 36, 46, 54]

    # Replicas that each trained on the whole batch would be identical too.
    first, second = (rank["share"] for rank in ranks)
    assert sorted(first + second) == sorted(stream.train_rows(0).x.tolist())
    assert len(first) == pytest.approx(len(second), abs=5)

    # An error in one process must reach the other, which would otherwise wait for it.
    for rank in ranks:
        assert rank["nan"].startswith("TrainingError: The loss became NaN")
        assert "holds 5,028 bytes after call 1 of learn, and --memory allows 1,000" in rank["hoard"]
        assert "holds a different run" in rank["taken folder"]

    assert not [message for message in ranks[0]["said"] if "disagree" in message]
    assert plain(ranks[0]["normalised"]) == plain(ranks[1]["normalised"])
    assert all("StrategyError: The processes disagree on share" in rank["kept"] for rank in ranks)

    alone = lf.run(STREAM, quick("gap_replay"), **SETTINGS).predictions["score"].tolist()
    for rank in ranks:
        assert rank["terminated"] == ("Terminated", rank["whole"])
        assert rank["interrupted"] == ("KeyboardInterrupt", rank["whole"])
        assert rank["alone"] == alone
