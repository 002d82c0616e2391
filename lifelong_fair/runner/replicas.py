"""Keeps a DDP run's copies of the strategy the same."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from lifelong_fair.errors import StrategyError, listed, log
from lifelong_fair.registry import BUILT_IN
from lifelong_fair.runner.devices import Devices
from lifelong_fair.strategy.base import Strategy
from lifelong_fair.strategy.packing import digest_of_packed
from lifelong_fair.strategy.state import capture_state, restore_state


class Replicas:
    """DDP keeps parameters alike, but not what a strategy notes from its own share of a batch."""

    def __init__(self, devices: Devices) -> None:
        self._devices, self._warned = devices, False

    def reconcile(self, strategy: Strategy) -> None:
        """All go on from rank 0's copy, as after a resume, unless that holds only its own share."""
        if self._devices.count == 1:
            return
        state = capture_state(strategy)
        own = state["tensors"] | state["attributes"]
        first, *others = self._devices.from_all(digest_of_packed(own))
        if all(other == first for other in others):
            return
        state = self._devices.on_rank_zero(lambda: state)
        theirs = state["tensors"] | state["attributes"]
        apart = [path for path in own | theirs if not _is_close(own.get(path), theirs.get(path))]
        self._judge(strategy, {path for paths in self._devices.from_all(apart) for path in paths})
        restore_state(strategy, state)

    def _judge(self, strategy: Strategy, differing: set[str]) -> None:
        layers = dict(strategy.named_modules(remove_duplicate=False))
        owners = {path: layers.get(path.rpartition(".")[0]) for path in differing}
        # DDP leaves each process its own running statistics, and rank 0's are as good as any.
        normalising = {p for p, one in owners.items() if getattr(one, "track_running_stats", False)}
        if not (noted := sorted(differing - normalising)):
            return
        # Otherwise the difference may follow from those, be only logged, or be a processor's.
        is_built_in = type(strategy).__module__.startswith(BUILT_IN)
        shares = [path for path in noted if not isinstance(owners[path], Metric)]
        if shares and not (normalising or is_built_in):
            raise StrategyError(
                f"The processes disagree on {listed(shares, 5)} of "
                f"{type(strategy).__name__}, since each sees only its share of a batch. Wrap "
                "what is computed from a batch in sum_over_devices, or use --devices 1."
            )
        if self._devices.rank == 0 and not self._warned:
            log.warning(
                "Warning: the processes disagree on %s, so all take the first one's. Reset a "
                "metric before learn ends, and wrap a batch's statistics in sum_over_devices.",
                listed(noted, 5),
            )
        self._warned = True


def _is_close(one: Any, other: Any) -> bool:
    """Of packed values. Two kinds of processor round differently."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, float) and isinstance(other, float):
        one, other = torch.tensor([one, other], dtype=torch.float64)
    if not (isinstance(one, Tensor) and isinstance(other, Tensor)):
        return type(one) is type(other) and one == other
    if (one.shape, one.dtype) != (other.shape, other.dtype) or not one.is_floating_point():
        return one.equal(other)
    return one.allclose(other, rtol=1e-4, atol=1e-6, equal_nan=True)
