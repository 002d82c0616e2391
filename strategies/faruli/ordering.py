"""Estimates the pending tasks' divergences at each step, training a bounded number of networks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lifelong_fair import Fit, Lookahead, Rows

from ..common.pools import MOST_UNPOOLED
from .divergence import DomainNetworks, estimate_divergences

# So many of the nearest tasks are estimated again at a step, and so many that waited longest.
REVISITED = 8
AT_ONCE = MOST_UNPOOLED - 1


@dataclass(frozen=True)
class Survey:
    """A task's network is trained when the task is first seen, and then follows R as it grows.

    Q is the exception. It describes how a network learned from scratch, so it starts afresh.
    """

    retained: Tensor
    new_networks: Callable[[int], DomainNetworks]
    use_q: bool
    first_batches: int
    later_batches: int
    inputs_of: Callable[[Rows], Tensor]

    def estimates(self, lookahead: Lookahead, fit: Fit) -> dict[int, float]:
        """Those of this step, in order of arrival. `lookahead.notes` keeps them all."""
        notes = lookahead.notes
        step = notes["step"] = notes.get("step", 0) + 1
        known = notes["tasks"] = {
            task: note for task, note in notes.get("tasks", {}).items() if task in lookahead.pending
        }
        new, revisited = [task for task in lookahead.pending if task not in known], _due(known)
        cold, warm = (new + revisited, []) if self.use_q else (new, revisited)
        # No more are trained side by side than a short stream has pending.
        fits = [
            (cold[at : at + AT_ONCE], self.first_batches) for at in range(0, len(cold), AT_ONCE)
        ]
        for tasks, batches in (*fits, (warm, self.later_batches)):
            if not tasks:
                continue
            networks = self.new_networks(len(tasks))
            if tasks is warm:
                _load(networks, [known[task]["weights"] for task in tasks])
            rows = [self.inputs_of(lookahead.pending[task]) for task in tasks]
            found = estimate_divergences(self.retained, rows, networks, batches, fit)
            values = (found.q if self.use_q else found.h_divergence).tolist()
            for task, value, weights in zip(
                tasks, values, _each(networks, len(tasks)), strict=True
            ):
                known[task] = {"value": value, "step": step, "weights": weights}
        return {t: known[t]["value"] for t in lookahead.pending if known[t]["step"] == step}


def nearest_first(values: Mapping[int, float]) -> list[int]:
    """A task too small to have an estimate comes last."""
    return sorted(values, key=lambda task: math.inf if math.isnan(values[task]) else values[task])


def _due(known: Mapping[int, Mapping[str, Any]]) -> list[int]:
    ranked = nearest_first({task: note["value"] for task, note in known.items()})
    waiting = sorted(ranked[REVISITED:], key=lambda task: known[task]["step"])
    return sorted(ranked[:REVISITED] + waiting[:REVISITED])


def _each(networks: DomainNetworks, count: int) -> list[Tensor]:
    """Each task's whole state as one vector. Every tensor has the tasks along its first axis."""
    parts = [tensor.reshape(count, -1) for tensor in networks.state_dict().values()]
    # Copies, or the last one in use would keep all of them in memory.
    return [vector.clone() for vector in torch.cat(parts, dim=1)]


def _load(networks: DomainNetworks, vectors: list[Tensor]) -> None:
    tensors = networks.state_dict().values()
    parts = torch.stack(vectors).split([t.numel() // len(vectors) for t in tensors], dim=1)
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.reshape(tensor.shape))
