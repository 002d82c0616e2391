"""Real signals and failed writes, in forked processes, which need no imports of their own."""

import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from contextlib import contextmanager

import pytest

import lifelong_fair as lf
from lifelong_fair.cli.main import main
from support import QUICK_FARULI, SMALL, Signalled, flags, slow_but, wait_for

RUN = ["run", *flags("benchmark", SMALL), "--labelled", "all", "--no-probes"]
SIGNALLED = [*RUN, "--strategy", "support:Signalled"]
FARULI = [*RUN, *flags("strategy", QUICK_FARULI)]


@pytest.fixture(scope="module")
def whole():
    strategies = {"signalled": Signalled, "faruli": QUICK_FARULI}
    return {k: lf.run(SMALL, one, labelled="all", probes=False) for k, one in strategies.items()}


@contextmanager
def forked(words, out, before=lambda: None):
    """Gives the process, and a function that reads what it printed as errors."""
    reading, writing = os.pipe()

    def child():
        sys.stdout, sys.stderr = open(os.devnull, "w"), os.fdopen(writing, "w")  # noqa: PTH123, SIM115
        signal.signal(signal.SIGINT, signal.default_int_handler)
        before()
        sys.exit(main([*words, "--out", str(out)]))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    os.close(writing)
    with os.fdopen(reading) as errors:
        try:
            yield process, errors.read
        finally:
            process.kill()
            process.join()


@pytest.mark.parametrize(
    ("number", "status", "message"),
    [(signal.SIGTERM, 143, "Terminated."), (signal.SIGINT, 130, "Interrupted."), (9, -9, "[1/4]")],
)
def test_a_signal_in_a_fit_exits_non_zero_and_the_run_resumes(
    whole, cli, tmp_path, number, status, message
):
    with forked(SIGNALLED, tmp_path, lambda: Signalled.plan.update(signal=number)) as (run, errors):
        run.join(120)
        assert run.exitcode == status
        assert errors().splitlines()[-1].startswith(message)
    assert not (tmp_path / "result.json").exists()
    assert "Resuming after step 1" in cli(*SIGNALLED, "--out", tmp_path)[2]
    assert lf.load_result(tmp_path).predictions.equals(whole["signalled"].predictions)


@pytest.mark.slow
def test_sigkill_at_random_moments_changes_no_prediction(whole, cli, tmp_path):
    moments, seconds = random.Random(0), whole["faruli"].record["train_seconds"]
    for _ in range(8):
        (tmp_path / ".lock").unlink(missing_ok=True)
        with forked(FARULI, tmp_path) as (run, _):
            wait_for(lambda: (tmp_path / ".lock").exists() or not run.is_alive())
            time.sleep(moments.uniform(0, seconds / 2))
        assert run.exitcode in (0, -signal.SIGKILL)
    assert cli(*FARULI, "--out", tmp_path)[0] == 0
    assert lf.load_result(tmp_path).predictions.equals(whole["faruli"].predictions)


@pytest.mark.parametrize("write", slow_but(range(7), 1, 6))
def test_sigkill_inside_each_write_loses_nothing(whole, cli, tmp_path, write):
    """Four checkpoints, the predictions, the groups and the result."""

    def die_in_that_write():
        calls = iter(range(100))

        def cut_short(descriptor):
            if next(calls) == write:
                os.ftruncate(descriptor, 100)
                os.kill(os.getpid(), signal.SIGKILL)

        os.fsync = cut_short

    with forked(SIGNALLED, tmp_path, die_in_that_write) as (run, _):
        run.join(120)
        assert run.exitcode == -signal.SIGKILL
    assert cli(*SIGNALLED, "--out", tmp_path)[0] == 0
    assert lf.load_result(tmp_path).predictions.equals(whole["signalled"].predictions)
    assert not list(tmp_path.glob(".*.partial"))


def test_a_full_disk_is_one_message_and_the_run_resumes(whole, cli, tmp_path):
    assert cli(*FARULI, "--out", tmp_path / "measure")[0] == 0
    room, out = (tmp_path / "measure/checkpoint.pt").stat().st_size * 3 // 4, tmp_path / "run"
    limit = resource.RLIMIT_FSIZE, (room, room)
    with forked(FARULI, out, lambda: resource.setrlimit(*limit)) as (run, errors):
        run.join(120)
        assert run.exitcode == 2
        assert errors().splitlines()[-1].startswith(f"Error: Cannot write {out}/checkpoint.pt")
    assert "Resuming" in cli(*FARULI, "--out", out)[2]
    assert lf.load_result(out).predictions.equals(whole["faruli"].predictions)


def test_two_processes_cannot_write_one_run(whole, refusal, tmp_path):
    def pause():
        Signalled.plan["signal"] = signal.SIGSTOP

    with forked(SIGNALLED, tmp_path, pause) as (run, _):
        os.waitpid(run.pid, os.WUNTRACED)
        assert "Another process is writing" in refusal(*SIGNALLED, "--out", tmp_path)
        os.kill(run.pid, signal.SIGCONT)
        run.join(120)
    assert lf.load_result(tmp_path).predictions.equals(whole["signalled"].predictions)


def test_the_callers_signal_handlers_are_given_back(monkeypatch):
    numbers = signal.SIGINT, signal.SIGTERM
    before = [signal.getsignal(number) for number in numbers]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Signalled, "loss", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lf.run(SMALL, Signalled)
    assert [signal.getsignal(number) for number in numbers] == before
