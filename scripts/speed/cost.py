"""The time and memory of one whole run, beyond those of the imports."""

import re
import time
from pathlib import Path
from typing import Any

import lifelong_fair as lf


def cost_of(benchmark: dict[str, Any]) -> dict[str, float]:
    lf.run({"name": "synthetic", "tasks": 1, "rows": 100}, "source_only", probes=False)
    before, start = megabytes("VmRSS"), time.perf_counter()
    record = lf.run(benchmark, "faruli", probes=False).record
    return {
        "`train_seconds`": record["train_seconds"],
        "seconds in all": time.perf_counter() - start,
        "added peak MB": megabytes("VmHWM") - before,
    }


def megabytes(name: str) -> float:
    """From Linux's own count: getrusage's peak is inherited from the parent process."""
    return int(re.findall(rf"{name}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024
