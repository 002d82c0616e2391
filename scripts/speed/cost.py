"""The memory of this process."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

_SECONDS_PER_LOOK = 0.05


def megabytes(name: str, less: str | None = None) -> float:
    """From Linux's own count: getrusage's peak is inherited from the parent process."""
    counts = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return (int(counts[name]) - (int(counts[less]) if less else 0)) / 1024


def added_megabytes(work: Callable[[], object]) -> float:
    """At the peak of `work`, less the libraries' code: a fork must map again what its parent had.

    It looks all along, since code that is mapped after the peak must not be taken off that.
    """
    is_done = Event()

    def watch() -> float:
        peak = 0.0
        while not is_done.wait(_SECONDS_PER_LOOK):
            peak = max(peak, megabytes("VmHWM", less="RssFile"))
        return max(peak, megabytes("VmHWM", less="RssFile"))

    Path("/proc/self/clear_refs").write_text("5")  # Linux forgets this process's peak.
    before = megabytes("VmRSS", less="RssFile")
    with ThreadPoolExecutor(1) as thread:
        peak = thread.submit(watch)
        try:
            work()
        finally:
            is_done.set()
    return peak.result() - before
