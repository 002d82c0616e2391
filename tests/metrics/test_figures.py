import numpy as np
import pytest
import torch
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn

import lifelong_fair as lf
from lifelong_fair.metrics.figures import PairGaps, fair_accuracy, scores_per_task, summarise
from lifelong_fair.store.derivation import transfer_per_task

SEEDS = st.integers(0, 10**6)


def figures(prediction, label, group, n_groups=2):
    metric = lf.FairnessMetrics(n_groups)
    metric.update(*map(torch.tensor, (prediction, label, group)))
    return {name: float(value) for name, value in metric.compute().items()}


def counts_of(accepted, sizes):
    """Counts for tasks x groups, without labels."""
    accepted, sizes = np.atleast_2d(accepted), np.atleast_2d(sizes)
    counts = np.zeros((*accepted.shape, 3, 2), dtype=np.int64)
    counts[..., 2, 1], counts[..., 2, 0] = accepted, sizes - accepted
    return counts


@settings(max_examples=12)
@given(SEEDS, st.integers(2, 5), st.integers(1, 3), st.sampled_from([7, 64, 5000]))
def test_agrees_with_fairlearn_for_any_groups_tasks_and_batch_size(seed, n_groups, n_tasks, batch):
    random = np.random.default_rng(seed)
    rows = 200 * n_groups * n_tasks
    group = np.sort(random.integers(n_groups, size=rows))  # so that most batches lack a group
    task = random.choice(n_tasks, rows, p=random.dirichlet([20] * n_tasks))
    label = random.integers(2, size=rows)
    rate = random.uniform(0.2, 0.6, (n_tasks, n_groups))[task, group] + 0.2 * label
    prediction = (random.random(rows) < rate).astype(int)
    metric = lf.FairnessMetrics(n_groups, n_tasks)
    for part in torch.tensor(np.stack([prediction, label, group, task])).split(batch, dim=1):
        metric.update(*part)
    ours = metric.compute()

    def by_task(oracle, grouped=True):
        masks = [task == t for t in range(n_tasks)]
        extra = [{"sensitive_features": group[m]} if grouped else {} for m in masks]
        return [oracle(label[m], prediction[m], **e) for m, e in zip(masks, extra, strict=True)]

    gaps = by_task(fairlearn.demographic_parity_difference)
    for name, values in {
        "dp_gap": gaps,
        "dp_ratio": by_task(fairlearn.demographic_parity_ratio),
        "eo_gap": by_task(fairlearn.equalized_odds_difference),
        "accuracy": by_task(sklearn.accuracy_score, grouped=False),
        "balanced_accuracy": by_task(sklearn.balanced_accuracy_score, grouped=False),
    }.items():
        assert ours[name] == pytest.approx(np.average(values, weights=np.bincount(task))), name
    assert ours["dp_gap_worst_task"] == pytest.approx(max(gaps))
    pooled = fairlearn.demographic_parity_difference(label, prediction, sensitive_features=group)
    assert ours["dp_gap_pooled"] == pytest.approx(pooled)


@pytest.mark.parametrize("group", [[1, 1, 1, 1], [0, 1, 1, 1]], ids=["absent", "one row"])
def test_without_two_real_groups_no_gap_is_defined(group):
    found = figures([1, 1, 0, 0], [1, 0, 1, 0], group)
    assert {name for name, value in found.items() if not np.isnan(value)} == {
        "accuracy",
        "balanced_accuracy",
    }


def test_a_group_of_one_row_does_not_count_beside_two_others():
    assert figures([1, 0, 1, 0, 1], [1, 0, 1, 0, 1], [0, 0, 1, 1, 2], 3)["dp_gap"] == 0


def test_a_group_with_no_positive_label_leaves_eo_gap_undefined():
    found = figures([0, 0, 1, 0], [0, 0, 1, 0], [0, 0, 1, 1])
    assert np.isnan(found["eo_gap"])
    assert (found["dp_gap"], found["dp_ratio"]) == (0.5, 0)


def test_accepting_nobody_has_no_ratio():
    assert np.isnan(figures([0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1])["dp_ratio"])


def test_rows_without_labels_give_a_gap_but_no_accuracy():
    found = figures([1, 1, 1, 0], [np.nan] * 4, [0, 0, 1, 1])
    assert found["dp_gap"] == 0.5
    assert np.isnan([found["accuracy"], found["fair_accuracy"]]).all()


