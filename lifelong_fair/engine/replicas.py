"""Keeps a DDP run's copies of the strategy the same."""

import hashlib
from typing import Any

import torch
from torch import Tensor

from lifelong_fair.contract.state import capture_state, restore_state
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.engine.devices import Devices
from lifelong_fair.errors import listed, log


class Replicas:
    """DDP keeps parameters alike, but not what a strategy notes from its own share of a batch."""

    def __init__(self, strategy: Strategy, devices: Devices) -> None:
        self._strategy, self._devices, self._warned = strategy, devices, False

    def reconcile(self) -> None:
        """Where the copies differ, all go on from rank 0's, as they would after a resume."""
        if self._devices.count == 1:
            return
        state = capture_state(self._strategy)
        own = {path: _digest(v) for path, v in (state["tensors"] | state["attributes"]).items()}
        first, *others = self._devices.from_all(own)
        differing = {p for one in others for p in first | one if first.get(p) != one.get(p)}
        if not differing:
            return
        restore_state(self._strategy, self._devices.on_rank_zero(lambda: state))
        if self._devices.rank == 0 and not self._warned:
            log.warning(
                "Warning: the processes disagree on %s, so all take the first one's. Wrap what is "
                "computed from a batch in sum_over_devices.",
                listed(sorted(differing), 5),
            )
        self._warned = True


def _digest(packed: Any) -> str:
    if isinstance(packed, Tensor):
        content = packed.flatten().contiguous().view(torch.uint8).numpy().tobytes()
    elif isinstance(packed, dict | list | tuple):
        parts = packed.items() if isinstance(packed, dict) else packed
        content = "".join(map(_digest, parts)).encode()
    else:
        content = repr(packed).encode()
    return hashlib.sha256(content).hexdigest()
