"""A leaderboard's folder: the names of its tables, and what it holds to rank."""

import gc
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from lifelong_fair.errors import RecordError, listed, log
from lifelong_fair.objectives.classes import Classes
from lifelong_fair.objectives.criteria import PARITY, criterion_named
from lifelong_fair.objectives.kinds import KINDS
from lifelong_fair.ranking.boards import PartTitles, Track, tracks_of
from lifelong_fair.store.grid_cells import Cell, read_cells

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
