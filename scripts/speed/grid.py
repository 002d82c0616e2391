"""How much of two cores a grid uses, from the command's start to its end. It needs them idle."""

import os
import time
from collections.abc import Iterator

from .figures import Figure
from .release import python

CORES = 2


def measure() -> Iterator[Figure]:
    words = ["-m", "lifelong_fair", "grid", "--suite", "quick", "--no-progress", "--out", "grid"]
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores := sorted(allowed)[:CORES])
    try:
        start = time.perf_counter()
        busy = python(*words).seconds
        seconds = time.perf_counter() - start
    finally:
        os.sched_setaffinity(0, allowed)
    yield Figure("the suite `quick`: seconds", seconds)
    yield Figure(f"share of {len(cores)} cores in use", busy / seconds / len(cores), at_least=0.9)
