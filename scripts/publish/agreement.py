"""How precise the scores are, and how well they tell apart the fair x-only strategies."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.stats import kendalltau

from lifelong_fair.boards.ranking.noise_tests import jackknifed_difference
from lifelong_fair.boards.ranking.row import BLIND, FLOOR, BoardRow
from lifelong_fair.boards.ranking.sorting import Board, base_title
from lifelong_fair.boards.ranking.standings import on_every
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import LEVEL, SCORE, holm

from .tables import markdown

# They ignore fairness, so any score puts them last, and would seem the better for it.
UNFAIR = ("source_only", "self_training")
# It predicts exactly as blind_shift does on still streams, and a tie is no ranking.
REPEATED = ("parity_bridge",)


def fair_field(boards: Sequence[Board]) -> dict[str, list[BoardRow]]:
    """The fair x-only strategies that have the most seeds, with a row on each board."""
    field = {
        title: own
        for title, own in on_every(boards).items()
        if (own[0].kind, own[0].predicts_from) == (BLIND, "x")
        and base_title(title) not in (*UNFAIR, *REPEATED)
    }
    most = max((len(one.records) for own in field.values() for one in own), default=0)
    return {title: own for title, own in field.items() if all(len(r.records) == most for r in own)}


def table(boards: Sequence[Board]) -> str:
    field = list(fair_field(boards).values())
    if len(field) < 2 or len(field[0][0].records) < 4:
        return "Too few strategies or seeds are published."
    pairs = len(field) * (len(field) - 1) // 2
    names = [
        "half-width of a strategy's interval on one stream: the median",
        "the largest",
        f"Kendall's tau for the {len(field)} fair x-only strategies: the mean over every split of "
        f"the {len(field[0][0].records)} seeds into halves",
        "the least",
        f"pairs of those, out of {pairs}, that differ beyond noise",
    ]
    rows = [one for board in boards for one in board.rows if one.records and one.kind != FLOOR]
    columns = (_widths(rows, metric) + _agreement(field, metric) for metric in (AREA, SCORE))
    lines = zip(names, *columns, strict=True)
    header = ["", "frontier area", "fair accuracy"]
    return markdown(header, map(list, lines), text_columns=1)


def _widths(rows: Sequence[BoardRow], metric: str) -> list[str]:
    ends = np.array([row.estimates[metric].ends for row in rows])
    halves = (ends[:, 2] - ends[:, 1]) / 2
    return [f"{np.nanmedian(halves):.4f}", f"{np.nanmax(halves):.4f}"]


def _agreement(field: list[list[BoardRow]], metric: str) -> list[str]:
    """`field` has each strategy's row on each board."""
    seeds = tuple(field[0][0].records)
    places = range(len(seeds))

    @cache
    def means(kept: tuple[int, ...]) -> list[float]:
        return [float(np.mean([r.pooled_on(seeds)(kept)[metric] for r in own])) for own in field]

    taus = [
        kendalltau(means(half), means(tuple(at for at in places if at not in half)))[0]
        for half in combinations(places, len(seeds) // 2)
    ]
    differences = (jackknifed_difference(*pair, metric) for pair in combinations(field, 2))
    apart = sum(p < LEVEL for p in holm([one.p for one in differences]))
    # A t-test would mislead for fair accuracy, which bends at the budget.
    return [f"{np.mean(taus):.2f}", f"{min(taus):.2f}", str(apart) if metric == AREA else ""]
