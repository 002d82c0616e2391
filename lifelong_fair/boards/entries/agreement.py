"""Whether re-runs agree with an entry, given that another processor trains to other weights."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from lifelong_fair.metrics.intervals import Jackknifed

FALSE_ALARMS = 0.01
"""How often an honest entry may fail. The three tests here each get a third."""
LEAST_SPREAD = 0.002


@dataclass(frozen=True)
class Repeat:
    """One figure of one run. `by_seed` is what the entry has for that setting on every seed."""

    benchmark: str
    seed: int
    setting: int
    figure: str
    claimed: float
    found: float
    by_seed: Sequence[float]

    @property
    def excess(self) -> float:
        return self.claimed - self.found

    @cached_property
    def spread(self) -> float:
        """Of the difference between two runs, if they were as unlike as two seeds are."""
        known = [value for value in self.by_seed if not np.isnan(value)]
        return max(LEAST_SPREAD, float(np.std(known, ddof=1)) * 2**0.5 if known[1:] else 0)

    def __str__(self) -> str:
        return (
            f"on {self.benchmark}, seed {self.seed}, setting {self.setting + 1}, its {self.figure} "
            f"is {self.claimed:.4f} and the re-run's {self.found:.4f}."
        )


def disagreements(repeats: Sequence[Repeat]) -> Iterator[str]:
    """A run or a benchmark that is far off, or a figure that leans one way in the whole sample."""
    known = [one for one in repeats if not (np.isnan(one.claimed) and np.isnan(one.found))]
    level = FALSE_ALARMS / 3
    for one in known:
        if not _against_seeds([one]).p >= level / len(known):
            yield f"Beyond noise: {one}"
    for own in (boards := _grouped(known, "benchmark", "figure")):
        if _against_seeds(own).p < level / len(boards):
            yield f"On {own[0].benchmark}, {_leaning(own)}"
    for own in (figures := _grouped(known, "figure")):
        scaled = np.array([one.excess / one.spread for one in own])
        if own[1:] and abs(np.mean([one.excess for one in own])) > LEAST_SPREAD / 2:
            error = float(scaled.std(ddof=1)) / len(own) ** 0.5
            if Jackknifed(float(scaled.mean()), error, len(own) - 1).p < level / len(figures):
                yield f"Over the sample, {_leaning(own)}"


def _against_seeds(repeats: Sequence[Repeat]) -> Jackknifed:
    """Their total excess, with the noise that the entry's own seeds have."""
    totals = [
        Jackknifed(
            sum(one.excess for one in own),
            own[0].spread * len(own) ** 0.5,
            max(1, len(own[0].by_seed) - 1),
        )
        for own in _grouped(repeats, "setting")
    ]
    return Jackknifed.mean_of(totals)


def _leaning(repeats: Sequence[Repeat]) -> str:
    mean = np.mean([one.excess for one in repeats])
    return (
        f"its {repeats[0].figure} is {abs(mean):.3f} {'higher' if mean > 0 else 'lower'} than the "
        "re-runs' on average, which noise does not explain."
    )


def _grouped(repeats: Iterable[Repeat], *names: str) -> list[list[Repeat]]:
    groups = defaultdict(list)
    for one in repeats:
        groups[attrgetter(*names)(one)].append(one)
    return list(groups.values())
