"""Whether re-runs agree with an entry, given that another processor trains to other weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import numpy as np
from scipy.special import stdtrit

FALSE_ALARMS = 0.01
"""How often an honest entry may fail, over all the tests here."""
LEAST_SPREAD = 0.002


@dataclass(frozen=True)
class Repeat:
    """One figure of one run. `by_seed` is what the entry has for that setting on every seed."""

    run: str
    figure: str
    claimed: float
    found: float
    by_seed: Sequence[float]

    @cached_property
    def spread(self) -> float:
        """Of the difference between two runs, if they were as unlike as two seeds are."""
        known = [value for value in self.by_seed if not np.isnan(value)]
        return max(LEAST_SPREAD, float(np.std(known, ddof=1)) * 2**0.5 if known[1:] else 0)


def disagreements(repeats: Sequence[Repeat]) -> Iterator[str]:
    """Single runs that are far off, and figures that lean one way over the whole sample."""
    known = [one for one in repeats if not (np.isnan(one.claimed) and np.isnan(one.found))]
    for one in known:
        level = FALSE_ALARMS / 2 / len(known)
        allowed = one.spread * stdtrit(max(1, len(one.by_seed) - 1), 1 - level / 2)
        if not abs(one.claimed - one.found) <= allowed:
            yield (
                f"{one.run}: its {one.figure} is {one.claimed:.3f}, and the re-run's "
                f"{one.found:.3f}. Noise allows a difference of {allowed:.3f}."
            )
    by_figure = groupby(sorted(known, key=attrgetter("figure")), attrgetter("figure"))
    figures = {figure: list(own) for figure, own in by_figure}
    for figure, own in figures.items():
        excess = np.array([one.claimed - one.found for one in own])
        scaled = excess / [one.spread for one in own]
        if len(own) < 2 or not abs(excess.mean()) > LEAST_SPREAD / 2:
            continue
        critical = stdtrit(len(own) - 1, 1 - FALSE_ALARMS / 4 / len(figures))
        if abs(scaled.mean()) > critical * scaled.std(ddof=1) / len(own) ** 0.5:
            yield (
                f"Its {figure} is {abs(excess.mean()):.3f} "
                f"{'higher' if excess.mean() > 0 else 'lower'} than the re-runs' on average, "
                "which noise does not explain."
            )
