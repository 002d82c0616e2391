"""Packs a grid's records into published/, and writes the docs' tables and pictures from them."""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from lifelong_fair.objectives.binary import Binary
from lifelong_fair.ranking.board_tables import Tables
from lifelong_fair.ranking.boards import Board, Track, tracks_of
from lifelong_fair.ranking.named_rows import Focus
from lifelong_fair.ranking.published_records import archive_name
from lifelong_fair.report import frontier_chart, score_charts
from lifelong_fair.report.display import TrackViews, views
from lifelong_fair.safe_writes import write_text
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import INAPPLICABLE, Cell, read_cells, status_of
from lifelong_fair.store.result import PROTOCOL_VERSION
from lifelong_fair.sweep.suite import grid_config
from lifelong_fair.tracking.plotting import rendered

from . import agreement, tables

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
            boards[archive_name(cell.benchmark, cell.protocol["labelled"])].append(cell)
    boards = {name: _newest(cells) for name, cells in boards.items()}
    for name, cells in boards.items():
        setups = {(cell.data_fingerprint, repr(cell.protocol)) for cell in cells}
        versions = {(cell.strategy, cell.strategy_id) for cell in cells}
        if len(setups) > 1 or len(versions) > len(dict(versions)):
            sys.exit(f"{name} would mix versions of the data, the protocol or a strategy.")
    packed = (Archive.of(cells, folder / name) for name, cells in sorted(boards.items()))
    return [archive for archive in packed if archive.cells]


def _newest(cells: list[Cell]) -> list[Cell]:
    by_age = sorted(cells, key=lambda cell: cell.strategy_version or 0)
    newest = {cell.strategy: cell.strategy_version for cell in by_age}
    return [cell for cell in cells if cell.strategy_version == newest[cell.strategy]]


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
        tracks = tracks_of(cells, Binary())
    by_track = {str(t.protocol["labelled"]): {b.benchmark: b for b in t.boards} for t in tracks}
    in_paper, in_full = (_benchmarks_of(suite, given.grid) for suite in ("paper", "full"))
    paper = _in_order(in_paper, by_track.get("1", {}))
    if not paper:
        sys.exit(f"{given.grid} holds no board of the paper suite, so the docs are unchanged.")
    others = [board for board in _in_order(in_full, by_track["1"]) if board not in paper]
    leading = _shown(paper)
    rest = {"other streams": others, "all labelled": _in_order(in_full, by_track.get("all", {}))}
    blocks = {
        "headline": tables.headline(leading),
        "paper": tables.in_detail(leading.boards),
        "agreement": agreement.table(paper),
        **{name: tables.in_detail(_shown(own).boards if own else []) for name, own in rest.items()},
    }
    for page in PAGES:
        fill(given.root / page, blocks)
    pictures = {
        "ranks": score_charts.ties(leading.overall, Focus()),
        "frontier": frontier_chart.by_strategy(
            by_track["1"].get(PICTURED, paper[0]).entries, Focus()
        ),
    }
    for name, figure in pictures.items():
        if figure:
            (given.root / f"docs/{name}.png").write_bytes(rendered(figure, "png"))
    size = sum(archive.path.stat().st_size for archive in archives)
    print(f"{sum(len(archive.records) for archive in archives):,} runs in {size / 1e6:.1f} MB.")


def _shown(boards: list[Board]) -> TrackViews:
    """As a leaderboard of these boards alone would be."""
    return views(Tables.of([Track(boards[0].entries[0].cell.protocol, boards)]))[0]


def _benchmarks_of(suite: str, grid: Path) -> list[str]:
    return [one["name"] for one in grid_config(suite, {"out": grid}).suite.benchmarks]


def _in_order(names: list[str], boards: Mapping[str, Board]) -> list[Board]:
    return [boards[name] for name in names if name in boards]


if __name__ == "__main__":
    main()
