"""Random state: fresh for each part of each step, and given back to the caller afterwards."""

import random
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng

# Generators and thread counts belong to the process, so threads that train or predict take turns.
PROCESS_STATE = threading.RLock()


@contextmanager
def seeded(seed: int, purpose: str, step: int = 0) -> Iterator[None]:
    """Seed Python, NumPy and torch from the three arguments alone.

    No step inherits random state from another, so a resumed run needs none saved, and neither
    evaluation nor ordering can change what is learned.
    """
    entropy = np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), step])
    derived = int(entropy.generate_state(1)[0])
    with PROCESS_STATE, isolate_rng(include_cuda=torch.cuda.is_initialized()):
        random.seed(derived)
        np.random.seed(derived)
        torch.manual_seed(derived)
        yield
