"""The frontier's area and the tests of its differences, against linear programs and scipy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recounts import area_by_linear_program
from scipy import stats

from lifelong_fair.boards.ranking.noise_tests import p_text
from lifelong_fair.boards.ranking.search import Search
from lifelong_fair.metrics.classes import Binary
from lifelong_fair.metrics.criteria import ODDS
from lifelong_fair.metrics.figures import summaries, summarise
from lifelong_fair.metrics.frontier_area import Measurements, frontier, frontier_area
from lifelong_fair.metrics.intervals import Jackknifed, holm, replicates
from lifelong_fair.metrics.numeric import Numeric, Sum

SEEDS = st.integers(0, 10**6)
# On a coarse grid, so that ties and points in a line are common.
POINTS = st.tuples(
    st.integers(0, 12).map(lambda n: n / 50), st.integers(8, 20).map(lambda n: n / 20)
)


def jackknifed_mean(values):
    return Jackknifed.of(replicates(lambda kept: values[list(kept)].mean(), len(values)))


@given(st.lists(POINTS, min_size=1, max_size=6), st.sampled_from([0.02, 0.05, 0.3]))
def test_the_area_is_that_of_the_best_mixtures(points, budget):
    assert frontier_area(points, budget) == pytest.approx(area_by_linear_program(points, budget))


@settings(max_examples=100)
@given(st.lists(POINTS, min_size=1, max_size=6), POINTS)
def test_another_setting_never_lowers_it_and_only_corners_matter(points, extra):
    area = frontier_area(points, 0.05)
    assert frontier_area([extra, *points], 0.05) >= area - 1e-12
    assert frontier_area(frontier(points), 0.05) == area


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(0.02, 0.8)], 0.8),
        ([(0.25, 0.9)], 0.5 + 0.4 * 0.0625 / 0.25),
        ([(0.0, 0.3)], 0.5),
        ([(np.nan, 0.9), (0.0, 0.7)], 0.7),
        ([(0.01, np.nan)], np.nan),
        ([], np.nan),
    ],
)
def test_closed_forms(points, expected):
    assert frontier_area(points, 0.05) == pytest.approx(expected, nan_ok=True)


@given(SEEDS, st.integers(2, 4), st.sampled_from([2, 6, 400]))
def test_stacked_runs_give_what_each_gives_alone(seed, groups, most):
    """Small counts leave groups and classes empty."""
    random = np.random.default_rng(seed)
    counts = random.integers(most, size=(3, 2, 3, groups, 3, 2))
    counts *= random.random((3, 2, 3, groups, 1, 1)) < 0.8
    together = summaries(counts[0], 0.05)
    for at, point in enumerate(Measurements.of(counts).points(0.05, [0, 2])):
        alone = summarise(counts[0, at], 0.05)
        assert {name: together[name][at] for name in alone} == pytest.approx(alone, nan_ok=True)
        pooled = Binary().pooled(list(counts[:, at]))([0, 2])
        expected = pooled["dp_gap_corrected"], pooled["balanced_accuracy"]
        assert point == pytest.approx(expected, nan_ok=True)


@given(SEEDS, st.integers(2, 12))
def test_for_a_mean_the_jackknife_is_students_test(seed, seeds):
    values = np.random.default_rng(seed).normal(0.3, 1, seeds)
    ours, theirs = jackknifed_mean(values), stats.ttest_1samp(values, 0)
    assert ours.p == pytest.approx(theirs.pvalue)
    assert ours.estimate.ends[1:] == pytest.approx(tuple(theirs.confidence_interval()))


@given(SEEDS, st.integers(2, 9), st.integers(2, 9))
def test_over_two_benchmarks_it_is_welchs_test(seed, many, others):
    random = np.random.default_rng(seed)
    one, other = random.normal(1, 1, many), random.normal(0, 3, others)
    ours = Jackknifed.mean_of([jackknifed_mean(one), jackknifed_mean(other)])
    theirs = stats.ttest_ind(one, -other, equal_var=False)
    assert (ours.p, ours.freedom) == pytest.approx((theirs.pvalue, theirs.df))


def test_an_areas_interval_covers_a_normal_mean_and_allows_for_rare_bad_seeds():
    random = np.random.default_rng(0)

    def coverage(draws, kind):
        samples = (Jackknifed(one.mean(), one.std(ddof=1) / 10**0.5, 9) for one in draws)
        ends = (getattr(one, kind).ends for one in samples)
        return np.mean([low <= 0 <= high for _, low, high in ends])

    normal, skewed = random.normal(size=(4000, 10)), 1 - random.exponential(size=(4000, 10))
    assert coverage(normal, "area_estimate") == pytest.approx(0.95, abs=0.01)
    assert coverage(skewed, "estimate") < 0.91 < coverage(skewed, "area_estimate")


def test_without_noise_only_a_real_difference_is_a_finding():
    assert jackknifed_mean(np.full(3, 0.25)).p == 0
    assert jackknifed_mean(np.full(3, 1e-16)).p == 1
    assert np.isnan(jackknifed_mean(np.ones(1)).p)


@settings(max_examples=100)
@given(st.lists(st.floats(0, 0.1) | st.just(np.nan), max_size=8))
def test_holm_rejects_what_stepping_down_does(p_values):
    waiting, rejected = sorted(p for p in p_values if not np.isnan(p)), []
    while waiting and waiting[0] * len(waiting) < 0.05:
        rejected.append(waiting.pop(0))
    adjusted = holm(p_values)
    assert [p < 0.05 for p in adjusted] == [p in rejected for p in p_values]
    assert np.isnan(adjusted).tolist() == np.isnan(p_values).tolist()


@pytest.mark.parametrize(("p", "text"), [(0.0499, "0.049"), (0.05, "0.050"), (0.0004, "<0.001")])
def test_a_p_value_is_never_shown_on_the_wrong_side(p, text):
    assert p_text(p) == text


def test_collapsing_where_there_are_no_labels_earns_no_area():
    def counts(correct, accepted):
        cells = np.zeros((3, 2, 3, 2), dtype=int)
        cells[0, :, :2] = [[correct, 100 - correct], [100 - correct, correct]]
        cells[1:, :, 2] = [100 - accepted, accepted]
        return cells

    both, alone = [{0: counts(90, 0), 1: counts(60, 50)}] * 2, [{0: counts(90, 0)}] * 2
    assert Search(both, both, Binary()).area() == pytest.approx(0.6)
    assert Search(alone, alone, Binary()).area() == 0.5


def test_a_setting_that_collapses_on_most_unlabelled_tasks_is_passed_over():
    def counts(correct, *accepted):
        cells = np.zeros((4, 2, 3, 2), dtype=int)
        cells[0, :, :2] = [[correct, 100 - correct], [100 - correct, correct]]
        cells[1:, :, 2] = [[[100 - share, share]] for share in accepted]
        return cells

    def chosen(*settings):
        seeds = [dict(enumerate(settings))]
        return Search(seeds, seeds, Binary()).choices[0]

    assert chosen(counts(90, 0, 0, 50), counts(60, 50, 50, 50)) == (1, True)
    assert chosen(counts(90, 0, 50, 50), counts(60, 50, 50, 50)) == (0, True)
    assert chosen(counts(60, 0, 0, 0), counts(90, 0, 0, 0)) == (1, True)


@pytest.mark.parametrize("objective", [Binary(), Binary(ODDS), Numeric()])
def test_several_sets_of_seeds_pool_at_once_as_each_does_alone(objective):
    shape = (3, 2) if objective.has_classes else (len(Sum),)
    tallies = np.random.default_rng(0).integers(2, 90, (4, 2, 3, *shape))
    pooled, sets = objective.pooled(list(tallies), [{}] * 4), [[0, 1], [3, 1], [2, 2]]
    together = pooled(np.transpose(sets))
    for at, kept in enumerate(sets):
        own = {name: values[at] for name, values in together.items()}
        assert own == pytest.approx(pooled(kept), nan_ok=True)
