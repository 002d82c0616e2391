"""How often the frontier area's intervals hold the truth, with real training, and its bias.

Every strategy is trained on many seeds, and the area over all of them stands for the truth. A
trial draws a board's worth of those seeds, with replacement.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import lifelong_fair as lf
from lifelong_fair.boards.ranking.board_folder import read_tracks
from lifelong_fair.boards.ranking.search import Search
from lifelong_fair.metrics.criteria import DEFAULT_BUDGET
from lifelong_fair.metrics.figures import COIN_TOSS, Floats
from lifelong_fair.metrics.frontier_area import BAND, frontier, heights
from lifelong_fair.metrics.intervals import Jackknifed, replicates

BENCHMARKS = ("law_school", "adult")
STRATEGIES = ("fair_projection", "parity_shift", "adversarial_debiasing", "alfr", "faruli")
_MINUS = " - "
Key = tuple[str, str]
"""A benchmark, and a strategy or a difference of two."""


def _figures(searches: Mapping[Key, Search], drawn: Sequence[int]) -> dict[Key, Jackknifed]:
    """Every area and difference on these seeds, by benchmark and over all, as a board has them."""

    def areas(search: Search) -> Floats:
        return replicates(lambda kept: search.area([drawn[at] for at in kept]), len(drawn))

    found = {key: areas(search) for key, search in searches.items()}
    found |= {
        (here, one + _MINUS + other): found[here, one] - found[there, other]
        for (here, one), (there, other) in combinations(searches, 2)
        if here == there
    }
    figures, parts = {key: Jackknifed.of(one) for key, one in found.items()}, defaultdict(list)
    for (_, name), figure in figures.items():
        parts[name].append(figure)
    return figures | {("mean", name): Jackknifed.mean_of(own) for name, own in parts.items()}


def optimism(search: Search, choosing: Sequence[int], scoring: Sequence[int]) -> float:
    """The area on some seeds, less that of the line through the corners that other seeds chose."""
    chosen, scored = search.points_on(choosing), search.points_on(scoring)
    corners = frontier(chosen)
    kept = [point for point, there in zip(scored, chosen, strict=True) if there in corners]
    line = heights(sorted([(0.0, COIN_TOSS), *kept]), DEFAULT_BUDGET * BAND)
    return search.area(scoring) - float(line.mean())


def _trials(
    searches: Mapping[Key, Search], trained: int, seeds: int, trials: int
) -> Iterator[dict[str, object]]:
    random, truths = np.random.default_rng(0), _figures(searches, range(trained))
    for _ in range(trials):
        drawn, shuffled = random.integers(trained, size=seeds).tolist(), random.permutation(trained)
        halves = shuffled[:seeds].tolist(), shuffled[-seeds:].tolist()
        for key, figure in _figures(searches, drawn).items():
            equal, truth = figure.estimate, truths[key].value
            value, low, high = (equal if _MINUS in key[1] else figure.area_estimate).ends
            yield {
                "benchmark": key[0],
                "figure": key[1],
                "truth": truth,
                "coverage": low <= truth <= high,
                "with equal tails": equal.ends[1] <= truth <= equal.ends[2],
                "half-width": (high - low) / 2,
                "bias": value - truth,
                "optimism": optimism(searches[key], *halves) if key in searches else np.nan,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trained", type=int, default=50, help="Seeds to train, from 100.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 5], help="Seeds in a trial.")
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--out", type=Path, default=Path("runs/coverage"), help="It resumes.")
    given = parser.parse_args()
    suite = {"benchmarks": BENCHMARKS, "strategies": STRATEGIES, "probes": False}
    lf.run_grid(suite, seeds=given.trained, first_seed=100, keep_models=False, out=given.out)
    (track,) = read_tracks(given.out, DEFAULT_BUDGET)
    rows = {(b.benchmark, one.title): one for b in track.boards for one in b.rows}
    expected = list(range(100, 100 + given.trained))
    if any(list(row.records)[: given.trained] != expected for row in rows.values()):
        parser.error(f"Some runs in {given.out} failed, so their seeds cannot be paired.")
    searches = {key: rows[key].search for key in sorted(rows)}
    for seeds in given.seeds:
        trials = pd.DataFrame(_trials(searches, given.trained, seeds, given.trials))
        means = trials.groupby(["benchmark", "figure"], sort=False).mean()
        print(f"\nWith {seeds} seeds:\n{means.to_string(float_format='%.4f', na_rep='')}")


if __name__ == "__main__":
    main()
