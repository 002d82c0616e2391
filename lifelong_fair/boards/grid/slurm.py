"""A grid's runs as one Slurm array. Each array task takes its share with a single worker."""

import hashlib
import io
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import dataclass
from typing import Any

import numpy as np
import submitit
from submitit.core.utils import FailedJobError

from lifelong_fair.boards.grid.local import Job, run_locally
from lifelong_fair.boards.grid.suite import Execution
from lifelong_fair.config import Settings
from lifelong_fair.errors import ConfigError, Failure, first_line, log
from lifelong_fair.store.grid_cells import MISSING, record_failure, status_of

POLL_SECONDS = 15.0
_ARRAY_TASKS = 20
_MINUTES = 240
_MOST_REQUEUES = 20
_QUEUE_ATTEMPTS = 20
# NFS may go on saying for a minute that a new file does not exist.
_GRACE_POLLS = 5
_USERS_OWN = ("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
_MANY_TASKS = {"nodes", "ntasks_per_node", "ntasks_per_gpu", "ntasks_per_socket", "ntasks_per_core"}


@dataclass(frozen=True)
class Share(submitit.helpers.Checkpointable):
    """Requeued whole when Slurm preempts it or its time is up. It goes on from the files."""

    jobs: Sequence[Job]
    time_limit: float

    def __call__(self) -> None:
        left = [job for job in self.jobs if status_of(job.folder)[0] == MISSING]
        with closing(run_locally(left, 1, self.time_limit)) as ended:
            for job in ended:
                print(job.name, *status_of(job.folder), flush=True)


def check_slurm(settings: Settings, execution: Execution) -> None:
    _asked(settings, execution)
    if "%" in str(execution.out.resolve()):
        raise ConfigError("Slurm takes % in a path for a pattern. Choose an --out without it.")
    if not (shutil.which("sbatch") and shutil.which("squeue")):
        raise ConfigError("--executor slurm needs sbatch and squeue, and this machine lacks them.")


def run_on_slurm(jobs: Sequence[Job], execution: Execution) -> Generator[Job]:
    """Each job as it ends. An array that an earlier command left in the queue is joined first."""
    folder = execution.out.resolve() / "slurm"
    name = f"lifelong-fair-{hashlib.sha256(bytes(folder)).hexdigest()[:10]}"
    which, left = [f"--name={name}", *_clusters(execution)], list(jobs)
    if left and _is_queued(which):
        log.warning("Waiting for %s, which is in the queue already.", name)
        yield from _watch(which, left)
    if not left:
        return
    count = min(len(left), execution.workers or _ARRAY_TASKS)
    executor = submitit.SlurmExecutor(folder, _MOST_REQUEUES)
    asked = _asked(left[0].config.settings, execution)
    executor.update_parameters(job_name=name, array_parallelism=count, **asked)
    # Dealt in turn, a share could get the slowest strategy on every seed.
    places = np.random.default_rng(0).permutation(len(left))
    dealt = ([left[place] for place in sorted(places[at::count])] for at in range(count))
    shares = [Share(own, execution.time_limit) for own in dealt]
    try:
        # submitit would echo sbatch's complaint, which the error holds too.
        with redirect_stderr(io.StringIO()), _outside_any_allocation():
            executor.submit_array(shares)
    except FailedJobError as error:
        raise ConfigError(f"Slurm refused the array: {first_line(error)}") from error
    stop = shlex.join(["scancel", *which])
    log.warning("Submitted. It goes on if this command ends; to stop it: %s", stop)
    yield from _watch(which, left)
    for job in left:
        record_failure(job.folder, Failure("failed", f"Its Slurm job ended first. See {folder}."))
        yield job


def _clusters(execution: Execution) -> list[str]:
    """The option for wherever sbatch may put the array, unless that is this cluster."""
    named = [value for key, value in execution.slurm.items() if key in ("cluster", "clusters")]
    named = named or [os.environ.get(name) for name in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")]
    clusters = ",".join(dict.fromkeys(map(str, filter(None, named))))
    return [f"--clusters={clusters}"] if clusters else []


@contextmanager
def _outside_any_allocation() -> Iterator[None]:
    """Or its CPU binding and memory would reach the array's tasks."""
    # submitit also hides where the cluster is, and the user's defaults such as SBATCH_ACCOUNT.
    kept = {name: value for name, value in os.environ.items() if name.startswith(_USERS_OWN)}
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield


def _asked(settings: Settings, execution: Execution) -> dict[str, Any]:
    """The user's options are sbatch's own, by their long names."""
    options = dict(execution.slurm)
    minutes = str(options.pop("time", _MINUTES))
    if not minutes.isdigit() or int(minutes) < 3:
        raise ConfigError(f"--slurm.time must be a number of minutes, 3 or more, not {minutes!r}.")
    for key in options.keys() & {"array", "job_name", "signal", "output", "error", "ntasks"}:
        raise ConfigError(f"--slurm.{key} cannot be set: the grid sets it.")
    for key in options.keys() & _MANY_TASKS:
        if str(options[key]) != "1":
            raise ConfigError(
                f"--slurm.{key} must be 1: each of the array's tasks is one process. "
                "For more at a time, raise --workers."
            )
    if any(mark in f"{key}{value}" for key, value in options.items() for mark in "\r\n"):
        raise ConfigError("A --slurm option must be one line.")
    asked: dict[str, Any] = {"cpus_per_task": settings.threads}
    has_gpus = any(key == "gres" or key.startswith("gpus") for key in options)
    if settings.accelerator != "cpu" and not has_gpus:
        asked["gres"] = "gpu:1"
    for key, value in options.items():
        if value not in ("false", False):
            asked[key] = True if value == "true" else value
    return {"time": int(minutes), "additional_parameters": asked}


def _watch(which: list[str], left: list[Job]) -> Generator[Job]:
    """Takes jobs out of `left` as they end. By their files, since Slurm may keep no accounts."""
    grace = _GRACE_POLLS
    while True:
        is_queued = _is_queued(which)
        grace = _GRACE_POLLS if is_queued else grace - 1
        ended = [status_of(job.folder)[0] != MISSING for job in left]
        yield from [job for job, has_ended in zip(left, ended, strict=True) if has_ended]
        left[:] = [job for job, has_ended in zip(left, ended, strict=True) if not has_ended]
        if not is_queued and (not left or grace < 0):
            return
        time.sleep(POLL_SECONDS)


def _is_queued(which: list[str]) -> bool:
    # A hidden partition, or a filter such as SQUEUE_STATES, would make the array look gone.
    words = ["squeue", "--all", "--noheader", "--format=%i", *which]
    unfiltered = {key: v for key, v in os.environ.items() if not key.startswith("SQUEUE_")}
    for _ in range(_QUEUE_ATTEMPTS):
        answer = subprocess.run(words, capture_output=True, text=True, check=False, env=unfiltered)
        if answer.returncode == 0:
            # With --clusters, a line may only name a cluster.
            return any(line.strip()[:1].isdigit() for line in answer.stdout.splitlines())
        time.sleep(POLL_SECONDS)
    raise ConfigError(f"squeue does not answer: {answer.stderr.strip()}")
