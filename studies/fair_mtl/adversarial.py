"""M2 and M3: `laftr` and `alfr` with linear activations, and a head per task."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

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
    mixed = sample[torch.tensor([len(c) > 0 for c in moments.differences]).numpy()[sample.task]]
    x, group = torch.tensor(mixed.x - moments.x_mean[mixed.task]).float(), torch.tensor(mixed.group)
    random, (tasks, width) = torch.Generator().manual_seed(0), cross.shape
    rank = min(rank, width, tasks)
    a = nn.Parameter(0.1 * torch.randn(width, rank, generator=random).repeat(len(settings), 1, 1))
    heads = nn.Parameter(torch.zeros(len(settings), tasks, rank))
    adversary = nn.Parameter(torch.zeros(len(settings), int(sample.group.max()) + 1, rank))
    players = (
        torch.optim.AdamW([adversary], LEARNING_RATE, weight_decay=ADVERSARY_DECAY, fused=True),
        torch.optim.Adam([a, heads], LEARNING_RATE, fused=True),
    )

    def exposure(z: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
        # Standardised, or the encoder could hide the group just by shrinking.
        guesses = weights / (z.square().mean(2).unsqueeze(1) + 1e-8).sqrt() @ z
        losses: Tensor = torch.vmap(adversary_loss, (0, None))(guesses.mT, groups)
        return losses

    def step(player: torch.optim.Optimizer, loss: Tensor) -> None:
        player.zero_grad()
        loss.sum().backward()
        player.step()

    for done in range(ROUNDS):
        weights = (heads @ a.mT).transpose(0, 1)
        loss = (weights * (weights @ gram - 2 * cross.unsqueeze(1))).sum((0, 2))
        loss = loss + regularization / 2 * (a.square().sum((1, 2)) + heads.square().sum((1, 2)))
        if len(x):
            batch = torch.randint(len(x), (BATCH_ROWS,), generator=random)
            z = a.mT @ x[batch].T
            step(players[0], exposure(z.detach(), adversary, group[batch]))
            loss = loss - fairness_weight * exposure(z, adversary.detach(), group[batch])
        players[1].param_groups[0]["lr"] = LEARNING_RATE * (1 - done / ROUNDS)
        step(players[1], loss)
    found = zip(a.detach().double().numpy(), settings, strict=True)
    return [LinearModel.on(one, moments, rows * setting[0] / 2) for one, setting in found]
