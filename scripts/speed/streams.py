"""FaRULi on real streams, and what saving a long one costs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import lifelong_fair as lf

from . import cost_of_learning
from .figures import Figure, fastest
from .release import RELEASE, code_at, python

STREAMS = ("law_school", "adult", "rotated_digits")


def faruli() -> Iterator[Figure]:
    """Both run at once, so that a busy spell of the machine touches them alike."""
    script = partial(python, "-c", Path(cost_of_learning.__file__).read_text(), *STREAMS)
    with code_at() as old, ThreadPoolExecutor() as threads:
        outputs = threads.map(lambda code: script(code=code).output.splitlines(), (old, None))
        for name, *lines in zip(STREAMS, *outputs, strict=True):
            (before, old_sum), (now, new_sum) = (map(float, line.split()) for line in lines)
            yield Figure(f"`faruli` on `{name}`: seconds", now)
            yield Figure(f"times those at {RELEASE}", now / before, at_most=2 / 3)
            yield Figure("the change in the sum of its scores", abs(new_sum - old_sum))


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
