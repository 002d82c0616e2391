"""How far tasks are from the retained set, by networks that learn to tell them apart."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lifelong_fair import Batches, Fit, Learner, on_device, run_device, sum_over_devices

from .network import ElasticNetwork

HELD_OUT_SHARE = 0.3
MAX_HELD_OUT = 2000
WIDTH = 32
ROWS_PER_SIDE = 64
BOUND_CONFIDENCE = 0.05
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class DomainNetworks(Learner):
    """One elastic network per task, trained as a single batched model. R is the positive class."""

    learning_rate = 5e-3

    def __init__(self, tasks: int, inputs: int, depth: int, beta: float, floor: float) -> None:
        super().__init__()
        self.network = ElasticNetwork(inputs, WIDTH, depth, beta, copies=tasks)
        self.floor = floor

    def loss(self, batch: Tensor) -> Tensor:
        """`batch` is (rows, 2, tasks, inputs): R's rows, then each task's."""
        x = batch.permute(2, 1, 0, 3).flatten(1, 2)
        logits = self.network.layer_logits(self.network.features(x))
        retained, incoming = logits.chunk(2, dim=-1)
        totals = sum_over_devices((softplus(-retained) + softplus(incoming)).sum(-1))
        rows = sum_over_devices(totals.new_full((), 2 * len(batch)))
        return self.network.hedge.combine(totals / rows, self.floor)

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        """Logits of being an R row: from (tasks, rows, inputs) to (tasks, rows)."""
        return torch.cat([self.network(part) for part in x.split(256, dim=1)], dim=1)


@dataclass(frozen=True)
class Divergences:
    """Both estimates for each task; smaller is closer. NaN where no row could be held out."""

    h_divergence: Tensor
    q: Tensor
    networks: DomainNetworks


def estimate_divergences(
    retained: Tensor, tasks: Sequence[Tensor], networks: DomainNetworks, batches: int, fit: Fit
) -> Divergences:
    """Train `networks`, each on the same number of batches, and score them on held-out rows."""
    sources, device = [retained, *tasks], run_device()
    is_held = [_is_held_out(len(x)) for x in sources]
    retained_held, *tasks_held = map(_selected, sources, is_held)
    pooled, taught = torch.cat(sources).to(device), (~torch.cat(is_held)).nonzero().squeeze(1)
    sizes = torch.stack([(~held).sum() for held in is_held])
    # By task and side, the source that is drawn from.
    source = torch.arange(1, len(sources)).view(-1, 1, 1) * torch.tensor([[0], [1]])
    starts, sizes = (sizes.cumsum(0) - sizes)[source], sizes[source]

    def draw() -> Iterator[Tensor]:
        for _ in range(batches):
            at = taught.take(starts + torch.randint(2**62, (2, ROWS_PER_SIDE)).flip(0) % sizes)
            drawn = pooled.index_select(0, at.flatten().to(device, non_blocking=True))
            yield drawn.unflatten(0, at.shape).transpose(0, 2)

    fit(networks, Batches(batches, draw))

    held_sizes = torch.tensor([len(rows) for rows in tasks_held])
    padded = torch.nn.utils.rnn.pad_sequence(tasks_held, batch_first=True)
    real = torch.arange(padded.shape[1]) < held_sizes.unsqueeze(1)
    with on_device(networks):
        of_tasks = networks(padded.to(device)).cpu()
        of_retained = networks(retained_held.to(device).expand(len(tasks), -1, -1)).cpu()
    taken_for_retained = ((of_tasks > 0) & real).sum(1) / held_sizes
    missed = (of_retained <= 0).float().mean(1)
    balanced_error = (taken_for_retained + missed) / 2
    h_divergence = (2 * (1 - 2 * balanced_error)).clamp(0, 2)
    return Divergences(h_divergence, depth_entropy(networks.network.hedge.weights), networks)


def depth_entropy(weights: Tensor) -> Tensor:
    """Q = -sum_l l p_l ln p_l: larger when the deep layers are needed to tell a task from R."""
    depths = torch.arange(1, weights.shape[-1] + 1)
    return -(depths * torch.xlogy(weights, weights)).sum(-1)


def sampling_term(vc_dimension: int, n_rows: int) -> float:
    """The third term of Theorem 2's bound."""
    capacity = vc_dimension * math.log(2 * n_rows) + math.log(2 / BOUND_CONFIDENCE)
    return 4 * math.sqrt(capacity / (4 * n_rows))


def _is_held_out(count: int) -> Tensor:
    """By position, so that a network which is trained further has still not seen the held rows."""
    # Multiples of the golden ratio spread evenly, and follow no period in the rows.
    draws = torch.arange(1, count + 1, dtype=torch.double) * _GOLDEN_RATIO % 1
    return draws < min(HELD_OUT_SHARE, MAX_HELD_OUT / count)


def _selected(x: Tensor, mask: Tensor) -> Tensor:
    """Several times faster than indexing."""
    return x.index_select(0, mask.nonzero().squeeze(1))
