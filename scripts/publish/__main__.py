"""Packs a grid's records into published/, and writes the docs' tables and pictures from them."""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from lifelong_fair.boards.grid.suite import Suite
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.published import archive_name, track_name
from lifelong_fair.boards.ranking.sorting import Board, Track, tracks_of
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.boards.report import frontier_chart, score_charts
from lifelong_fair.boards.report.display import TrackViews, views
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.criteria import PARITY, criterion_named
from lifelong_fair.safe_writes import write_text
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import INAPPLICABLE, Cell, read_cells, status_of
from lifelong_fair.store.result import PROTOCOL_VERSION
from lifelong_fair.tracking.plotting import rendered

from . import agreement, coverage, tables

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/results.md")
PICTURED = "adult"
_GENERATED = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def archives_of(grid: Path, folder: Path) -> list[Archive]:
    """One per benchmark and track, of the newest version of each strategy that it has."""
    boards: dict[str, list[Cell]] = defaultdict(list)
    for cell in read_cells(grid):
        applies = any(status_of(run)[0] != INAPPLICABLE for run in cell.folders)
        if applies and cell.protocol["version"] == PROTOCOL_VERSION:
            boards[archive_name(cell.benchmark, track_name(cell.protocol))].append(cell)
    boards = {name: _newest(cells, _row_of) for name, cells in boards.items()}
    for name, cells in boards.items():
        setups = {(cell.data_fingerprint, repr(cell.protocol)) for cell in cells}
        versions = {(_row_of(cell), cell.strategy_id) for cell in cells}
        if len(setups) > 1 or len(versions) > len(dict(versions)):
            sys.exit(f"{name} would mix versions of the data, the protocol or a strategy.")
    packed = (Archive.of(cells, folder / name) for name, cells in sorted(boards.items()))
    return [archive for archive in packed if archive.cells]


def _newest(cells: list[Cell], row_of: Callable[[Cell], tuple[str, str]]) -> list[Cell]:
    by_age = sorted(cells, key=lambda cell: cell.strategy_version or 0)
    newest = {row_of(cell): cell.strategy_version for cell in by_age}
    return [cell for cell in cells if cell.strategy_version == newest[row_of(cell)]]


def _row_of(cell: Cell) -> tuple[str, str]:
    """Runs for another criterion do not replace an older version's for parity."""
    return cell.strategy, cell.goal["criterion"] if cell.goal else PARITY.name


def fill(page: Path, blocks: Mapping[str, str]) -> None:
    text = _GENERATED.sub(
        lambda found: f"{found[1]}{blocks[found[2]]}\n{found[3]}", page.read_text()
    )
    write_text(page, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path, help="The folder that the suites were run in.")
    parser.add_argument("--root", type=Path, default=ROOT, help="The checkout to write in.")
    given = parser.parse_args()
    archives = archives_of(given.grid, given.root / "published")
    if not archives:
        sys.exit(f"{given.grid} holds no finished runs.")
    with TemporaryDirectory() as scratch:
        cells = []
        for archive in archives:
            archive.write()
            # Ranked as read back, so that the docs show what users will get.
            cells += Archive.read(archive.path).unpack(Path(scratch))
        shown = {name: _boards(suite, cells) for name, suite in _suites().items()}
    if not (still := shown["still"]):
        sys.exit(f"{given.grid} holds no board of a still stream, so the docs are unchanged.")
    blocks = {"agreement": agreement.table(still), "missing": coverage.missing(cells)}
    viewed = {name: _viewed(boards) for name, boards in shown.items() if boards}
    blocks["still means"] = tables.means(viewed["still"])
    blocks["headline"] = tables.headline(viewed["still"])
    for name in shown:
        blocks[f"{name} areas"] = tables.areas(viewed[name]) if shown[name] else tables.NOTHING
    for page in PAGES:
        fill(given.root / page, blocks)
    pictured = next((board for board in still if board.benchmark == PICTURED), still[0])
    pictures = {
        "ranks": score_charts.ties(viewed["still"].overall, Focus()),
        "frontier": frontier_chart.by_strategy(pictured.rows, Focus()),
    }
    for name, figure in pictures.items():
        if figure:
            (given.root / f"docs/{name}.png").write_bytes(rendered(figure, "png"))
    size = sum(archive.path.stat().st_size for archive in archives)
    print(f"{sum(len(archive.records) for archive in archives):,} runs in {size / 1e6:.1f} MB.")


def _suites() -> dict[str, Suite]:
    """What the docs have tables of."""
    named = coverage.suite_named
    parts = {part: named("core", part=part) for part in named("core").parts}
    return parts | {name: named(name) for name in coverage.PUBLISHED_SUITES if name != "core"}


def _boards(suite: Suite, cells: list[Cell]) -> list[Board]:
    """In the suite's order. A board for a criterion needs a strategy that trained for it."""
    cells = _newest(coverage.cells_in(suite, cells), lambda cell: (cell.benchmark, cell.strategy))
    order = coverage.names(suite.benchmarks)
    if not cells or (suite.criterion != PARITY.name and not any(cell.goal for cell in cells)):
        return []
    (track,) = tracks_of(cells, Classes(criterion_named(suite.criterion), suite.budget))
    return sorted(track.boards, key=lambda board: order.index(board.benchmark))


def _viewed(boards: list[Board]) -> TrackViews:
    """As a leaderboard of these boards alone would be."""
    return views(Tables.of([Track(boards[0].rows[0].cell.protocol, boards)]))[0]


if __name__ == "__main__":
    main()
