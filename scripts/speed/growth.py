"""What ten times the tasks, or the rows, cost, in processor time and in memory."""

import logging
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import lifelong_fair as lf

from .cost import added_megabytes
from .figures import Figure

STRATEGIES = "parity_tracker", "blind_shift", "gap_replay", "faruli"
SCENARIOS: dict[str, dict[str, Any]] = {"end": {}, "live": {"label_delay": 1, "scored": "live"}}
STREAM = {"name": "synthetic", "features": 20}
_IMPORTS = [__name__, "lifelong_fair.api", "lifelong_fair.data.experiences", "torch._dynamo"]


def with_tasks() -> Iterator[Figure]:
    for strategy, scored in product(STRATEGIES, SCENARIOS):
        yield from _tenfold(strategy, scored, {"rows": 1000, "tasks": 20}, "tasks", (12, 3))


def with_rows() -> Iterator[Figure]:
    yield from _tenfold("faruli", "end", {"rows": 20_000, "tasks": 5}, "rows", (10, 10))


def _tenfold(
    strategy: str, scored: str, short: dict[str, int], axis: str, limits: tuple[int, int]
) -> Iterator[Figure]:
    long = short | {axis: 10 * short[axis]}
    # On both sides of the long run, since a busy machine takes more processor time too.
    before, many, after = (cost_apart(strategy, scored, size) for size in (short, long, short))
    few = map(fmean, zip(before, after, strict=True))
    for what, most, small, large in zip(("seconds", "added MB"), limits, few, many, strict=True):
        case = f"`{strategy}`, {scored}: {what}"
        yield Figure(f"{case} for {short[axis]:,} {axis}", small)
        yield Figure(f"{case} for {long[axis]:,}, times that", large / small, at_most=most)


def cost_apart(strategy: str, scored: str, size: dict[str, int]) -> tuple[float, float]:
    """In a process that has freed nothing yet, and is forked from one that has only imported."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTS)
    with ProcessPoolExecutor(1, context) as fresh:
        return fresh.submit(_cost, strategy, scored, size).result()


def _cost(strategy: str, scored: str, size: dict[str, int]) -> tuple[float, float]:
    logging.getLogger("lifelong_fair").setLevel(logging.ERROR)
    lf.run({"name": "synthetic", "tasks": 1, "rows": 100}, "source_only", probes=False)
    run, start = partial(lf.run, STREAM | size, strategy, **SCENARIOS[scored]), time.process_time()
    with TemporaryDirectory() as out:
        added = added_megabytes(partial(run, out=out, probes=False))
    return time.process_time() - start, added
