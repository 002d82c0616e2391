import runpy

import numpy as np
import pytest
import torch
from scipy.stats import binomtest, ttest_rel

import lifelong_fair as lf
from lifelong_fair.metrics.classes import Binary
from lifelong_fair.metrics.figures import summarise
from lifelong_fair.metrics.intervals import (
    SQUARED_GAP,
    Score,
    jackknife,
    ratio_interval,
    score_difference,
    wilson_interval,
)
from lifelong_fair.runner.evaluation import probe_aucs
from support import ROOT, SMALL


def pool_counts(counts, budget):
    return jackknife(Binary(budget=budget).pooled(counts), len(counts), budget)


def fair_model_counts(random):
    """Balanced accuracy 0.7 and no gap, with a minority of 40 rows."""
    cells = [0.35, 0.15, 0.15, 0.35, 0, 0]
    return np.stack([random.multinomial(n, cells).reshape(3, 2) for n in (40, 1000)])[None]


def test_pooling_removes_the_bias_of_a_mean_of_scores():
    random = np.random.default_rng(0)
    counts = [fair_model_counts(random) for _ in range(200)]
    assert np.mean([summarise(one, 0.05)["fair_accuracy"] for one in counts]) < 0.685
    assert pool_counts(counts, 0.05)["fair_accuracy"].value == pytest.approx(0.7, abs=0.004)


def test_the_standard_error_of_a_mean_has_its_closed_form():
    random = np.random.default_rng(1)
    counts = [fair_model_counts(random) for _ in range(7)]
    values = [summarise(one, 0.05)["accuracy"] for one in counts]
    expected = np.std(values, ddof=1) * np.sqrt(1 / 7 + 3 / 7)
    assert pool_counts(counts, 0.05)["accuracy"].standard_error == pytest.approx(expected)
    assert pool_counts(counts[:1], 0.05)["accuracy"].standard_error is None


@pytest.mark.parametrize(
    "gap", [0.06, *(pytest.param(gap, marks=pytest.mark.slow) for gap in (0.05, 0.1))]
)
def test_intervals_cover_the_truth_on_both_sides_of_the_budget(gap):
    """The score's plain t interval covers 73% at a gap of 0.06."""
    simulation = runpy.run_path(ROOT / "scripts/interval_coverage.py")
    shares = simulation["coverage"](gap, simulation["SIZES"]["small minority"], seeds=3, trials=150)
    assert min(shares.values()) > 0.89, shares
    assert shares["balanced_accuracy"] < 0.99


def test_far_inside_the_budget_a_difference_has_the_paired_t_interval():
    def pooled(values):
        fair = {"fair_accuracy" + SQUARED_GAP: 0.0}
        names = "fair_accuracy", "balanced_accuracy"
        return lambda kept: dict.fromkeys(names, values[list(kept)].mean()) | fair

    one, other = np.random.default_rng(0).normal(0.7, 0.01, (2, 6))
    found = score_difference(*(Score.of(pooled(values), 6, 0.05) for values in (one, other)))
    low, high = ttest_rel(one, other).confidence_interval()
    assert found.value == pytest.approx((low + high) / 2)
    assert found.high - found.low == pytest.approx((high - low) * np.sqrt(1 + 6 * 3 / 7))


def test_only_seeds_of_one_setting_are_pooled():
    first, second = (lf.run(SMALL, "constant", seed=seed) for seed in (0, 1))
    assert lf.pool([first, second])["fair_accuracy"].value == 0.5
    with pytest.raises(lf.RecordError, match="seed of its own"):
        lf.pool([first, first])
    with pytest.raises(lf.RecordError, match="labelled"):
        lf.pool([first, lf.run(SMALL, "constant", seed=1, labelled="all")])


@pytest.mark.parametrize(("hits", "rows"), [(0, 9), (3, 11), (40, 40), (500, 2000)])
def test_wilson_interval_agrees_with_scipy(hits, rows):
    expected = binomtest(hits, rows).proportion_ci(method="wilson")
    assert tuple(wilson_interval(np.array(hits), np.array(rows))) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("p", "q", "n", "m"), [(0.3, 0.5, 40, 300), (0.05, 0.1, 100, 100)])
def test_ratio_intervals_cover_95_percent(p, q, n, m):
    random = np.random.default_rng(0)
    low, high = ratio_interval(random.binomial(n, p, 20_000), n, random.binomial(m, q, 20_000), m)
    assert 0.935 < np.mean((low <= p / q) & (p / q <= high)) < 0.97


def probed(plant):
    def rows(seed):
        random = torch.Generator().manual_seed(seed)
        x = torch.randn(3000, 4, generator=random)
        task = torch.arange(3000) % 2
        x[:, 3] = task
        return lf.Rows(x, x[:, 0], plant(x, torch.rand(3000, generator=random)).long(), task)

    return probe_aucs(rows(0), rows(1), seed=0)


def test_only_the_nonlinear_probe_finds_a_nonlinear_leak():
    found = probed(lambda x, _: x[:, 0] * x[:, 1] > 0)
    assert found["probe_auc_linear"] < 0.56
    assert found["probe_auc"] == found["probe_auc_nonlinear"] > 0.95


def test_probes_find_three_planted_groups():
    assert probed(lambda x, _: x[:, :3].argmax(1))["probe_auc_linear"] > 0.95


def test_recognising_the_task_earns_a_probe_nothing():
    assert probed(lambda x, noise: noise < 0.1 + 0.8 * x[:, 3])["probe_auc"] < 0.56
