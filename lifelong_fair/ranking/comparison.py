"""Which differences between strategies are more than noise."""

from collections.abc import Sequence

from lifelong_fair.metrics.pooling import Estimate, jackknife
from lifelong_fair.ranking.entry import SCORE, UNDEFINED, Entry

BETTER, WORSE, NOISE, UNTESTED = "better", "worse", "noise", "untested"


def difference(one: Entry, other: Entry) -> Estimate:
    """Of the scores, paired over the seeds that both have, since a seed fixes the split."""
    seeds = sorted(one.records.keys() & other.records.keys())

    def pooled(positions: Sequence[int]) -> dict[str, float]:
        kept = [seeds[at] for at in positions]
        return {SCORE: one.score_on(kept) - other.score_on(kept)}

    return jackknife(pooled, len(seeds))[SCORE] if seeds else UNDEFINED


def verdict(estimate: Estimate) -> str:
    """By the 95% interval of a difference. One shared seed gives none."""
    low, high = estimate.interval
    if low is None or high is None:
        return UNTESTED
    return BETTER if low > 0 else WORSE if high < 0 else NOISE
