"""Takes other grids' records into a folder, so that it ranks them and does not repeat them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lifelong_fair.errors import RecordError
from lifelong_fair.grid.cells import FAILURE_FILE, Cell, read_cells
from lifelong_fair.record.result import LEDGER_FILE, RESULT_FILE, read_record
from lifelong_fair.storage import atomic_write


def cells_in(folders: Iterable[Path]) -> list[Cell]:
    """Those of each folder, and of the grids inside it."""
    cells = []
    for folder in folders:
        roots = sorted(path.parent for path in folder.expanduser().rglob("cells") if path.is_dir())
        if not (found := [cell for root in roots for cell in read_cells(root)]):
            raise RecordError(f"{folder} holds no results of a grid or a leaderboard.")
        cells += found
    return cells


def merge(cells: Iterable[Cell], out: Path) -> None:
    """Only records are copied, and none that `out` has is replaced."""
    for cell in cells:
        if cell.root.resolve() == out.resolve():
            continue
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
        copy.save(beside_others=True)
