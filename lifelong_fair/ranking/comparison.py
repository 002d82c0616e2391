"""Which differences between strategies are more than noise."""

from lifelong_fair.metrics.estimates import Estimate, paired_difference
from lifelong_fair.ranking.entry import UNDEFINED, Entry

BETTER, WORSE, NOISE, UNTESTED = "better", "worse", "noise", "untested"


def difference(one: Entry, other: Entry) -> Estimate:
    """Of the scores, paired over the seeds that both have, since a seed fixes the split."""
    seeds = sorted(one.records.keys() & other.records.keys())
    if not seeds:
        return UNDEFINED
    return paired_difference(one.pooled_on(seeds), other.pooled_on(seeds), len(seeds), one.budget)


def verdict(estimate: Estimate) -> str:
    """By the 95% interval of a difference. One shared seed gives none."""
    low, high = estimate.low, estimate.high
    if low is None or high is None:
        return UNTESTED
    return BETTER if low > 0 else WORSE if high < 0 else NOISE
