"""Real workers, with jobs that need no imports."""

import os
import signal
import sys
import time
from contextlib import closing
from functools import partial

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from lifelong_fair.boards.grid.queues import Queues
from lifelong_fair.boards.grid.workers import run_all, started_early
from lifelong_fair.errors import Failure
from support import started, wait_for

PID = "__import__('os').getpid()"
run_code = partial(run_all, eval)


def test_a_worker_serves_many_jobs_in_its_own_environment():
    job = f"({PID}, __import__('os').environ['SLOT'])"
    found = [outcome for _, outcome in run_code([job] * 20, [{"SLOT": "a"}, {"SLOT": "b"}])]
    assert len(found) == 20
    assert sorted(slot for _, slot in set(found)) == ["a", "b"]


@pytest.mark.parametrize(
    ("job", "status", "message", "survives"),
    [
        ("1 / 0", "failed", "ZeroDivisionError: division by zero", True),
        ("__import__('sys').exit(3)", "failed", "SystemExit: 3", True),
        ("__import__('os')._exit(7)", "failed", "exited with status 7", False),
        (f"__import__('os').kill({PID}, 9)", "failed", "signal 9", False),
        ("__import__('time').sleep(3600)", "timed out", "time limit of 2 s", False),
    ],
)
def test_a_bad_job_is_reported_and_the_rest_go_on(job, status, message, survives):
    before, failure, after = (outcome for _, outcome in run_code([PID, job, PID], [{}], 2))
    assert isinstance(failure, Failure)
    assert failure.status == status
    assert message in failure.message
    assert isinstance(after, int)
    assert (before == after) == survives


def holding(path):
    """A job that holds a lock for as long as its process lives."""
    hold = f"(lock := __import__('filelock').FileLock({str(path)!r})).acquire()"
    return f"({hold}, open({str(path)!r} + '.held', 'w'), __import__('time').sleep(3600))"


def test_closing_the_pool_ends_its_workers(tmp_path):
    with closing(run_code([holding(tmp_path / "lock"), "1"], [{}, {}])) as outcomes:
        next(outcomes)
        wait_for((tmp_path / "lock.held").exists)
    with FileLock(tmp_path / "lock", timeout=0) as lock:
        assert lock.is_locked


def test_what_a_crashed_job_started_ends_with_it(tmp_path):
    words = [sys.executable, "-c", holding(tmp_path / "lock")]
    start = f"__import__('subprocess').Popen({words}).pid"
    with closing(run_code([start, "__import__('os')._exit(1)"], [{}])) as outcomes:
        next(outcomes)
        wait_for((tmp_path / "lock.held").exists)
        next(outcomes)
        with FileLock(tmp_path / "lock", timeout=60) as lock:
            assert lock.is_locked


def test_workers_end_when_the_pool_is_killed(tmp_path):
    jobs = [holding(tmp_path / "lock")]
    code = f"from {run_all.__module__} import run_all; list(run_all(eval, {jobs!r}, [{{}}]))"
    with started(sys.executable, "-c", code) as pool:
        wait_for((tmp_path / "lock.held").exists)
        pool.send_signal(signal.SIGKILL)
        with FileLock(tmp_path / "lock", timeout=60) as lock:
            assert lock.is_locked


def test_a_worker_with_a_gpu_is_replaced_after_any_error():
    before, _, after = run_code([PID, "1 / 0", PID], [{"CUDA_VISIBLE_DEVICES": "0"}])
    assert before != after


def test_every_gpu_has_a_job_at_once_though_all_jobs_are_kin(tmp_path):
    def meet(job):
        (tmp_path / (gpu := os.environ["CUDA_VISIBLE_DEVICES"])).touch()
        while len(list(tmp_path.iterdir())) < 3:
            time.sleep(0.01)
        return gpu

    environments = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in "012"]
    outcomes = run_all(meet, range(3), environments, time_limit=60, kin=lambda job: "all")
    assert sorted(gpu for _, gpu in outcomes) == [*"012"]


def test_a_job_that_lacks_memory_on_a_shared_gpu_is_tried_until_it_has_it_alone(tmp_path):
    def fill(job):
        with (tmp_path / job).open("a") as tries:
            tries.write(".")
        if job == "huge" or (job == "large" and (tmp_path / job).read_text() == "."):
            raise RuntimeError("CUDA out of memory.")
        assert job != "bug", "Expected all tensors on one device, but found cuda:0 and cpu."
        return 1 / len(job)

    outcomes = dict(
        run_all(fill, ["large", "huge", "bug", "ok"], [{"CUDA_VISIBLE_DEVICES": "0"}] * 2)
    )
    assert (outcomes["large"], outcomes["ok"]) == (0.2, 0.5)
    assert "out of memory" in outcomes["huge"].message
    tries = {path.name: len(path.read_text()) for path in tmp_path.iterdir()}
    assert tries == {"large": 2, "huge": 2, "bug": 1, "ok": 1}


def test_a_worker_that_started_early_is_used_and_finds_a_later_folder(tmp_path, monkeypatch):
    (tmp_path / "found_later.py").write_text("VALUE = 7")
    job = "'colorsys' in __import__('sys').modules, __import__('found_later').VALUE"
    with started_early([{}], ["colorsys"]):
        monkeypatch.syspath_prepend(tmp_path)
        outcomes = [outcome for _, outcome in run_code([job, job + ", "], [{}, {}])]
    assert sorted(outcomes) == [(False, 7), (True, 7)]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 9)), min_size=1), st.integers(1, 5))
def test_no_worker_idles_before_the_last_job_has_started(kinds_and_lengths, workers):
    jobs, done, free_at = list(enumerate(kinds_and_lengths)), [], [0] * workers
    queues = Queues(jobs, kin=lambda job: job[1][0])
    while queues:
        worker = free_at.index(min(free_at))
        done.append(job := queues.next_for(worker))
        free_at[worker] += job[1][1]
    assert sorted(done) == jobs
    assert max(free_at) - min(free_at) <= max(length for _, length in kinds_and_lengths)


def test_an_idle_worker_takes_the_later_half_so_that_neighbours_stay_together():
    queues = Queues("abcdefg", kin=str.islower)
    assert "".join(queues.next_for(at % 2) for at in range(7)) == "aebfcgd"
