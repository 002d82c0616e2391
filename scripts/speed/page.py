"""Writing the page of the published `core` records, now and at the last release."""

from collections.abc import Iterator

from .figures import Figure
from .release import RELEASE, code_at, python

_WORDS = ("-m", "lifelong_fair", "leaderboard", "--published", "--no-run", "--suite", "core")


def measure() -> Iterator[Figure]:
    """Each ranks its own records, and writes what it does by default. Once: one takes minutes."""
    with code_at() as released:
        before = python(*_WORDS, "--out", "board", code=released).seconds
    now = python(*_WORDS, "--out", "board").seconds
    yield Figure(f"the page of core, at {RELEASE}: seconds", before)
    yield Figure("the page of core: seconds", now)
    yield Figure(f"the page of core: share of {RELEASE}'s time", now / before, at_most=1 / 8)
