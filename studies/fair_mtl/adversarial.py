"""M2 and M3: `laftr` and `alfr` with linear activations, and a head per task."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lifelong_fair.strategies.multitask.linear import LinearModel
from lifelong_fair.strategies.multitask.moments import Moments, Sample

ROUNDS = 150
BATCH_ROWS = 512
LEARNING_RATE = 0.05
ADVERSARY_DECAY = 0.3
# Each row's loss for every group that it might have, from logits of (settings, groups, rows).
LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "M2": lambda guesses: 2 * (1 - guesses.softmax(1)),
    "M3": lambda guesses: -guesses.log_softmax(1),
}


def fit_adversarial(
    method: str,
    sample: Sample,
    moments: Moments,
    rank: int,
    settings: Sequence[tuple[float, float]],
) -> list[LinearModel]:
    """The multitask objective, less the loss of a linear adversary that reads the group off A^T x.

    It gives a model for each (regularization, fairness weight). They are trained side by side, on
    the same batches, which costs little more than one.

    One adversary serves all tasks. It sees rows about their own task's mean, since telling tasks
    apart is no unfairness, and only from tasks with several groups.
    """
    rows, (regularization, fairness_weight) = moments.n_labelled, torch.tensor(settings).T
    gram, cross = (torch.tensor(part / rows).float() for part in (moments.gram, moments.cross))
    mixed = sample[np.array([len(c) > 0 for c in moments.differences])[sample.task]]
    x = torch.tensor(mixed.x - moments.x_mean[mixed.task]).float()
    covariance, shares = x.T @ x / len(x), balanced_shares(torch.tensor(mixed.group))
    random, (tasks, width) = torch.Generator().manual_seed(0), cross.shape
    rank = min(rank, width, tasks)
    a = nn.Parameter(0.1 * torch.randn(width, rank, generator=random).repeat(len(settings), 1, 1))
    heads = nn.Parameter(torch.zeros(len(settings), tasks, rank))
    adversary = nn.Parameter(torch.zeros(len(settings), shares.shape[1], rank))
    players = (
        torch.optim.AdamW([adversary], LEARNING_RATE, weight_decay=ADVERSARY_DECAY, fused=True),
        torch.optim.Adam([a, heads], LEARNING_RATE, fused=True),
    )

    def exposure(a: Tensor, adversary: Tensor, x: Tensor, shares: Tensor) -> Tensor:
        # On the standardised representation, or the encoder could hide the group by shrinking.
        scale = ((a.mT @ covariance * a.mT).sum(2) + 1e-8).rsqrt().unsqueeze(1)
        return (LOSSES[method](adversary * scale @ a.mT @ x.T) * shares.T).sum(1).mean(1)

    def step(player: torch.optim.Optimizer, losses: Tensor) -> None:
        player.zero_grad()
        losses.sum().backward()
        player.step()

    for done in range(ROUNDS):
        weights = heads @ a.mT
        with torch.no_grad():
            slope = 2 * ((weights.transpose(0, 1).contiguous() @ gram).transpose(0, 1) - cross)
        # A stand-in with the squared error's gradient, at half the cost.
        loss = (weights * slope).sum((1, 2))
        loss = loss + regularization / 2 * (a.square().sum((1, 2)) + heads.square().sum((1, 2)))
        if len(x):
            index = torch.randint(len(x), (BATCH_ROWS,), generator=random)
            batch = x.index_select(0, index), shares.index_select(0, index)
            step(players[0], exposure(a.detach(), adversary, *batch))
            loss = loss - fairness_weight * exposure(a, adversary.detach(), *batch)
        players[1].param_groups[0]["lr"] = LEARNING_RATE * (1 - done / ROUNDS)
        step(players[1], loss)
    found = zip(a.detach().double().numpy(), settings, strict=True)
    return [LinearModel.on(one, moments, rows * setting[0] / 2) for one, setting in found]


def balanced_shares(group: Tensor) -> Tensor:
    """One-hot groups, scaled so that a mean over rows gives every group the same weight."""
    members = (group.unsqueeze(1) == group.unique()).float()
    return torch.div(members, members.mean(0) * members.shape[1])
