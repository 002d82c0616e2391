"""Ranking the published records of `core`, from their archives to the CSV files, then and now."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .figures import Figure, fastest
from .release import RELEASE, code_at, python

# No flag leaves the documents out, and the page has a part of its own.
_PROGRAM = """
import sys
from lifelong_fair import leaderboard
module = vars(sys.modules[leaderboard.__module__])
for document in ("page", "markdown", "latex"):
    assert module[document]
    module[document] = lambda *_, **__: ""
leaderboard("core", published=True, run=False, figures=False, out="board")
"""


def measure() -> Iterator[Figure]:
    """Each ranks the records that it ships."""
    with code_at() as release:
        now, then = fastest(_seconds, partial(_seconds, release))
    yield Figure("seconds of processor time, with imports", now)
    yield Figure(f"the same at {RELEASE}", then)
    yield Figure(f"now over {RELEASE}", now / then, at_most=1 / 3)


def _seconds(code: Path | None = None) -> float:
    return python("-c", _PROGRAM, code=code).seconds
