"""What fits share: the optimizer, their reuse in a grid, logging, and noised batches."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from lifelong_fair import Batches, Fit, Learner, Rows, fit_once, log_curves, own_generator

ADVERSARY_SPEEDUP, CALM_SPEEDUP = 10, 3
DROPPED_SHARE = 0.2
NOISE = 0.15
_POOL = 4
_KNOWN_CODE = ("torch.nn.", "lifelong_fair.")


def cosine_adam(
    module: LightningModule,
    learning_rate: float,
    adversaries: Iterable[nn.Module] = (),
    weight_decay: float = 0.0,
    adversary_decay: float = 0.0,
    calm: bool = False,
) -> OptimizerLRScheduler:
    """AdamW on a cosine schedule over one fit. Adversaries learn faster, or they never keep up.

    If `calm`, there is no momentum, which carries a gap past 0 and back, and less of a speed-up.
    """
    momentum, speedup = (0.0, CALM_SPEEDUP) if calm else (0.9, ADVERSARY_SPEEDUP)
    fast = [parameter for adversary in adversaries for parameter in adversary.parameters()]
    rest = [parameter for parameter in module.parameters() if all(parameter is not f for f in fast)]
    groups: list[dict[str, Any]] = [
        {"params": rest},
        {"params": fast, "lr": speedup * learning_rate, "weight_decay": adversary_decay},
    ]
    optimizer = torch.optim.AdamW(
        groups, learning_rate, (momentum, 0.999), weight_decay=weight_decay, fused=True
    )
    steps = int(module.trainer.estimated_stepping_batches)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def fit_balanced(
    fit: Fit,
    learner: Learner,
    drawn: tuple[Rows, Tensor, int, int],
    options: tuple[Any, ...],
    trained: nn.Module | None = None,
) -> None:
    """Fit on ``Batches.balanced(*drawn)``, once for all the settings of a grid that agree.

    `options` must hold every number that the loss and the optimizer read. `trained` is the part
    of `learner` that learns, if not all of it does.
    """
    batches = Batches.balanced(*drawn)
    # A user's class may read anything, so its fit is never taken for another.
    if not all(type(part).__module__.startswith(_KNOWN_CODE) for part in learner.modules()):
        fit(learner, batches)
        return
    inputs = type(learner).loss.__qualname__, *drawn, *options
    train = partial(fit, learner, batches)
    fit_once(train, learner if trained is None else trained, inputs, len(batches))
    learner.train()


def log_terms(**terms: Any) -> None:
    """Each as ``train/NAME``, before its weight is applied."""
    log_curves({f"train/{name}": value for name, value in terms.items()})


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
