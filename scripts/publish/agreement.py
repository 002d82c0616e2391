"""How well each score tells apart the fair strategies that predict from x alone."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.stats import kendalltau

from lifelong_fair.objectives.estimates import SCORE
from lifelong_fair.objectives.frontier_area import AREA
from lifelong_fair.objectives.significance import LEVEL, Jackknifed
from lifelong_fair.ranking.boards import Board, base_title
from lifelong_fair.ranking.entry import Entry
from lifelong_fair.ranking.noise_tests import jackknifed_difference
from lifelong_fair.ranking.standings import on_every

from .tables import markdown

FAIR = (
    *("gap_replay", "fair_projection", "faruli", "unfairl", "fairl"),
    *("adversarial_debiasing", "alfr", "laftr"),
)


def table(boards: Sequence[Board]) -> str:
    scored = {base_title(title): entries for title, entries in on_every(boards).items()}
    field = [scored[title] for title in FAIR if title in scored]
    if len(field) < 2 or len(field[0][0].records) < 2:
        return "Too few strategies or seeds are published."
    pairs = len(field) * (len(field) - 1) // 2
    names = (
        "Kendall's tau between the rankings from two halves of the seeds, over every such split",
        f"pairs of {pairs} with p under {LEVEL}, when the mean is jackknifed as one figure",
        "the same when each benchmark is jackknifed and the variances add, as on a board",
    )
    rows = zip(names, _figures(field, SCORE), _figures(field, AREA), strict=True)
    return markdown(["", f"`{SCORE}`", f"`{AREA}`"], map(list, rows), text_columns=1)


def _figures(field: list[list[Entry]], metric: str) -> list[str]:
    """`field` has each strategy's entry on each board."""
    seeds = tuple(field[0][0].records)

    def means(kept: Sequence[int]) -> list[float]:
        return [float(np.mean([e.pooled_on(seeds)(kept)[metric] for e in own])) for own in field]

    taus = [
        kendalltau(means(half), means([at for at in range(len(seeds)) if at not in half]))[0]
        for half in combinations(range(len(seeds)), len(seeds) // 2)
    ]
    whole = [np.mean([e.replicates_on(seeds, metric) for e in own], axis=0) for own in field]
    as_one = [Jackknifed.of(one - other) for one, other in combinations(whole, 2)]
    added = [jackknifed_difference(one, other, metric) for one, other in combinations(field, 2)]
    apart = (sum(one.p < LEVEL for one in found) for found in (as_one, added))
    return [f"{np.mean(taus):.2f}", *map(str, apart)]
