"""The linear method against its own mathematics, and against solvers that share no code with it."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

from lifelong_fair import DataError
from lifelong_fair.strategies.multitask import NothingToLearnWarning, moments
from lifelong_fair.strategies.multitask.linear import fit_multitask, fit_single_task
from lifelong_fair.strategies.multitask.moments import Moments, Sample

seeds = st.integers(0, 10_000)
CONSTRAINTS = ["hard", "soft", "outputs", "none"]


def sample(seed, tasks=4, width=12, groups=2, rows=60):
    random = np.random.default_rng(seed)
    task = np.repeat(np.arange(tasks), rows)
    group = np.tile(np.arange(rows) % groups, tasks)
    x = random.normal(size=(len(task), width)) + random.normal(size=(groups, width))[group]
    weights = random.normal(size=(tasks, 2)) @ random.normal(size=(2, width)) / width**0.5
    return Sample(x, (x * weights[task]).sum(1) + task + random.normal(size=len(task)), group, task)


def differences(rows):
    """Each group's mean less the first group's, straight from the rows."""
    cells = [
        [rows.x[(rows.task == t) & (rows.group == g)].mean(0) for g in np.unique(rows.group)]
        for t in np.unique(rows.task)
    ]
    return np.array([[mean - means[0] for mean in means[1:]] for means in cells])


def centred(rows):
    for task in np.unique(rows.task):
        own = rows[rows.task == task]
        yield own.x - own.x.mean(0), own.y - own.y.mean()


def squared_error(rows, weights):
    parts = zip(centred(rows), weights, strict=True)
    return sum(((x @ w - y) ** 2).sum() for (x, y), w in parts) / len(rows)


@given(
    seeds,
    st.sampled_from(CONSTRAINTS),
    st.floats(-4, -1),
    st.sampled_from([(4, 12, 2), (4, 12, None), (12, 40, None)]),
)
def test_the_objective_never_rises(seed, constraint, log_penalty, shape):
    """The largest shape is solved by conjugate gradients, and the others directly."""
    tasks, width, rank = shape
    found = Moments.of(sample(seed, tasks, width))
    history = fit_multitask(found, constraint, 10**log_penalty, rank, max_iterations=25).objective
    assert np.diff(history).max() <= 1e-12 * history[0]
    assert history[-1] < history[0]


@given(seeds, st.integers(2, 4))
def test_the_hard_constraint_holds_for_every_task_and_pair_of_groups(seed, groups):
    rows = sample(seed, width=20, groups=groups)
    a = fit_multitask(Moments.of(rows), "hard", 0.001).representation
    assert np.linalg.norm(a) > 0.1
    assert np.linalg.norm(differences(rows) @ a, axis=-1).max() < 1e-8


@pytest.mark.parametrize(("tasks", "width"), [(5, 8), (15, 20)])
@pytest.mark.parametrize("penalty", [0.01, 0.2])
def test_without_a_constraint_it_solves_the_trace_norm_problem(tasks, width, penalty):
    rows = sample(0, tasks, width)
    parts, weights = list(centred(rows)), np.zeros((tasks, width))
    step = len(rows) / (2 * max(np.linalg.norm(x, 2) ** 2 for x, _ in parts))
    for _ in range(3000):  # Proximal gradient descent.
        slope = [
            2 * x.T @ (x @ w - y) / len(rows) for (x, y), w in zip(parts, weights, strict=True)
        ]
        u, values, v = np.linalg.svd(weights - step * np.array(slope), full_matrices=False)
        weights = u * (values - step * penalty).clip(0) @ v
    best = squared_error(rows, weights) + penalty * np.linalg.norm(weights, "nuc")

    model = fit_multitask(Moments.of(rows), "none", penalty, tolerance=1e-13, max_iterations=5000)
    assert model.objective[-1] == pytest.approx(best, rel=1e-8)
    assert model.weights == pytest.approx(weights, abs=1e-4)


def test_the_soft_form_minimises_the_penalised_objective():
    rows, penalty, weight = sample(1, tasks=4, width=5), 0.05, 0.3
    c = differences(rows)[:, 0]

    def objective(flat):
        a, b = flat[:10].reshape(5, 2), flat[10:].reshape(4, 2)
        unfairness = ((c @ a) ** 2).sum(1).mean()
        return squared_error(rows, b @ a.T) + penalty / 2 * flat @ flat + weight * unfairness

    best = minimize(objective, np.random.default_rng(0).normal(size=18), tol=1e-9)
    model = fit_multitask(Moments.of(rows), "soft", penalty, 2, weight, tolerance=1e-13)
    assert model.objective[-1] == pytest.approx(best.fun, rel=1e-6)


def test_the_soft_form_runs_from_no_constraint_to_the_hard_one():
    found = Moments.of(sample(2))
    for weight, end in ((0, "none"), (1e9, "hard")):
        soft = fit_multitask(found, "soft", 0.01, fairness_weight=weight, tolerance=1e-12)
        expected = fit_multitask(found, end, 0.01, tolerance=1e-12)
        assert soft.weights == pytest.approx(expected.weights, abs=1e-3)


@given(seeds, st.permutations(range(3)))
def test_the_numbering_of_groups_changes_nothing(seed, numbers):
    rows = sample(seed, groups=3)
    renamed = Sample(rows.x, rows.y, np.array(numbers)[rows.group], rows.task)
    one, other = (fit_multitask(Moments.of(r), "soft", 0.01).weights for r in (rows, renamed))
    assert one == pytest.approx(other, abs=1e-6)


@pytest.mark.parametrize("multitask", [True, False])
def test_a_constraint_on_the_outputs_equalises_each_tasks_mean_prediction(multitask):
    # So many tasks would leave the hard constraint nothing.
    rows = sample(3, tasks=20, width=6, groups=3)
    found = Moments.of(rows)
    model = (
        fit_multitask(found, "outputs", 0.01) if multitask else fit_single_task(found, True, 0.01)
    )
    assert np.abs(np.einsum("tgd,td->tg", differences(rows), model.weights)).max() < 1e-8
    assert squared_error(rows, model.weights) < 0.9 * squared_error(rows, 0 * model.weights)


def test_single_task_learning_is_ridge_regression():
    rows = sample(4)
    model = fit_single_task(Moments.of(rows), False, 0.1)
    for task in range(4):
        own = rows[rows.task == task]
        expected = Ridge(len(rows) * 0.1 / 2).fit(own.x, own.y).predict(own.x)
        assert model.predict(own.x, own.task) == pytest.approx(expected)


def test_a_planted_fair_model_is_recovered_and_transfers():
    random, width, rank = np.random.default_rng(0), 30, 2
    basis = np.linalg.qr(random.normal(size=(width, width)))[0]
    fair, unfair = basis[:, :rank], basis[:, rank]

    def draw(heads, rows):
        task = np.repeat(np.arange(len(heads)), rows)
        group = np.arange(len(task)) % 2
        # Both groups get the same rows but for the shift, so that each c is exactly it.
        x = random.normal(size=(len(task) // 2, width)).repeat(2, 0) + 2 * group[:, None] * unfair
        y = (x @ fair * heads[task]).sum(1) + group + 0.1 * random.normal(size=len(task))
        return Sample(x, y, group, task)

    seen = Moments.of(draw(random.normal(size=(40, rank)), 200))
    model = fit_multitask(seen, "hard", 0.003, rank)
    assert subspace_angles(model.representation, fair).max() < 0.02

    heads = random.normal(size=(20, rank))
    few, held = Moments.of(draw(heads, 40)), draw(heads, 400)
    truth = (held.x @ fair * heads[held.task]).sum(1) + 0.5
    transferred, alone = model.transferred(few), fit_single_task(few, False, 0.003)
    errors, gaps = [], []
    for candidate in (transferred, alone):
        predictions = candidate.predict(held.x, held.task)
        errors.append(((predictions - truth) ** 2).mean())
        gaps.append(predictions[held.group == 1].mean() - predictions[held.group == 0].mean())
    assert errors[0] < 0.1 * errors[1]
    assert abs(gaps[0]) < 1e-8 < 0.5 < gaps[1]


def test_a_task_with_one_group_constrains_nothing():
    rows = sample(5, tasks=30, width=4)
    rows = Sample(rows.x, rows.y, np.where(rows.task == 0, rows.group, 1), rows.task)
    with warnings.catch_warnings(action="error"):
        assert np.linalg.matrix_rank(fit_multitask(Moments.of(rows), "hard", 1e-4).weights) == 3


def test_a_constraint_that_leaves_nothing_says_so_and_names_the_soft_form():
    found = Moments.of(sample(6, tasks=8, width=4))
    with pytest.warns(NothingToLearnWarning, match="nothing to learn from.*constraint='soft'"):
        assert not fit_multitask(found, "hard", 0.01).weights.any()
    with warnings.catch_warnings(action="error"):
        assert fit_multitask(found, "soft", 0.01).weights.any()
    with pytest.warns(NothingToLearnWarning, match="Lower regularization or fairness_weight"):
        fit_multitask(found, "soft", 100)


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr(moments, "MAX_GRAM_CELLS", 500)
    with pytest.raises(DataError, match=r"4 tasks x 12\^2 encoded columns is over"):
        Moments.of(sample(0))
