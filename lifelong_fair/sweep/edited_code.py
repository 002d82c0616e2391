"""Keeps the runs of two sources from meeting under one declared version."""

from collections import defaultdict
from collections.abc import Sequence

from lifelong_fair.registry import is_built_in
from lifelong_fair.store.grid_cells import Cell
from lifelong_fair.store.identity import edited_error
from lifelong_fair.store.result import RESULT_FILE, read_record


def require_one_source(coming: Sequence[Cell], stored: Sequence[Cell]) -> None:
    """A `stored` cell counts by its finished runs alone, so code that only failed may be mended."""
    sources: dict[str, set[str]] = defaultdict(set)
    for cell in coming:
        sources[cell.strategy_id].add(cell.source_fingerprint)
    for cell in (*coming, *stored):
        if cell.strategy_version is not None and not is_built_in(cell.registered_name):
            finished = (folder for folder in cell.folders if (folder / RESULT_FILE).exists())
            sources[cell.strategy_id] |= {read_record(f)["source_fingerprint"] for f in finished}
            if len(sources[cell.strategy_id]) > 1:
                raise edited_error(cell.strategy)
