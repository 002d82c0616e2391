"""Sorts cells into tracks and boards, so that only runs with one protocol and data meet."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lifelong_fair.boards.ranking.row import KINDS, BoardRow
from lifelong_fair.config import SCENARIO
from lifelong_fair.errors import concerning
from lifelong_fair.json_values import digest
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.metrics.criteria import CRITERIA
from lifelong_fair.readers.doubts import merged
from lifelong_fair.registry import built_in_version
from lifelong_fair.store.grid_cells import FINISHED, MISSING, SMALL_DATA, Cell
from lifelong_fair.store.identity import REVISIONS
from lifelong_fair.store.result import PROTOCOL_VERSION

Goal = Mapping[str, Any]
Titled = tuple[str, list[Cell]]
PartTitles = Mapping[str, Sequence[str]]
"""The benchmarks of each part of a suite."""


@dataclass(frozen=True)
class Board:
    """One benchmark under one protocol. Its rows are sorted by kind, then best first."""

    benchmark: str
    data_fingerprint: str
    rows: list[BoardRow]


@dataclass(frozen=True)
class Track:
    """The boards of one protocol."""

    protocol: dict[str, Any]
    boards: list[Board]

    @property
    def title(self) -> str:
        protocol = SCENARIO | self.protocol
        delay, labels_of, memory = (protocol[key] for key in ("label_delay", "labels_of", "memory"))
        facts = {
            "scored live": protocol["scored"] == "live",
            "scored on the tasks so far": protocol["scored"] == "seen",
            "all tasks labelled": protocol["labelled"] == "all",
            "one labelled task": protocol["labelled"] != "all" and not delay,
            f"labels {delay} {'step' if delay == 1 else 'steps'} late": delay,
            "of approved rows only": labels_of == "approved",
            f"of {labels_of} of the rows": isinstance(labels_of, float),
            f"memory of {memory or 0:,} bytes": memory,
            "one setting each": protocol["settings"] == 1,
            f"best of {protocol['settings']} settings": protocol["settings"] > 1,
            f"look-ahead {protocol['lookahead']}": protocol["lookahead"] is not None,
            "shuffled order": protocol["order"] == "shuffled",
            "group as an input": protocol["sensitive_input"],
            f"protocol version {protocol['version']}": protocol["version"] != PROTOCOL_VERSION,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds)

    def parts(self, titles: PartTitles) -> dict[str, list[Board]]:
        """Those whose mean would repeat neither one board nor the whole track."""
        found = {
            name: [board for board in self.boards if board.rows[0].cell.benchmark in own]
            for name, own in titles.items()
        }
        return {name: own for name, own in found.items() if 1 < len(own) < len(self.boards)}


def tracks_of(cells: Sequence[Cell], objective: Classes) -> list[Track]:
    tracks, by_age = [], sorted(cells, key=lambda cell: cell.strategy_version or 0)
    newest = {cell.strategy: cell.strategy_version or 0 for cell in by_age}
    for same_protocol in _grouped(cells, lambda cell: cell.protocol).values():
        # Over the whole track, so that a title means one strategy on all its boards.
        versions = list(_by_version(same_protocol, objective.goal, newest))
        data = _by_data(same_protocol)
        boards = [_board(title, part, versions, objective) for title, part in data]
        tracks.append(Track(same_protocol[0].protocol, boards))
    return sorted(tracks, key=lambda track: (track.protocol["labelled"] == "all", track.title))


def _board(title: str, cells: list[Cell], versions: list[Titled], objective: Classes) -> Board:
    own = {id(cell) for cell in cells}
    parts = ((name, [cell for cell in part if id(cell) in own]) for name, part in versions)
    with concerning(title):
        rows = [BoardRow(name, _one_per_seed(part), objective) for name, part in parts if part]
    # They are about the data, so they hold for a row whose own records lack them.
    records = (record for row in rows for record in row.records.values())
    doubts = list(merged(doubt for record in records for doubt in record.get("doubts", ())))
    for row in rows:
        row.doubts = doubts
    rows.sort(key=lambda r: (KINDS.index(r.kind), not r.is_comparable, -(r.score.value or 0)))
    return Board(title, cells[0].data_fingerprint, rows)


def _one_per_seed(cells: Sequence[Cell]) -> list[Cell]:
    """Where two machines ran one seed, the more complete cell; never the better one."""

    def finished(cell: Cell) -> tuple[int, int]:
        statuses = [status for status, _ in cell.statuses()]
        return statuses.count(FINISHED), -statuses.count(MISSING)

    # Runs from before a change in how such data is trained on are not pooled with those since.
    for change in (SMALL_DATA, REVISIONS):
        cells = [cell for cell in cells if change in cell.candidates[0]] or cells
    by_seed = _grouped(cells, lambda cell: cell.seed).values()
    return [max(same, key=finished) if same[1:] else same[0] for same in by_seed]


def _by_data(cells: Sequence[Cell]) -> Iterator[Titled]:
    """By benchmark. Those that share a name and not their data get a title each."""
    for _, named in sorted(_grouped(cells, lambda cell: cell.benchmark).items()):
        kinds = _grouped(named, lambda cell: cell.data_fingerprint)
        for _, same in sorted(kinds.items()):
            mark = f" (data {digest(same[0].data_fingerprint)[:6]})"
            yield same[0].benchmark + mark * (len(kinds) > 1), same


def _by_version(cells: Sequence[Cell], goal: Goal, newest: dict[str, int]) -> Iterator[Titled]:
    """By strategy. A title tells an older version, another criterion, or else a mark of its own."""
    for _, named in sorted(_grouped(cells, lambda cell: cell.strategy).items()):
        versions = _grouped(_nearest(named, goal), lambda cell: cell.version)
        kinds = [same for _, same in sorted(versions.items())]
        latest = max(built_in_version(named[0].registered_name), newest[named[0].strategy])
        declared = [max(cell.strategy_version or 0 for cell in same) for same in kinds]
        criteria = [same[0].goal["criterion"] if same[0].goal else "" for same in kinds]
        is_mixed = len(set(criteria) - {""}) > 1
        tags = [
            (str(n) * (0 < n < latest), criterion * (is_mixed and criterion != goal["criterion"]))
            for n, criterion in zip(declared, criteria, strict=True)
        ]
        for same, (number, criterion) in zip(kinds, tags, strict=True):
            is_shared = tags.count((number, criterion)) > 1
            version = f"{number}.{digest(same[0].version)[:6] * is_shared}".strip(".")
            title = same[0].strategy + f" (version {version})" * bool(version)
            yield title + f" (for {criterion})" * bool(criterion), same


def _nearest(cells: Sequence[Cell], goal: Goal) -> list[Cell]:
    """Beside runs for this goal, or else for its criterion, others would only crowd a board."""

    def nearness(cell: Cell) -> int:
        is_of_criterion: bool = (cell.goal or {}).get("criterion") == goal["criterion"]
        return is_of_criterion + (cell.goal == goal)

    best = {(c.benchmark, c.strategy_id): nearness(c) for c in sorted(cells, key=nearness)}
    return [cell for cell in cells if nearness(cell) == best[cell.benchmark, cell.strategy_id]]


def base_title(title: str) -> str:
    """Without the marks that tell rows of one strategy apart."""
    return re.sub(rf"( \(version [\w.]+\))?( \(for ({'|'.join(CRITERIA)})\))?$", "", title)


def _grouped(cells: Iterable[Cell], key: Callable[[Cell], object]) -> dict[str, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[json.dumps(key(cell), sort_keys=True)].append(cell)
    return groups
