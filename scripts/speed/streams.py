"""FaRULi on real streams, and what saving a long one costs."""

import statistics
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from timeit import timeit

import lifelong_fair as lf

from .figures import Figure, fastest

MOST_SECONDS = {"law_school": 7, "adult": 20}
SEEDS = (100, 101, 102)


def faruli() -> Iterator[Figure]:
    for name, most in MOST_SECONDS.items():
        runs = [lf.run(name, "faruli", seed=seed, probes=False) for seed in SEEDS]
        seconds = statistics.median(run.record["train_seconds"] for run in runs)
        yield Figure(f"`faruli` on `{name}`: `train_seconds`", seconds, at_most=most)


def saving() -> Iterator[Figure]:
    """The less a strategy trains, the more of its time saving takes."""
    benchmark = {"name": "synthetic", "tasks": 500, "rows": 100}
    run = partial(lf.run, benchmark, "fair_projection", probes=False)

    def with_a_folder() -> float:
        with TemporaryDirectory() as folder:
            return timeit(partial(run, out=folder), number=1)

    plain, saved = fastest(partial(timeit, run, number=1), with_a_folder)
    yield Figure("500 tasks without `--out`: seconds", plain)
    yield Figure("with it: times as long", saved / plain, at_most=1.5)
