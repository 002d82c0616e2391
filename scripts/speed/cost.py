"""The memory of this process."""

import re
from pathlib import Path


def megabytes(name: str) -> float:
    """From Linux's own count: getrusage's peak is inherited from the parent process."""
    return int(re.findall(rf"{name}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024
