"""Ranking the published records of `core`, from their archives to the tables, then and now."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .figures import Figure, fastest
from .release import RELEASE, code_at, python

_COMMAND = "-m lifelong_fair leaderboard --suite core --published --no-run --no-figures --out board"


def measure() -> Iterator[Figure]:
    """Each ranks the records that it ships, and writes its page without pictures too."""
    with code_at() as release:
        now, then = fastest(_seconds, partial(_seconds, release))
    yield Figure("seconds of processor time, with imports", now)
    yield Figure(f"the same at {RELEASE}", then)
    yield Figure(f"now over {RELEASE}", now / then, at_most=1 / 3)


def _seconds(code: Path | None = None) -> float:
    return python(*_COMMAND.split(), code=code).seconds
