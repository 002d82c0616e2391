"""Where frozen models run. A benchmark loads itself, and knows nothing of the run's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from lifelong_fair.errors import log
from lifelong_fair.machine import why_unserved

_ACCELERATOR = ContextVar("accelerator", default="cpu")


@contextmanager
def embedding_on(accelerator: str) -> Iterator[None]:
    token = _ACCELERATOR.set(accelerator)
    try:
        yield
    finally:
        _ACCELERATOR.reset(token)


def chosen_device() -> torch.device:
    if _ACCELERATOR.get() == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if why := why_unserved(1):
        log.warning("Warning: %s Embedding uses the CPU.", why)
    return torch.device("cpu") if why else torch.device("cuda", torch.cuda.current_device())
