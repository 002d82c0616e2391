"""How this machine's cores and GPUs are dealt to a grid's workers."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext

from lifelong_fair.boards.grid.suite import GridConfig
from lifelong_fair.boards.grid.workers import GPU_VARIABLE, started_early
from lifelong_fair.config import Settings
from lifelong_fair.machine import why_unserved

_WHAT_A_RUN_IMPORTS = ("lifelong_fair.boards.grid.local", "lifelong_fair.data.experiences")


def worker_environments(settings: Settings, workers: int | None) -> list[dict[str, str]]:
    """A worker per GPU, or else per share of the cores. More `workers` get the GPUs in turn.

    Runs share a GPU only if asked to: each would then count the others' turns in its own time.
    """
    threads = {"OMP_NUM_THREADS": str(settings.threads)}
    if not (gpus := _gpus() if settings.accelerator != "cpu" else []):
        return [threads] * (workers or _shares_of_cores(settings))
    return [threads | {GPU_VARIABLE: gpus[at % len(gpus)]} for at in range(workers or len(gpus))]


def _shares_of_cores(settings: Settings) -> int:
    from joblib import cpu_count  # Late, as torch is below: a ranking needs neither.

    return max(1, int(cpu_count()) // settings.threads)


def _gpus() -> list[str]:
    import torch

    if not (count := torch.cuda.device_count()) or why_unserved(1):
        return []
    visible = os.environ.get(GPU_VARIABLE)
    return visible.split(",")[:count] if visible else [str(number) for number in range(count)]


def head_start(config: GridConfig) -> AbstractContextManager[None]:
    """While this process imports torch and plans, workers do their imports on the other cores.

    A worker must be told its GPU as it starts, and only torch knows them.
    """
    suite, shared, execution = config.suite, config.shared, config.execution
    is_local = execution.executor == "local" and sys.platform != "win32"
    if "torch" in sys.modules or shared.accelerator != "cpu" or not is_local:
        return nullcontext()
    cells = len(suite.benchmarks) * len(suite.strategies) * len(suite.seed_list)
    count = min(cells, _shares_of_cores(shared) - 1)
    return started_early(
        worker_environments(shared, execution.workers)[:count], _WHAT_A_RUN_IMPORTS
    )
