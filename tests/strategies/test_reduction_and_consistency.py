import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn import reductions
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score

import lifelong_fair as lf
from lifelong_fair.metrics.criteria import ODDS, PARITY
from lifelong_fair.strategies.exponentiated_gradient import BalancedError, LeastSquares, TaskParity
from lifelong_fair.strategies.fair_consistency import balanced_consistency
from support import SMALL


def test_the_mixture_is_fairlearns_own_and_its_draws_follow_its_probabilities(monkeypatch):
    games, fit = [], reductions.ExponentiatedGradient.fit
    monkeypatch.setattr(
        reductions.ExponentiatedGradient,
        "fit",
        lambda self, *given, **named: games.append(self) or fit(self, *given, **named),
    )
    strategy = lf.run(SMALL | {"tasks": 2}, "exponentiated_gradient", probes=False).strategy
    x = torch.randn(20_000, 6, generator=torch.Generator().manual_seed(0))
    expected = games[-1]._pmf_predict(x.numpy())[:, 1]
    assert strategy.acceptance(x).numpy() == pytest.approx(expected, abs=1e-6)
    unsure = (expected > 0.01) & (expected < 0.99)
    assert unsure.mean() > 0.05
    accepted = (strategy(x) > 0).numpy()
    assert accepted[unsure].mean() == pytest.approx(expected[unsure].mean(), abs=0.03)
    assert (accepted[expected > 0.999].all(), accepted[expected == 0].any()) == (True, False)


def test_its_objective_is_the_balanced_error_of_the_labelled_rows():
    labels = np.array([1, 0, 0, 0, np.nan, np.nan, 1, 0])
    guesses, known = np.array([1, 1, 0, 0, 1, 0, 0, 0]), ~np.isnan(labels)
    objective = BalancedError(labels)
    objective.load_data(np.eye(8), np.nan_to_num(labels), sensitive_features=np.arange(8) % 2)
    expected = 1 - balanced_accuracy_score(labels[known], guesses[known])
    assert objective.gamma(lambda _: guesses).item() == pytest.approx(expected)
    assert objective.signed_weights().tolist() == pytest.approx([2, -1, -1, -1, 0, 0, 2, -1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("criterion", "theirs"),
    [(PARITY, reductions.DemographicParity), (ODDS, reductions.EqualizedOdds)],
)
def test_its_constraints_and_their_projection_are_fairlearns(criterion, theirs, seed):
    rng = np.random.default_rng(seed)
    y, guesses, group, task = (rng.integers(n, size=601) for n in (2, 2, 2 + seed, 12))
    group[task == 3] = 0
    moments = [TaskParity(criterion, 0.02), theirs(difference_bound=0.02)]
    multipliers, found = rng.exponential(size=200), []
    for moment in moments:
        moment.load_data(np.ones((601, 1)), y, sensitive_features=group, control_features=task)
        given = pd.Series(multipliers[: len(moment.index)], moment.index)
        gamma, projected = moment.gamma(lambda _: guesses), moment.project_lambda(given)
        # Between groups of equal size several projections are as small, and all weigh alike.
        found.append([*gamma, *moment.signed_weights(projected), projected.sum()])
    assert found[0] == pytest.approx(found[1], abs=1e-9)


def test_its_classifiers_are_scikit_learns_ridge_classifiers():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(300, 5)), pd.Series(rng.exponential(size=300))
    y = pd.Series(x[:, 0] + rng.normal(size=300) > 0.5).astype(int)
    ours, theirs = (kind(30.0).fit(x, y, weights) for kind in (LeastSquares, RidgeClassifier))
    assert ours.coef_ == pytest.approx(theirs.coef_.ravel())
    assert ours.predict(x).tolist() == theirs.predict(x).tolist()


def test_a_cell_with_few_confident_rows_weighs_more():
    losses = torch.tensor([1.0, 3, 5, 7, 2, 9, 4])
    confident, cell = torch.tensor([1.0, 1, 1, 0, 1, 0, 0]), torch.tensor([0, 0, 0, 0, 1, 1, 2])
    expected = (9 / 4 / 3 + 2 / 2 / 1) / (1 / 3 + 1)
    assert float(balanced_consistency(losses, confident, cell, 4)) == pytest.approx(expected)
    assert balanced_consistency(losses, 0 * confident, cell, 4) == 0
