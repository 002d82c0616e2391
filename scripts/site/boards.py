"""The site's first page: a board for each published suite, with its entries."""

from pathlib import Path

from lifelong_fair.boards.entries.file import PackedEntry
from lifelong_fair.boards.grid.suite import GridConfig, packaged_suites
from lifelong_fair.boards.ranking.board_folder import tracks_in
from lifelong_fair.boards.ranking.published import every_published
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.boards.report.commands import Entered
from lifelong_fair.boards.report.display import views
from lifelong_fair.boards.report.page import page
from lifelong_fair.boards.report.page_content import PageBoard
from lifelong_fair.machine import holding_many_records
from lifelong_fair.readers.files.yaml_file import read_yaml
from lifelong_fair.store.archive import ARCHIVE_SUFFIX
from lifelong_fair.store.grid_cells import Cell

from ..publish import coverage

ENTRIES = Path("published/entries")
"""In the checkout, which `make` and the commands on the page are run in."""
_TITLES = {
    "core": "core: tables and images",
    "extras": "extras: text, and four classes",
    "odds": "odds: by equalised odds",
    "live": "labels one step late",
    "live-delay_3": "labels three steps late",
    "live-approved": "labels of approved rows only",
}
_LINKS = {
    "Manual": "overview.html",
    "Results": "results.html",
    "Enter your method": "leaderboard.html#entering-the-board",
}


@holding_many_records()
def boards_page() -> str:
    entries, boards = [(board_of(entry), entry) for entry in read_entries()], []
    published = [cell for archive in every_published() for cell in archive.held]
    for name, config in published_boards().items():
        if cells := coverage.cells_in(config, published):
            own = [entry for board, entry in entries if board == name]
            boards.append(_ranked(name, config, cells, own))
    return page(boards, _LINKS)


def published_boards() -> dict[str, GridConfig]:
    """By name. A part that has options, such as another delay, is a board of its own."""
    found = {}
    for suite in coverage.PUBLISHED_SUITES:
        found[suite] = coverage.suite_named(suite)
        parts = read_yaml(packaged_suites()[suite]).get("parts", {})
        for part in (name for name, one in parts.items() if "options" in one):
            found[f"{suite}-{part}"] = coverage.suite_named(suite, part)
    return found


def board_of(entry: PackedEntry) -> str | None:
    names = f"{entry.suite}-{entry.part}", entry.suite
    return next(filter(published_boards().__contains__, names), None)


def read_entries() -> list[PackedEntry]:
    return [PackedEntry.read(path) for path in sorted(ENTRIES.glob(f"*{ARCHIVE_SUFFIX}"))]


def _ranked(
    name: str, config: GridConfig, cells: list[Cell], entries: list[PackedEntry]
) -> PageBoard:
    cells = [*cells, *(cell for entry in entries for cell in entry.archive.held)]
    (track,) = tracks_in(ENTRIES.parent, cells, config.suite.goal)
    parts = {title: part.benchmarks for title, part in config.suite.parts.items()}
    (shown,) = views(Tables.of([track], parts))
    entered = {
        one.strategy["title"]: Entered(one.archive.path.as_posix(), one.strategy) for one in entries
    }
    return PageBoard(track, shown, name, _TITLES.get(name, name), entries=entered)
