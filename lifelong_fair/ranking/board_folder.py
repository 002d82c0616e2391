"""A leaderboard's folder: its tables' names, what it holds to rank, and records merged into it."""

import gc
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from lifelong_fair.errors import RecordError, listed
from lifelong_fair.objectives.binary import Binary
from lifelong_fair.objectives.criteria import PARITY, criterion_named
from lifelong_fair.objectives.kinds import KINDS
from lifelong_fair.ranking.boards import Track, tracks_of
from lifelong_fair.safe_writes import atomic_write, write_texts
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import FAILURE_FILE, Cell, read_cells
from lifelong_fair.store.result import LEDGER_FILE, RESULT_FILE, read_record

log = logging.getLogger("lifelong_fair")
TABLE_FILES = {
    "table": "leaderboard.csv",
    "overall": "overall.csv",
    "comparisons": "comparisons.csv",
    "frontiers": "frontiers.csv",
}


@contextmanager
def holding_many_records() -> Iterator[None]:
    """Collect garbage less often: each pass walks every record, and frees none of them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def earlier_goal(folder: Path) -> dict[str, Any]:
    """As options, if it has been ranked. Ranking again must not change the figures unasked."""
    try:
        first = pd.read_csv(folder / TABLE_FILES["table"]).iloc[0]
        return {"budget": float(first["budget"]), "criterion": first.get("criterion", PARITY.name)}
    except (OSError, LookupError, ValueError):
        return {}


def no_results(folder: Path) -> RecordError:
    return RecordError(f"{folder} holds no results of a grid or a leaderboard.")


def unrankable(cells: Iterable[Cell]) -> list[str]:
    """The benchmarks whose label has no classes, and so no balanced accuracy."""
    return sorted({cell.benchmark for cell in cells if not KINDS[cell.target].has_classes})


def read_tracks(folder: Path, budget: float, criterion: str = PARITY.name) -> list[Track]:
    if not (cells := read_cells(folder)):
        raise no_results(folder)
    if numeric := unrankable(cells):
        log.warning("Not ranked, since the label is numeric: %s.", listed(numeric))
    if not (cells := [cell for cell in cells if KINDS[cell.target].has_classes]):
        raise RecordError(f"{folder} holds no results with a binary label.")
    return tracks_of(cells, Binary(criterion_named(criterion), budget))


def sources_in(paths: Iterable[Path]) -> list[Cell | Archive]:
    """Each archive; and the cells of each folder, and of the grids inside it."""
    sources: list[Cell | Archive] = []
    for path in (path.expanduser() for path in paths):
        if path.is_file():
            sources.append(Archive.read(path))
            continue
        roots = sorted(found.parent for found in path.rglob("cells") if found.is_dir())
        if not (cells := [cell for root in roots for cell in read_cells(root)]):
            raise no_results(path)
        sources += cells
    return sources


def cells_of(sources: Iterable[Cell | Archive]) -> list[Cell]:
    return [c for one in sources for c in (one.cells if isinstance(one, Archive) else [one])]


def merge(sources: Iterable[Cell | Archive], out: Path) -> list[Cell]:
    """Take other grids' records into `out`, so that it ranks them and does not repeat them.

    Only records are copied, and none that `out` has is replaced. Gives the cells it added.
    """
    cells = []
    for source in sources:
        if isinstance(source, Archive):
            cells += source.unpack(out)
        elif source.root.resolve() != out.resolve():
            cells.append(_copied(source, out))
    keep(cells)
    return cells


def keep(cells: Iterable[Cell]) -> None:
    """Save them beside any other versions."""
    write_texts((cell.path, cell.text) for cell in cells if not cell.path.exists())


def _copied(cell: Cell, out: Path) -> Cell:
    copy = replace(cell, root=out)
    for source, target in zip(cell.folders, copy.folders, strict=True):
        if (target / RESULT_FILE).exists():
            continue
        if (source / RESULT_FILE).exists():
            read_record(source)  # Refuses one that was cut short in transit.
        for name in (LEDGER_FILE, FAILURE_FILE, RESULT_FILE):
            if (source / name).exists() and not (target / name).exists():
                with atomic_write(target / name) as file:
                    file.write((source / name).read_bytes())
    return copy
