"""Ranking every published record, from the archives to the tables and the page."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from timeit import timeit

from .figures import Figure, fastest


def measure() -> Iterator[Figure]:
    (seconds,) = fastest(_once)
    yield Figure("all the published records, without figures: seconds", seconds)


def _once() -> float:
    words = [sys.executable, "-m", "lifelong_fair", "leaderboard", "--published", "--no-run"]
    with TemporaryDirectory() as out:
        words += ["--no-figures", "--out", out]
        return timeit(partial(subprocess.run, words, capture_output=True, check=True), number=1)
