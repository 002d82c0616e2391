"""A grid's runs on this machine."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing

import torch
from joblib import cpu_count

from lifelong_fair.config import Settings
from lifelong_fair.store.grid_cells import record_failure
from lifelong_fair.sweep.job import Job, do
from lifelong_fair.sweep.pool import run_all


def run_locally(jobs: Sequence[Job], workers: int | None, time_limit: float) -> Generator[Job]:
    """Each job as it ends, with its result or its failure on disk."""
    if not jobs:
        return
    environments = worker_environments(jobs[0].config.settings, workers)
    with closing(run_all(do, jobs, environments, time_limit)) as outcomes:
        for job, failure in outcomes:
            if failure:
                record_failure(job.folder, failure)
            yield job


def worker_environments(settings: Settings, workers: int | None) -> list[dict[str, str]]:
    """A worker per GPU or per share of the cores. Each sees one GPU, dealt in turn."""
    threads = {"OMP_NUM_THREADS": str(settings.threads)}
    count = torch.cuda.device_count() if settings.accelerator != "cpu" else 0
    if not count:
        return [threads] * (workers or max(1, cpu_count() // settings.threads))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(number) for number in range(count)]
    return [threads | {"CUDA_VISIBLE_DEVICES": gpus[at % count]} for at in range(workers or count)]
