"""Random state: fresh for each part of each step, and given back to the caller afterwards."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, purpose: str, step: int = 0) -> Iterator[None]:
    """Seed Python, NumPy and torch from the three arguments alone.

    No step inherits random state from another, so a resumed run needs none saved, and neither
    evaluation nor ordering can change what is learned.
    """
    derived = int(
        np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), step]).generate_state(1)[0]
    )
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            random.seed(derived)
            np.random.seed(derived)
            torch.manual_seed(derived)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
