"""How well each board's seeds agree on its ranking, and how many pairs it tells apart."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.stats import kendalltau

from lifelong_fair.boards.ranking.noise_tests import BETTER, WORSE
from lifelong_fair.boards.ranking.row import BLIND, BoardRow
from lifelong_fair.boards.ranking.sorting import Board
from lifelong_fair.boards.ranking.standings import on_every
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import SCORE

from .markdown import markdown
from .ranked import Ranked

Field = dict[str, list[BoardRow]]
"""Each strategy's row on each board."""
# Any score puts the first two last, since they ignore fairness, and parity_shift, which is told
# the task, first. On still streams parity_bridge predicts as blind_shift does.
_EASILY_PLACED = ("source_only", "self_training", "parity_shift", "parity_bridge")
_HEADER = ["ranking", "seeds", "strategies", "tau", "least tau", "pairs apart"]


def table(suites: Mapping[str, Ranked]) -> str:
    lines = []
    for name, ranked in suites.items():
        field = ranked_field(ranked.boards)
        lines += _line(f"`{name}`", field, ranked)
        if name == "still":
            close = {title: own for title, own in field.items() if title not in _EASILY_PLACED}
            lines += _line("`still`, its closest strategies", close, ranked)
    return markdown([*_HEADER, "tau by fair accuracy"], lines, text_columns=1)


def ranked_field(boards: Sequence[Board]) -> Field:
    """The strategies that compete for a rank, and have the most seeds on each board."""
    field = {title: own for title, own in on_every(boards).items() if own[0].kind == BLIND}
    most = max((len(one.records) for own in field.values() for one in own), default=0)
    return {title: own for title, own in field.items() if all(len(r.records) == most for r in own)}


def taus(field: Field, metric: str) -> list[float]:
    """Kendall's tau between the rankings from the two halves, for every split of the seeds."""
    seeds = tuple(next(iter(field.values()))[0].records)
    places = range(len(seeds))

    @cache
    def means(kept: tuple[int, ...]) -> list[float]:
        by_row = ([row.pooled_on(seeds)(kept)[metric] for row in own] for own in field.values())
        return [float(np.mean(own)) for own in by_row]

    return [
        kendalltau(means(half), means(tuple(at for at in places if at not in half)))[0]
        for half in combinations(places, len(seeds) // 2)
    ]


def _line(title: str, field: Field, ranked: Ranked) -> list[list[str]]:
    if len(field) < 2 or (seeds := len(next(iter(field.values()))[0].records)) < 2:
        return []
    pairs = ranked.tables.comparisons.query("benchmark == '(all)'")
    verdicts = pairs.set_index(["strategy", "other"])["frontier_verdict"]
    own = [verdicts[pair] in (BETTER, WORSE) for pair in combinations(field, 2)]
    by_area, by_score = taus(field, AREA), taus(field, SCORE)
    figures = f"{np.mean(by_area):.2f}", f"{min(by_area):.2f}", f"{sum(own)} of {len(own)}"
    return [[title, str(seeds), str(len(field)), *figures, f"{np.mean(by_score):.2f}"]]
