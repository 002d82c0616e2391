"""A leaderboard's folder: its tables' names, what it holds to rank, and merging others into it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from lifelong_fair.boards.ranking.sorting import PartTitles, Track, tracks_of
from lifelong_fair.errors import RecordError, listed, log
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.criteria import PARITY, criterion_named
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.safe_writes import atomic_write, write_texts
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import FAILURE_FILE, Cell, read_cells
from lifelong_fair.store.migrations.records import migrated_board_row
from lifelong_fair.store.result import LEDGER_FILE, RESULT_FILE, read_record

TABLE_FILES = {
    "table": "leaderboard.csv",
    "overall": "overall.csv",
    "comparisons": "comparisons.csv",
    "frontiers": "frontiers.csv",
}
PARTS_FILE = "parts.csv"
_OVERALL = "strategy,kind,rank,benchmarks,fair_accuracy,"
FIRST_COLUMNS = {
    TABLE_FILES["table"]: "benchmark,strategy,seeds,kind,rank,status,comparable,",
    TABLE_FILES["overall"]: _OVERALL,
    TABLE_FILES["comparisons"]: "track,benchmark,strategy,other,verdict,",
    TABLE_FILES["frontiers"]: "track,benchmark,strategy,setting,.*,is_corner,deploy",
    PARTS_FILE: f"part,part_benchmarks,{_OVERALL}",
}


def earlier_goal(folder: Path) -> dict[str, Any]:
    """As options, if it has been ranked. Ranking again must not change the figures unasked."""
    try:
        first = migrated_board_row(dict(pd.read_csv(folder / TABLE_FILES["table"]).iloc[0]))
        return {"budget": float(first["budget"]), "criterion": first["criterion"]}
    except (OSError, LookupError, ValueError):
        return {}


def earlier_parts(folder: Path) -> PartTitles:
    """Those that its last ranking showed."""
    parts: dict[str, list[str]] = {}
    with suppress(OSError, LookupError, ValueError):
        table = pd.read_csv(folder / PARTS_FILE, dtype=str, keep_default_na=False)
        for name, titles in table[["part", "part_benchmarks"]].drop_duplicates().to_numpy():
            parts[name] = [*parts.get(name, ()), *json.loads(titles)]
    return parts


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
        raise RecordError(f"{folder} holds no results whose label has classes.")
    return tracks_of(cells, Classes(criterion_named(criterion), budget))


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
    """Only records are copied, and none that `out` has is replaced. Gives the cells it added."""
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
    pairs = zip(cell.folders, copy.folders, strict=True)
    new = {source: target for source, target in pairs if not (target / RESULT_FILE).exists()}
    # Before the copy, or a false record would stop every later ranking of `out`.
    cell.require_own([read_record(source) for source in new if (source / RESULT_FILE).exists()])
    for source, target in new.items():
        for name in (LEDGER_FILE, FAILURE_FILE, RESULT_FILE):
            if (source / name).exists() and not (target / name).exists():
                with atomic_write(target / name) as file:
                    file.write((source / name).read_bytes())
    return copy
