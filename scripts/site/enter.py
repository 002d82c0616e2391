"""Verifies an entry, re-running a sample of it, and adds it to the site's boards."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import lifelong_fair as lf
from lifelong_fair.boards.entries.file import PackedEntry
from lifelong_fair.boards.report.chart_files import file_name
from lifelong_fair.errors import ConfigError, LifelongFairError, listed
from lifelong_fair.safe_writes import atomic_write
from lifelong_fair.store.archive import ARCHIVE_SUFFIX

from ..publish.coverage import names
from .boards import ENTRIES, board_of, published_boards, read_entries


def enter(path: Path, trust_code: bool) -> Path:
    """Gives where the entry now lies."""
    entry = PackedEntry.read(path)
    board, title = _place_of(entry)
    if not trust_code:
        raise ConfigError(
            "An entry is added only once its code has been run, with your own rights. "
            "`lifelong-fair verify` writes out its source. Read that, and then add --trust-code."
        )
    with TemporaryDirectory() as out:
        outcomes = lf.verify(path, out=out, trust_code=True, progress=sys.stderr.isatty())
    print(*outcomes, sep="\n")
    if any(outcome.failed for outcome in outcomes):
        raise ConfigError(f"{path} failed a check, and was not added.")
    kept = ENTRIES / f"{board}-{file_name(title)}{ARCHIVE_SUFFIX}"
    with atomic_write(kept) as file:
        file.write(path.read_bytes())
    return kept


def _place_of(entry: PackedEntry) -> tuple[str, str]:
    """Its board and its title, which no other row there has."""
    boards, title = published_boards(), str(entry.strategy.get("title"))
    if (board := board_of(entry)) is None:
        raise ConfigError(f"It was run on {entry.suite!r}, and the site has {listed(boards)}.")
    if title in names(boards[board].suite.strategies):
        raise ConfigError(f"The suite {entry.suite} has a strategy called {title!r} itself.")
    for other in read_entries():
        if (board_of(other), other.strategy["title"]) == (board, title):
            raise ConfigError(
                f"{other.archive.path} is called {title!r} too. To replace it, delete it first."
            )
    return board, title


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entry", type=Path, help="What `lifelong-fair pack` wrote.")
    parser.add_argument("--trust-code", action="store_true", help="Run the entry's source.")
    given = parser.parse_args()
    try:
        kept = enter(given.entry, given.trust_code)
    except LifelongFairError as error:
        sys.exit(f"Error: {error}")
    print(f"Added {kept}. Commit it, and `make site` ranks it.")


if __name__ == "__main__":
    main()
