"""Real workers, with jobs that need no imports."""

import signal
import sys
from contextlib import closing
from functools import partial

import pytest
from filelock import FileLock

from lifelong_fair.boards.grid.workers import run_all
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
