"""A leaderboard's folder: the names of its tables, and what it holds to rank."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from lifelong_fair.errors import RecordError, listed
from lifelong_fair.ranking.boards import Track, tracks_of
from lifelong_fair.store.grid_cells import read_cells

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


def earlier_budget(folder: Path) -> dict[str, float]:
    """As an option, if it has been ranked. Ranking again must not change the figures unasked."""
    try:
        return {"budget": float(pd.read_csv(folder / TABLE_FILES["table"])["budget"].iloc[0])}
    except (OSError, LookupError, ValueError):
        return {}


def no_results(folder: Path) -> RecordError:
    return RecordError(f"{folder} holds no results of a grid or a leaderboard.")


def read_tracks(folder: Path, budget: float) -> list[Track]:
    if not (cells := read_cells(folder)):
        raise no_results(folder)
    if numeric := {cell.benchmark for cell in cells if cell.target != "binary"}:
        log.warning("Not ranked, since the label is numeric: %s.", listed(sorted(numeric)))
    if not (cells := [cell for cell in cells if cell.target == "binary"]):
        raise RecordError(f"{folder} holds no results with a binary label.")
    return tracks_of(cells, budget)
