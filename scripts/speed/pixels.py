"""Learning from pixels: a convolutional run beside a bare loop, and FaRULi on the digits."""

import statistics
import time
from collections.abc import Iterator
from functools import partial

import torch

import lifelong_fair as lf

from .figures import Figure, fastest
from .loops import Plain, bare_seconds, our_seconds

SEEDS = (100, 101, 102)

DIGITS = {"name": "rotated_digits", "angles": [0], "rows": 20_000, "image_size": 28}
EPOCHS = {64: 2, 512: 2}
MOST_SECONDS = 30


def measure() -> Iterator[Figure]:
    stream = lf.load_stream(DIGITS)
    for accelerator in ["cpu", *["gpu"] * torch.cuda.is_available()]:
        for batch_size, epochs in EPOCHS.items():
            # A GPU needs more for its first batches' set-up to count for little.
            same = lf.mlp, batch_size, epochs * (20 if accelerator == "gpu" else 1)
            ours, bare = fastest(
                partial(our_seconds, Plain(*same), DIGITS, accelerator),
                partial(bare_seconds, stream, True, *same, accelerator),
            )
            case = f"convolutional, on a {accelerator.upper()}, batch {batch_size}:"
            yield Figure(f"{case} our seconds", ours)
            yield Figure(f"{case} ours over a bare loop's", ours / bare, at_most=1.25)
    seconds = statistics.median(map(_faruli, SEEDS))
    yield Figure("`faruli` on `rotated_digits`: seconds in all", seconds, at_most=MOST_SECONDS)


def _faruli(seed: int) -> float:
    start = time.perf_counter()
    lf.run("rotated_digits", "faruli", seed=seed)
    return time.perf_counter() - start
