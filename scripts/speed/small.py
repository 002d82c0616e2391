"""What should take under a second."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from timeit import timeit

import numpy as np
import pandas as pd

from lifelong_fair.benchmarks.school import School
from lifelong_fair.strategies.multitask import FairMultitaskRegressor
from lifelong_fair.strategies.multitask.linear import fit_multitask
from lifelong_fair.strategies.multitask.moments import Moments, Sample

from .figures import Figure, fastest


def commands() -> Iterator[Figure]:
    for word in ("--help", "list"):
        words = [sys.executable, "-m", "lifelong_fair", word]
        call = partial(subprocess.run, words, capture_output=True, check=True)
        (seconds,) = fastest(partial(timeit, call, number=1))
        yield Figure(f"`lifelong-fair {word}`: seconds", seconds, at_most=1)


def multitask() -> Iterator[Figure]:
    frame = School().frame()
    y = frame.pop("score")
    estimator = FairMultitaskRegressor("school", "gender", constraint="soft", fairness_weight=0.1)
    (seconds,) = fastest(
        partial(timeit, partial(estimator.set_params(rank=4).fit, frame, y), number=1)
    )
    yield Figure("one fit on School, from its DataFrame: seconds", seconds, at_most=0.2)

    solves = []
    for copies in (1, 30):
        rows = pd.concat([frame] * copies)
        task, group = estimator.tasks_and_groups(rows)
        label = np.tile((y - y.mean()) / y.std(), copies)
        moments = Moments.of(Sample(estimator.design_.transform(rows), label, group, task))
        solves.append(
            partial(timeit, partial(fit_multitask, moments, "soft", 0.01, 4, 0.1), number=5)
        )
    few, many = fastest(*solves)
    yield Figure("the solve after the pass, with 30 times the rows: times as long", many / few)
