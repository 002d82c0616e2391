import math
from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot

import lifelong_fair as lf
from lifelong_fair.strategies.common.decisions import top_share
from lifelong_fair.strategies.common.memory import RetainedSet
from lifelong_fair.strategies.faruli import Hedge, regret_bound
from lifelong_fair.strategies.faruli.adversaries import BestResponse, Games, LearnedHeads
from lifelong_fair.strategies.faruli.divergence import DomainNetworks, depth_entropy

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(2, 8), st.floats(0.05, 0.99), st.booleans())
def test_theorem_1_bounds_the_cumulative_loss(seed, layers, beta, punish_the_leader):
    torch.manual_seed(seed)
    hedge, suffered, totals = Hedge(layers, beta=beta), 0.0, torch.zeros(layers)
    for losses in torch.rand(300, layers) * torch.rand(layers):
        if punish_the_leader:
            losses = one_hot(hedge.weights.argmax(), layers).float()
        suffered += float(hedge.weights @ losses)
        totals += losses
        hedge.update(losses)
    assert suffered <= regret_bound(float(totals.min()), layers, beta) + 1e-3
    assert hedge.weights == pytest.approx((totals * math.log(beta)).softmax(0), abs=1e-3)


def test_equal_weights_would_break_the_bound():
    assert regret_bound(0, 5, math.exp(-0.1)) < 300 * 4 / 5


def test_hedge_is_fed_bounded_losses_and_trains_every_layer():
    hedge = Hedge(2, beta=0.5)
    hedge.combine(torch.tensor([0.0, 1e6]), floor=0.2)
    assert hedge.weights.tolist() == pytest.approx([2 / 3, 1 / 3])
    for _ in range(2000):
        hedge.update(torch.tensor([0.0, 1.0]))
    losses = torch.ones(2, requires_grad=True)
    hedge.combine(losses, floor=0.2).backward()
    assert losses.grad.tolist() == pytest.approx([0.9, 0.1])


def test_q_has_its_closed_form():
    assert depth_entropy(torch.full((5,), 0.2)) == pytest.approx(3 * math.log(5))
    assert depth_entropy(torch.tensor([1.0, 0.0])) == 0


def test_batched_domain_networks_equal_separate_ones():
    batches = torch.randn(5, 16, 2, 3, 4, generator=torch.Generator().manual_seed(0))

    def trained(tasks):
        torch.manual_seed(0)
        networks = DomainNetworks(len(tasks), 4, depth=3, beta=0.9, floor=0.2)
        optimizer = torch.optim.SGD(networks.parameters(), lr=0.1)
        for batch in batches:
            optimizer.zero_grad()
            networks.loss(batch[:, :, tasks]).backward()
            optimizer.step()
        return networks(torch.ones(len(tasks), 1, 4))

    torch.testing.assert_close(trained([0, 1, 2]), torch.cat([trained([t]) for t in range(3)]))


def one_game(classes, n_classes):
    return Games(classes, n_classes, torch.zeros_like(classes), torch.ones(1))


def test_best_response_is_the_squared_standardised_difference_less_its_noise():
    features = torch.tensor([0.0, 2.0, 4.0, 6.0]).view(4, 1, 1)
    penalty, _ = BestResponse()(features, one_game(torch.tensor([0, 0, 2, 2]), 3))
    assert float(penalty) == pytest.approx(4**2 / 5 - (1 / 2 + 1 / 2), rel=1e-3)
    assert BestResponse()(features, one_game(torch.zeros(4).long(), 2))[0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_each_game_is_the_mean_over_pairs_of_classes_in_value_and_in_gradient(seed):
    random = torch.Generator().manual_seed(seed)
    features = torch.randn(120, 2, 5, generator=random, requires_grad=True)
    classes, part = torch.randint(4, (120,), generator=random), torch.arange(120) % 2
    # The second game lacks class 3.
    classes[(classes == 3) & (part == 1)] = 0
    shares, expected = torch.tensor([0.3, 0.7]), 0
    for game, share in enumerate(shares):
        cells = [features[(classes == one) & (part == game)] for one in range(4 - game)]
        means = torch.stack([cell.mean(0) for cell in cells])
        within = torch.stack([cell.var(0, correction=0) for cell in cells]).mean(0)
        pairs = torch.stack([(a - b).square() for a, b in combinations(means, 2)])
        apart = (pairs.mean(0) / (within + means.var(0, correction=0))).mean(-1)
        expected += share * (apart - 2 * sum(1 / len(cell) for cell in cells) / len(cells))
    penalty, _ = BestResponse()(features, Games(classes, 4, part, shares))
    slopes = [torch.autograd.grad(one.sum(), features) for one in (penalty, expected)]
    torch.testing.assert_close(penalty, expected, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-5)


def test_features_that_say_nothing_of_the_group_cost_no_more_than_constant_ones():
    features = torch.randn(128, 1, 4000, generator=torch.Generator().manual_seed(0))
    game = one_game(torch.arange(128) % 2, 2)
    assert float(BestResponse()(0 * features, game)[0]) == 0
    # Sampling alone gives 2 / 64.
    assert float(BestResponse()(features, game)[0]) == pytest.approx(0, abs=0.003)


def test_learned_heads_and_features_each_follow_their_own_loss():
    adversary, features = LearnedHeads(2, 3, 2), torch.randn(8, 2, 3, requires_grad=True)
    penalty, own_loss = adversary(features, one_game(torch.arange(8) % 2, 2))
    inputs = (features, adversary.heads.weight)
    for loss, reached in ((penalty.sum(), [True, False]), (own_loss, [False, True])):
        assert [
            g is not None for g in torch.autograd.grad(loss, inputs, allow_unused=True)
        ] == reached


def test_trust_takes_the_top_share_of_every_cell():
    confidence = torch.tensor([9.0, 8, 7, 6, 1, 2])
    trusted = top_share(confidence, torch.tensor([0, 0, 0, 0, 1, 1]), 0.5)
    assert trusted.tolist() == [True, True, False, False, False, True]


@given(SEEDS, st.integers(2, 300), st.integers(1, 400))
def test_the_retained_set_keeps_its_limit_and_its_labelled_half(seed, limit, n_true):
    torch.manual_seed(seed)
    retained, offered = RetainedSet(1, limit), 0
    for task, size in enumerate([n_true, 400, 400, 400]):
        group = torch.arange(size) % 2
        rows = lf.Rows(torch.randn(size, 1), torch.ones(size), group, torch.full((size,), task))
        retained.add(rows, task == 0)
        offered += size
        assert len(retained.rows) == min(limit, offered)
        assert retained.truly_labelled.sum() >= min(n_true, limit / 2)
        assert torch.equal(retained.truly_labelled, retained.rows.task == 0)
    own = retained.rows[~retained.truly_labelled]
    cells = (2 * own.task + own.group - 2).bincount(minlength=6)
    assert cells.max() - cells.min() <= 1


def test_the_hedge_is_fed_no_loss_below_zero():
    fed_negative, fed_zero = Hedge(2), Hedge(2)
    fed_negative.combine(torch.tensor([-3.0, 0.5]), floor=0)
    fed_zero.combine(torch.tensor([0.0, 0.5]), floor=0)
    assert fed_negative.weights.equal(fed_zero.weights)
    assert fed_zero.weights[0] > 0.5
