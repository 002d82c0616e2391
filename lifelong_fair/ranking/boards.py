"""Sorts cells into tracks and boards, so that only runs with one protocol and data meet."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lifelong_fair.ranking.entry import KINDS, Entry
from lifelong_fair.store.grid_cells import FINISHED, Cell, status_of
from lifelong_fair.store.result import PROTOCOL_VERSION


@dataclass(frozen=True)
class Board:
    """One benchmark under one protocol. Its entries are sorted by kind, then best first."""

    benchmark: str
    data_fingerprint: str
    entries: list[Entry]


@dataclass(frozen=True)
class Track:
    """The boards of one protocol."""

    protocol: dict[str, Any]
    boards: list[Board]

    @property
    def title(self) -> str:
        protocol = self.protocol
        facts = {
            "all tasks labelled" if protocol["labelled"] == "all" else "one labelled task": True,
            "default settings": protocol["settings"] == 1,
            f"best of {protocol['settings']} settings": protocol["settings"] > 1,
            f"look-ahead {protocol['lookahead']}": protocol["lookahead"] is not None,
            "shuffled order": protocol["order"] == "shuffled",
            "group as an input": protocol["sensitive_input"],
            f"protocol version {protocol['version']}": protocol["version"] != PROTOCOL_VERSION,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds)


def tracks_of(cells: Iterable[Cell], budget: float) -> list[Track]:
    tracks = []
    for same_protocol in _grouped(cells, lambda cell: cell.protocol).values():
        data = _titled(same_protocol, lambda c: c.benchmark, lambda c: c.data_fingerprint, "data")
        # Over the whole track, so that a title means one strategy on all its boards.
        versions = list(
            _titled(same_protocol, lambda c: c.strategy, lambda c: c.version, "version")
        )
        boards = [_board(title, part, versions, budget) for title, part in data]
        tracks.append(Track(same_protocol[0].protocol, boards))
    return sorted(tracks, key=lambda track: (track.protocol["labelled"] == "all", track.title))


def _board(
    title: str, cells: list[Cell], versions: list[tuple[str, list[Cell]]], budget: float
) -> Board:
    own = {id(cell) for cell in cells}
    parts = ((name, [cell for cell in part if id(cell) in own]) for name, part in versions)
    entries = [Entry(name, _one_per_seed(part), budget) for name, part in parts if part]
    entries.sort(key=lambda e: (KINDS.index(e.kind), not e.is_comparable, -(e.score.value or 0)))
    return Board(title, cells[0].data_fingerprint, entries)


def _one_per_seed(cells: Sequence[Cell]) -> list[Cell]:
    """Where two machines ran one seed, the more complete cell; never the better one."""

    def finished(cell: Cell) -> int:
        return sum(status_of(folder)[0] == FINISHED for folder in cell.folders)

    return [max(same, key=finished) for same in _grouped(cells, lambda cell: cell.seed).values()]


def _titled(
    cells: Sequence[Cell],
    name: Callable[[Cell], str],
    identity: Callable[[Cell], object],
    word: str,
) -> Iterator[tuple[str, list[Cell]]]:
    """By name. Cells that share one and are not the same thing get a title each."""
    for _, named in sorted(_grouped(cells, name).items()):
        kinds = _grouped(named, identity)
        for key, same in sorted(kinds.items()):
            mark = f" ({word} {hashlib.sha256(key.encode()).hexdigest()[:6]})"
            yield name(same[0]) + (mark if len(kinds) > 1 else ""), same


def base_title(title: str) -> str:
    """Without the mark that tells versions of one strategy apart."""
    return re.sub(r" \(version \w{6}\)$", "", title)


def _grouped(cells: Iterable[Cell], key: Callable[[Cell], object]) -> dict[str, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[json.dumps(key(cell), sort_keys=True)].append(cell)
    return groups
