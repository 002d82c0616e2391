"""The time and memory of one whole run, beyond those of the imports."""

import resource
import time
from typing import Any

import lifelong_fair as lf


def cost_of(benchmark: dict[str, Any]) -> dict[str, float]:
    lf.run({"name": "synthetic", "tasks": 1, "rows": 100}, "source_only", probes=False)
    before, start = _peak_megabytes(), time.perf_counter()
    record = lf.run(benchmark, "faruli", probes=False).record
    return {
        "`train_seconds`": record["train_seconds"],
        "seconds in all": time.perf_counter() - start,
        "added peak MB": _peak_megabytes() - before,
    }


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts KiB.
