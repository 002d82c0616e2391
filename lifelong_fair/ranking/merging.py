"""Takes other grids' records into a folder, so that it ranks them and does not repeat them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lifelong_fair.ranking.board_folder import no_results
from lifelong_fair.safe_writes import atomic_write, write_texts
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import FAILURE_FILE, Cell, read_cells
from lifelong_fair.store.result import LEDGER_FILE, RESULT_FILE, read_record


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
