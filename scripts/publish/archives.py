"""The published archives, with new runs put in and older versions' runs taken out."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lifelong_fair.boards.ranking.published import archive_name, track_name
from lifelong_fair.registry import built_in_version
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import INAPPLICABLE, Cell
from lifelong_fair.store.result import PROTOCOL_VERSION


def renewed(published: Iterable[Archive], new: Iterable[Cell], folder: Path) -> list[Archive]:
    """One for each benchmark and track. A new cell takes the place of a published one."""
    fresh: dict[str, list[Cell]] = defaultdict(list)
    for cell in filter(is_current, new):
        if any(status != INAPPLICABLE for status, _ in cell.statuses()):
            fresh[archive_name(cell.benchmark, track_name(cell.protocol))].append(cell)
    sources = defaultdict(list, {one.path.name: [one] for one in published})
    for name, cells in fresh.items():
        sources[name].append(Archive.of(cells, folder / name))
    joined = (_joined(own, folder / name) for name, own in sorted(sources.items()))
    return [archive for archive in joined if archive.cells]


def is_current(cell: Cell) -> bool:
    version = built_in_version(cell.registered_name)
    return (cell.strategy_version, cell.protocol["version"]) == (version, PROTOCOL_VERSION)


def _joined(archives: Sequence[Archive], path: Path) -> Archive:
    current = (cell for archive in archives for cell in archive.cells if is_current(cell))
    latest = {(*_row_of(cell), cell.seed): cell for cell in current}
    cells = [latest[key] for key in sorted(latest)]
    setups = {(cell.data_fingerprint, repr(sorted(cell.protocol.items()))) for cell in cells}
    versions = {_row_of(cell): cell.version for cell in cells}
    if len(setups) > 1 or any(cell.version != versions[_row_of(cell)] for cell in cells):
        sys.exit(f"{path.name} would mix versions of the data, the protocol or a strategy.")
    runs = [run for cell in cells for run in cell.runs]
    records = {run: record for one in archives for run, record in one.records.items()}
    failures = {run: failure for one in archives for run, failure in one.failures.items()}
    return Archive(
        path,
        cells,
        {run: records[run] for run in runs if run in records},
        {run: failures[run] for run in runs if run not in records},
    )


def _row_of(cell: Cell) -> tuple[str, str]:
    """Runs for another criterion or budget stand beside each other."""
    return cell.strategy, repr(sorted((cell.goal or {}).items()))
