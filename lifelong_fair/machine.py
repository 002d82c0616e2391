"""This machine: where its cache is, whether it may download, and what its system cannot do."""

import ctypes
import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from lifelong_fair.errors import ConfigError, first_line

CACHE_VARIABLE = "LIFELONG_FAIR_CACHE"
OFFLINE_VARIABLE = "LIFELONG_FAIR_OFFLINE"


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("lifelong_fair")).expanduser()


def is_offline() -> bool:
    return os.environ.get(OFFLINE_VARIABLE, "0") not in ("", "0")


def require_posix(what: str) -> None:
    """Workers and DDP rest on inherited descriptors, process groups and signals."""
    if sys.platform == "win32":
        raise ConfigError(f"{what} does not work on Windows. Use WSL, or Linux.")


def why_unserved(count: int) -> str | None:
    """Why this torch cannot run on one of the first `count` GPUs."""
    import torch  # Late, since a ranking needs none.

    # An AMD build names its architectures otherwise.
    found = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    oldest = min(map(int, found), default=0)
    for index in range(count):
        try:
            major, minor = torch.cuda.get_device_capability(index)
        except RuntimeError as error:
            # A GPU is counted without starting CUDA, and so even under a driver that is too old.
            return f"This torch cannot start CUDA: {first_line(error).rstrip('.')}."
        if 10 * major + minor < oldest:
            return (
                f"This torch is built for sm_{oldest} and newer, and does not serve the "
                f"{torch.cuda.get_device_name(index)} (sm_{major}{minor})."
            )
    return None


@contextmanager
def holding_many_records() -> Iterator[None]:
    """Collect garbage less often: each pass walks every record, and frees none of them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def give_back_freed_memory() -> None:
    """glibc keeps what was freed for its own use, and so from a library with another allocator."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
