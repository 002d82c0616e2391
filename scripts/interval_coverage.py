"""How often the 95% intervals hold the truth, by simulation: the table in docs/metrics.md.

Each trial draws a dataset from two models with known rates. Each seed then takes its own 30% of
that one dataset as test rows, as a benchmark's seeds do.
"""

import argparse
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from lifelong_fair.metrics.classes import Binary
from lifelong_fair.metrics.figures import fair_accuracy
from lifelong_fair.metrics.intervals import SCORE, Pooled, Score, jackknife, score_difference

BUDGET, ACCURACY, TASKS = 0.05, 0.72, 5
SIZES = {"even": (3400, 1600), "small minority": (3500, 240)}
# The second model copies the first on this share of rows, and else is a fair one of its own.
AGREEMENT, OTHER_ACCURACY = 0.5, 0.68


def _chances(gap: float) -> np.ndarray:
    """Group x label x the first model's prediction x the second's."""

    def predicting(accuracy: float, gap: float) -> np.ndarray:
        rates = np.add.outer([gap / 2, -gap / 2], [1 - accuracy, accuracy])
        return np.stack([1 - rates, rates], axis=-1)

    second = AGREEMENT * np.eye(2) + (1 - AGREEMENT) * predicting(OTHER_ACCURACY, 0)[:, :, None]
    chances: np.ndarray = predicting(ACCURACY, gap)[..., None] * second / 2
    return chances


def _trial(
    gap: float, sizes: tuple[int, int], seeds: int, random: np.random.Generator
) -> list[Pooled]:
    counts, chances = np.zeros((seeds, TASKS, 2, 3, 2, 2), dtype=int), _chances(gap)
    for task, (group, rows) in product(range(TASKS), enumerate(sizes)):
        data = random.multinomial(rows, chances[group].ravel())
        tests = random.multivariate_hypergeometric(data, round(0.3 * rows), size=seeds)
        counts[:, task, group, :2] = tests.reshape(seeds, 2, 2, 2)
    pools = [cache(Binary(budget=BUDGET).pooled(list(counts.sum(axis)))) for axis in (-1, -2)]
    return [lambda kept, pool=pool: pool(tuple(kept)) for pool in pools]  # type: ignore[misc]


def coverage(gap: float, sizes: tuple[int, int], seeds: int, trials: int) -> dict[str, float]:
    random, score = np.random.default_rng(0), fair_accuracy(ACCURACY, gap, BUDGET)
    other_accuracy = AGREEMENT * ACCURACY + (1 - AGREEMENT) * OTHER_ACCURACY
    truths: dict[str, Any] = {
        "balanced_accuracy": ACCURACY,
        "dp_gap_corrected": gap,
        SCORE: score,
        "difference": score - fair_accuracy(other_accuracy, AGREEMENT * gap, BUDGET),
    }
    hits = []
    for _ in range(trials):
        one, other = _trial(gap, sizes, seeds, random)
        found = jackknife(one, seeds, BUDGET)
        found["difference"] = score_difference(*(Score.of(p, seeds, BUDGET) for p in (one, other)))
        hits.append([found[n].ends[1] <= truth <= found[n].ends[2] for n, truth in truths.items()])
    return dict(zip(truths, np.mean(hits, axis=0).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    for (name, sizes), seeds, gap in product(
        SIZES.items(), (3, 5), (0, 0.035, 0.05, 0.06, 0.1, 0.3)
    ):
        shares = coverage(gap, sizes, seeds, trials)
        print(f"{name}, {seeds} seeds, gap {gap}:", *(f"{k} {v:.0%}" for k, v in shares.items()))


if __name__ == "__main__":
    main()