@pytest.mark.parametrize(
    ("prediction", "label", "group"),
    [([0.7], [1], [0]), ([np.nan], [1], [0]), ([1], [2], [0]), ([1], [1], [2]), ([1], [1], [-1])],
)
def test_scores_and_stray_codes_are_refused(prediction, label, group):
    with pytest.raises(ValueError, match="must hold"):
        figures(prediction, label, group)


def test_an_undefined_task_is_left_out_of_the_mean():
    counts = counts_of([[5, 1], [90, 0]], [[10, 10], [100, 0]])
    assert summarise(counts, 0.05)["dp_gap"] == pytest.approx(0.4)


@pytest.mark.parametrize(("p", "q"), [(0.3, 0.3), (0.2, 0.7), (0.9, 0.85)])
def test_the_squared_gap_is_exactly_unbiased(p, q):
    from scipy.stats import binom

    expectation = sum(
        binom.pmf(a, 4, p)
        * binom.pmf(b, 7, q)
        * PairGaps.from_counts(counts_of([a, b], [4, 7])).squared[0]
        for a in range(5)
        for b in range(8)
    )
    assert expectation == pytest.approx((p - q) ** 2, abs=1e-12)


def test_only_resolved_pairs_are_scored():
    gaps = PairGaps.from_counts(counts_of([500, 600, 0], [1000, 1000, 5]))
    assert gaps.noise[0] == pytest.approx(np.sqrt(2) * 0.0005)
    assert gaps.scored(0.05).tolist() == [True, False, False]
    assert gaps.corrected_gaps(0.05) == pytest.approx(np.sqrt(0.01 - 0.49 / 999))
    assert not gaps.noisy(0.05)


def test_with_no_resolved_pair_the_least_noisy_is_scored_and_marked():
    gaps = PairGaps.from_counts(counts_of([0, 10, 30], [5, 20, 30]))
    assert gaps.scored(0.05).tolist() == [False, False, True]
    assert gaps.noisy(0.05)


@given(SEEDS)
def test_renumbering_groups_or_tasks_changes_no_figure(seed):
    random = np.random.default_rng(seed)
    counts = random.integers(0, 3, (3, 4, 3, 2)) * random.integers(0, 2, (3, 4, 1, 1))
    shuffled = counts[random.permutation(3)][:, random.permutation(4)]
    # The root of a squared gap that is 0 but for rounding is near 1e-8.
    expected = pytest.approx(summarise(counts, 0.05), abs=1e-7, nan_ok=True)
    assert summarise(shuffled, 0.05) == expected
    for name, values in scores_per_task(counts, 0.05).items():
        if name != "positive_rate":
            alone = [summarise(task[None], 0.05)[name] for task in counts]
            assert values == pytest.approx(alone, nan_ok=True)


@pytest.mark.parametrize(
    ("accuracy", "gap", "score"),
    [(0.8, 0.03, 0.8), (0.8, 0.5, 0.53), (0.5, 0, 0.5), (0.4, 0.5, 0.4)],
)
def test_fair_accuracy(accuracy, gap, score):
    assert fair_accuracy(accuracy, gap, 0.05) == pytest.approx(score)


@given(SEEDS)
def test_auc_agrees_with_scikit_learn_on_large_and_tied_scores(seed):
    random = np.random.default_rng(seed)
    label, task = random.integers(2, size=200), random.integers(2, size=200)
    score = 100.0 + random.integers(8, size=200) + 2 * label
    metric = lf.TaskAUC(n_tasks=3)
    for part in np.array_split(np.arange(200), 3):
        metric.update(*(torch.tensor(column[part]) for column in (score, label, task)))
    expected = [sklearn.roc_auc_score(label[task == t], score[task == t]) for t in range(2)]
    assert metric.compute().tolist() == pytest.approx([*expected, np.nan], nan_ok=True)


def test_forgetting_and_forward_transfer_follow_the_order_of_learning():
    matrix = np.array([[0.9, 0.5, 0.6], [0.8, 0.55, 0.8], [0.7, 0.9, 0.75]])
    found = transfer_per_task({"balanced_accuracy": matrix, "dp_gap": matrix}, np.array([0, 2, 1]))
    for name, expected in {
        "forgetting": [0.2, np.nan, 0.05],
        "forward_transfer": [np.nan, 0.05, np.nan],
    }.items():
        assert found[f"{name}_balanced_accuracy"] == pytest.approx(expected, nan_ok=True)
        assert -found[f"{name}_dp_gap"] == pytest.approx(expected, nan_ok=True)
