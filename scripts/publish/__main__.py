"""Adds new runs to published/, and writes the docs' tables and pictures from its records."""

import argparse
from pathlib import Path

from lifelong_fair.boards.ranking.board_folder import sources_in
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.published import every_published
from lifelong_fair.boards.report import frontier_chart, score_charts
from lifelong_fair.boards.report.display import views
from lifelong_fair.machine import holding_many_records
from lifelong_fair.store.archive import ARCHIVE_SUFFIX, Archive
from lifelong_fair.tracking.plotting import rendered

from . import agreement, coverage, tables
from .archives import renewed
from .markdown import fill
from .ranked import Ranked, ranked_suites

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/results.md")
PICTURED = "adult"


@holding_many_records()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grids", type=Path, nargs="*", help="Folders that suites were run in.")
    parser.add_argument("--root", type=Path, default=ROOT, help="The checkout to write in.")
    given = parser.parse_args()
    folder = given.root / "published"
    published = every_published()
    archives = renewed(published, sources_in(given.grids)[0], folder)
    for archive in (one for one in archives if one not in published):
        archive.write()
    for path in set(folder.glob(f"*{ARCHIVE_SUFFIX}")) - {one.path for one in archives}:
        path.unlink()
    # Ranked as read back, so that the docs show what users will get.
    cells = [cell for archive in archives for cell in Archive.read(archive.path).held]
    suites = ranked_suites(cells)
    blocks = {
        "headline": tables.headline(suites),
        "agreement": agreement.table(suites),
        "missing": coverage.missing(cells),
    }
    for name, ranked in suites.items():
        by_stream = tables.halves if name == "live" else tables.areas
        blocks |= {f"{name} means": tables.means(ranked), f"{name} areas": by_stream(ranked)}
    for page in PAGES:
        fill(given.root / page, blocks)
    _draw(suites["still"], given.root / "docs")
    size = sum(archive.path.stat().st_size for archive in archives)
    print(f"{sum(len(archive.records) for archive in archives):,} runs in {size / 1e6:.1f} MB.")


def _draw(still: Ranked, folder: Path) -> None:
    pictured = next(board for board in still.boards if board.benchmark == PICTURED)
    pictures = {
        "ranks": score_charts.ties(views(still.tables)[0].overall, Focus()),
        "frontier": frontier_chart.by_strategy(pictured.rows, Focus()),
    }
    for name, figure in pictures.items():
        if figure:
            (folder / f"{name}.png").write_bytes(rendered(figure, "png"))


if __name__ == "__main__":
    main()
