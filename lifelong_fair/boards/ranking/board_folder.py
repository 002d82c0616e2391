"""A leaderboard's folder: its tables' names, what it holds to rank, and merging others into it."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from lifelong_fair.boards.ranking.columns import TABLE_FILES
from lifelong_fair.boards.ranking.goal import Goal, goal_of
from lifelong_fair.boards.ranking.sorting import PartTitles, Track, tracks_of
from lifelong_fair.errors import RecordError, listed, log
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.criteria import criterion_named
from lifelong_fair.metrics.kinds import KINDS
from lifelong_fair.safe_writes import atomic_write, write_texts
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import FAILURE_FILE, Cell, read_cells
from lifelong_fair.store.kept_archives import ARCHIVES, held_cells, keep_archive, kept_archives
from lifelong_fair.store.result import LEDGER_FILE, RESULT_FILE, read_record

PARTS_FILE = "parts.csv"
_OVERALL = "strategy,kind,rank,benchmarks,fair_accuracy,"
FIRST_COLUMNS = {
    TABLE_FILES["table"]: "benchmark,strategy,seeds,kind,rank,status,comparable,",
    TABLE_FILES["overall"]: _OVERALL,
    TABLE_FILES["comparisons"]: "track,benchmark,strategy,other,verdict,",
    TABLE_FILES["frontiers"]: "track,benchmark,strategy,setting,.*,is_corner,deploy",
    PARTS_FILE: f"part,part_benchmarks,{_OVERALL}",
}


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


def read_tracks(
    folder: Path, budget: float | None = None, criterion: str | None = None
) -> list[Track]:
    """By default, for the `goal_of` the folder."""
    cells = held_cells(folder)
    goal = goal_of(folder, cells, {"budget": budget, "criterion": criterion})
    return tracks_in(folder, cells, goal)


def tracks_in(folder: Path, cells: Sequence[Cell], goal: Goal) -> list[Track]:
    if not cells:
        raise no_results(folder)
    if numeric := unrankable(cells):
        log.warning("Not ranked, since the label is numeric: %s.", listed(numeric))
    if not (cells := [cell for cell in cells if KINDS[cell.target].has_classes]):
        raise RecordError(f"{folder} holds no results whose label has classes.")
    return tracks_of(cells, Classes(criterion_named(goal["criterion"]), goal["budget"]))


def sources_in(paths: Iterable[Path]) -> tuple[list[Cell], list[Archive]]:
    """Each archive; and what each folder holds, and the grids inside it."""
    cells: list[Cell] = []
    archives: list[Archive] = []
    for path in (path.expanduser() for path in paths):
        if path.is_file():
            archives.append(Archive.read(path))
            continue
        found = (one for name in ("cells", ARCHIVES) for one in path.rglob(name))
        roots = sorted({one.parent for one in found if one.is_dir()})
        own = [cell for root in roots for cell in read_cells(root)]
        kept = [archive for root in roots for archive in kept_archives(root)]
        if not (own or kept):
            raise no_results(path)
        cells += own
        archives += kept
    return cells, archives


def merge(cells: Iterable[Cell], archives: Iterable[Archive], out: Path) -> list[Cell]:
    """Only records are copied, and none that `out` has is replaced. Gives the cells it saved."""
    copies = [_copied(cell, out) for cell in cells if cell.root.resolve() != out.resolve()]
    keep(copies)
    for archive in archives:
        keep_archive(archive, out)
    return copies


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
