"""Noised copies of rows, on which a model is asked for the answer that it gives the clean ones."""

from dataclasses import replace

import torch

from lifelong_fair import Batches, Rows
from lifelong_fair.strategy.rows import own_generator

DROPPED_SHARE = 0.2
NOISE = 0.15
_POOL = 4


def with_noised_copies(batches: Batches) -> Batches:
    """Pairs of a batch and its copy, which has lost a fifth of its inputs and gained noise."""
    # Drawn here and not in the loss, so that a run on several devices sees the same noise.
    random = own_generator()
    kept = noise = torch.empty(0)

    def pair(rows: Rows) -> tuple[Rows, Rows]:
        nonlocal kept, noise
        # Drawing afresh would cost as much as the batch's step, so a pool is cut at random.
        size = rows.x.numel()
        if len(noise) < _POOL * size:
            kept = (
                torch.rand(_POOL * size, generator=random)
                .ge_(DROPPED_SHARE)
                .div_(1 - DROPPED_SHARE)
            )
            noise = NOISE * torch.randn(_POOL * size, generator=random)
            kept, noise = (pool.to(rows.device, non_blocking=True) for pool in (kept, noise))
        first, second = torch.randint(len(noise) - size, (2,), generator=random).tolist()
        mask, added = kept[first : first + size], noise[second : second + size]
        return rows, replace(rows, x=added.view_as(rows.x).addcmul(rows.x, mask.view_as(rows.x)))

    return batches.map(pair)


def noised(batches: Batches) -> Batches:
    """The copies alone."""
    return with_noised_copies(batches).map(lambda pair: pair[1])
