"""The archives in a grid's folder. They are ranked as they are, since unpacking takes far longer.

``archives/`` holds a copy of each, and beside it lists of the runs that count. All are named after
their content, so that two folders merge by plain copying.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lifelong_fair.errors import RecordError
from lifelong_fair.json_values import digest, read_stored, write_stored
from lifelong_fair.safe_writes import atomic_write
from lifelong_fair.store.archive import ARCHIVE_SUFFIX, Archive
from lifelong_fair.store.grid_cells import Cell, read_cells

ARCHIVES = "archives"
LIST_FORMAT = 1
_DIGITS = 16
_LISTINGS = f"{'[0-9a-f]' * _DIGITS}-{'[0-9a-f]' * _DIGITS}.json"


def keep_archive(archive: Archive, root: Path) -> None:
    """Only its `cells` will count, which may be fewer than its file holds."""
    listing = _listing(archive, root)
    if not (copy := _listed_in(listing)).exists():
        with atomic_write(copy) as file:
            file.write(archive.path.read_bytes())
    if not listing.exists():
        write_stored(listing, LIST_FORMAT, {"runs": _runs_of(archive.cells)})


def kept_archives(root: Path, besides: Iterable[Archive] = ()) -> list[Archive]:
    """Those of `besides` are at hand, and are not read again."""
    listings = set((root / ARCHIVES).glob(_LISTINGS))
    return list(map(_read, sorted(listings - {_listing(one, root) for one in besides})))


def held_cells(root: Path, archives: Sequence[Archive] | None = None) -> list[Cell]:
    """Its own, and then its archives', with a stranger's entry last."""
    archives = kept_archives(root) if archives is None else archives
    # Of two cells of one seed the first is ranked, so every command must have the same order.
    ordered = sorted(archives, key=lambda one: (one.entry is not None, _listing(one, root)))
    return [*read_cells(root), *(cell for archive in ordered for cell in archive.held)]


def _runs_of(cells: Iterable[Cell]) -> list[str]:
    return sorted({run for cell in cells for run in cell.runs})


def _listing(archive: Archive, root: Path) -> Path:
    whole, runs = archive.file_digest, digest(_runs_of(archive.cells))
    return root / ARCHIVES / f"{whole[:_DIGITS]}-{runs[:_DIGITS]}.json"


def _listed_in(listing: Path) -> Path:
    return listing.with_name(listing.name.partition("-")[0] + ARCHIVE_SUFFIX)


def _read(listing: Path) -> Archive:
    if not isinstance(runs := read_stored(listing, LIST_FORMAT).get("runs"), list):
        raise RecordError(f"{listing} is damaged: it lists no runs.")
    archive, counted = Archive.read(_listed_in(listing)), set(map(str, runs))
    return replace(archive, cells=[cell for cell in archive.cells if counted.issuperset(cell.runs)])
