"""M2 and M3: `laftr` and `alfr` with linear activations, and a head per task."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from lifelong_fair.strategies.multitask.linear import LinearModel
from lifelong_fair.strategies.multitask.moments import Moments, Sample

ROUNDS = 150
BATCH_ROWS = 512
LEARNING_RATE = 0.05
ADVERSARY_DECAY = 0.3


def fit_adversarial(
    sample: Sample,
    moments: Moments,
    adversary_loss: Callable[[Tensor, Tensor], Tensor],
    regularization: float,
    rank: int,
    fairness_weight: float,
) -> LinearModel:
    """The multitask objective, less the loss of a linear adversary that reads the group off A^T x.

    One adversary serves all tasks. It sees rows about their own task's mean, since telling tasks
    apart is no unfairness, and only from tasks with several groups.
    """
    rows, ridge = moments.n_labelled, regularization / 2
    gram, cross = (torch.tensor(part / rows).float() for part in (moments.gram, moments.cross))
    mixed = sample[torch.tensor([len(c) > 0 for c in moments.differences]).numpy()[sample.task]]
    x, group = torch.tensor(mixed.x - moments.x_mean[mixed.task]).float(), torch.tensor(mixed.group)
    random, (tasks, width) = torch.Generator().manual_seed(0), cross.shape
    rank = min(rank, width, tasks)
    a = nn.Parameter(0.1 * torch.randn(width, rank, generator=random))
    heads = nn.Parameter(torch.zeros(tasks, rank))
    adversary = nn.Parameter(torch.zeros(int(sample.group.max()) + 1, rank))
    players = (
        torch.optim.AdamW([adversary], LEARNING_RATE, weight_decay=ADVERSARY_DECAY, fused=True),
        torch.optim.Adam([a, heads], LEARNING_RATE, fused=True),
    )

    def exposure(z: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
        # Standardised, or the encoder could hide the group just by shrinking.
        return adversary_loss(linear(z / (z.square().mean(0) + 1e-8).sqrt(), weights), groups)

    def step(player: torch.optim.Optimizer, loss: Tensor) -> None:
        player.zero_grad()
        loss.backward()
        player.step()

    for done in range(ROUNDS):
        weights = heads @ a.T
        loss = (weights * ((gram @ weights.unsqueeze(2)).squeeze(2) - 2 * cross)).sum()
        loss = loss + ridge * (a.square().sum() + heads.square().sum())
        if len(x):
            batch = torch.randint(len(x), (BATCH_ROWS,), generator=random)
            z = x[batch] @ a
            step(players[0], exposure(z.detach(), adversary, group[batch]))
            loss = loss - fairness_weight * exposure(z, adversary.detach(), group[batch])
        players[1].param_groups[0]["lr"] = LEARNING_RATE * (1 - done / ROUNDS)
        step(players[1], loss)
    return LinearModel.on(a.detach().double().numpy(), moments, rows * ridge)
