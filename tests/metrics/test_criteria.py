import itertools
import math

import numpy as np
import pytest
import torch
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import lifelong_fair as lf
from lifelong_fair.metrics.classes import Binary
from lifelong_fair.metrics.criteria import CRITERIA, PARITY
from lifelong_fair.metrics.figures import PairGaps, summarise
from lifelong_fair.metrics.intervals import jackknife
from support import ROLES, applicants

OPPORTUNITY, ODDS = CRITERIA["equal_opportunity"], CRITERIA["equalised_odds"]
FAIRLEARN = {
    "demographic_parity": fairlearn.demographic_parity_difference,
    "equal_opportunity": fairlearn.equal_opportunity_difference,
    "equalised_odds": fairlearn.equalized_odds_difference,
}


def drawn(random, rows, rates):
    """Counts of one task, from rows and positive rates by group and label."""
    rows = np.array(rows)
    counts = np.zeros((1, len(rows), 3, 2), dtype=int)
    counts[0, :, :2, 1] = random.binomial(rows, rates)
    counts[0, :, :2, 0] = rows - counts[0, :, :2, 1]
    return counts


def among(counts, label):
    kept = np.zeros_like(counts)
    kept[:, :, label] = counts[:, :, label]
    return kept


@pytest.mark.parametrize("name", FAIRLEARN)
@given(seed=st.integers(0, 10**6), groups=st.integers(2, 4))
def test_the_uncorrected_gap_is_fairlearns(name, seed, groups):
    random = np.random.default_rng(seed)
    group, y = random.integers(groups, size=300), random.integers(2, size=300)
    prediction = (random.random(300) < 0.2 + 0.1 * group + 0.3 * y).astype(int)
    metric = lf.FairnessMetrics(groups, criterion=name)
    metric.update(*map(torch.tensor, (prediction, y, group)))
    expected = FAIRLEARN[name](y, prediction, sensitive_features=group)
    assert float(metric.compute()[CRITERIA[name].gap]) == pytest.approx(expected)


@given(seed=st.integers(0, 10**6), most=st.sampled_from([4, 40, 4000]))
def test_each_set_of_rows_is_corrected_resolved_and_weighted_as_parity_would_be(seed, most):
    counts = np.random.default_rng(seed).integers(most, size=(3, 4, 3, 2))
    by_label = [summarise(among(counts, label), 0.05)["dp_gap_corrected"] for label in (0, 1)]
    for criterion, expected in ((OPPORTUNITY, by_label[1]), (ODDS, np.max(by_label))):
        figures = summarise(counts, 0.05, criterion)
        assert figures[criterion.corrected] == pytest.approx(expected, nan_ok=True)
        assert figures["dp_gap_corrected"] == summarise(counts, 0.05)["dp_gap_corrected"]


def test_the_squared_gap_of_opportunity_is_exactly_unbiased():
    expected = 0.0
    for a, b in itertools.product(range(6), range(4)):
        counts = np.full((1, 2, 3, 2), 7)
        counts[0, :, 1] = [[5 - a, a], [3 - b, b]]
        chance = binom.pmf(a, 5, 0.7) * binom.pmf(b, 3, 0.4)
        expected += chance * PairGaps.from_counts(counts, OPPORTUNITY).squared[0]
    assert expected == pytest.approx(0.3**2)


def test_a_perfect_predictor_of_unequal_base_rates_is_unfair_by_parity_alone():
    counts = drawn(np.random.default_rng(0), [[8000, 2000], [4000, 6000]], [[0, 1], [0, 1]])
    scores = [summarise(counts, 0.05, one)["fair_accuracy"] for one in (PARITY, OPPORTUNITY, ODDS)]
    assert scores == pytest.approx([0.5 + 0.5 * 0.05 / 0.4, 1, 1], abs=1e-4)


def test_a_noisy_set_is_still_scored_beside_a_resolved_one():
    counts = drawn(np.random.default_rng(0), [[50_000, 40]] * 2, [[0.2, 0.0], [0.2, 1.0]])
    gaps = PairGaps.from_counts(counts, ODDS)
    assert gaps.resolved(0.05).tolist() == [True, False]
    assert (gaps.corrected_gaps(0.05), gaps.noisy(0.05)) == (1, True)


def test_rows_without_a_label_measure_nothing():
    counts = np.zeros((1, 2, 3, 2), dtype=int)
    counts[0, :, 2] = [[90, 10], [10, 90]]
    counts[0, :, 0] = 50
    for criterion in (OPPORTUNITY, ODDS):
        assert math.isnan(summarise(counts, 0.05, criterion)[criterion.corrected])


@pytest.mark.parametrize(("criterion", "truth"), [(OPPORTUNITY, 0.06), (ODDS, 0.12)])
def test_pooling_finds_a_planted_gap_and_its_interval_covers_it(criterion, truth):
    random, found = np.random.default_rng(0), []
    for _ in range(60):
        seeds = [drawn(random, [[900, 700]] * 2, [[0.2, 0.7], [0.32, 0.76]]) for _ in range(5)]
        found.append(jackknife(Binary(criterion).pooled(seeds), 5, 0.05))
    gaps = [one[criterion.corrected] for one in found]
    assert np.mean([gap.value for gap in gaps]) == pytest.approx(truth, abs=0.004)
    assert np.mean([gap.low <= truth <= gap.high for gap in gaps]) >= 0.93
    assert all(one["fair_accuracy"].low <= one["fair_accuracy"].value for one in found)


@pytest.mark.parametrize("kind", [torch.tensor, np.array])
def test_masks_pick_each_set_of_rows(kind):
    y = kind([0.0, 1.0, math.nan])
    masks = [[mask.tolist() for mask in one.masks(y)] for one in (PARITY, OPPORTUNITY, ODDS)]
    assert masks == [[[1, 1, 1]], [[0, 1, 0]], [[1, 0, 0], [0, 1, 0]]]


def test_a_new_criterion_is_one_entry(monkeypatch):
    new = lf.Criterion("predictive_equality", "fpr_gap", "false-positive gap", ((0,),))
    monkeypatch.setitem(CRITERIA, new.name, new)
    strategy = {"name": "exponentiated_gradient", "iterations": 8}
    options = {"data": applicants(900).assign(city="one"), **ROLES, "budget": 0.01, "probes": False}
    result, odds = (lf.run(strategy=strategy, criterion=c.name, **options) for c in (new, ODDS))
    rows = result.predictions
    expected = fairlearn.false_positive_rate_difference(
        rows["label"].astype(int), rows["prediction"], sensitive_features=rows["group"]
    )
    assert result.metrics["fpr_gap"] == pytest.approx(expected)
    assert not rows["score"].equals(odds.predictions["score"])
    with pytest.raises(lf.ConfigError, match="with two classes"):
        new.sets(3)
