"""The rows that a user names: for a report to pick out, or as the two sides of a comparison."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from lifelong_fair.boards.ranking.sorting import Board, Track, base_title
from lifelong_fair.errors import ConfigError, listed, unknown
from lifelong_fair.registry import is_built_in, registered
from lifelong_fair.store.grid_cells import Cell


@dataclass(frozen=True)
class Focus:
    """The rows that a report picks out, by title.

    Attributes
    ----------
    titles
        The user's own, and those named.
    chosen
        For the paper's table, if any was named: those, and the user's own unless they name one.
    """

    titles: frozenset[str] = frozenset()
    chosen: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tracks: Sequence[Track], named: Collection[str]) -> "Focus":
        """A row is the user's own unless it is a built-in under its own name."""
        built_in = set(filter(is_built_in, registered("strategy")))
        rows = [row for track in tracks for board in track.boards for row in board.rows]
        known = {name for row in rows for name in (row.title, row.cell.strategy)}
        wanted = {title_named(name, known) for name in named}
        shown = frozenset(one.title for one in rows if wanted & {one.title, one.cell.strategy})
        own = frozenset(one.title for one in rows if one.cell.strategy not in built_in)
        return cls(shown | own, shown | own if shown and not shown & own else shown)


def title_named(name: str, titles: Collection[str]) -> str:
    """A row goes by its title, or by the ``file.py:Class`` that it was run as."""
    for title in (name, name.rpartition(":")[2]):
        if title in titles:
            return title
    raise ConfigError(unknown("row", name, sorted(titles)))


def check_named(named: Iterable[str], cells: Iterable[Cell]) -> None:
    """Before any training. Which versions there are is not known until after it."""
    titles = {cell.strategy for cell in cells}
    for name in named:
        title_named(name if name in titles else base_title(name), titles)


@dataclass(frozen=True)
class Side:
    """One row of one track, under the name that it is shown by."""

    name: str
    title: str
    track: Track

    @property
    def boards(self) -> dict[tuple[str, str], Board]:
        """Those on which it has a score, by what makes two tracks' boards the same."""
        return {
            (row.cell.benchmark, board.data_fingerprint): board
            for board in self.track.boards
            for row in board.rows
            if row.title == self.title and row.is_comparable
        }


def sides_named(name: str, tracks: Sequence[Track]) -> list[Side]:
    """Its row on each track. ``NAME@4`` keeps to the tracks that allow four settings."""
    known = {one for track in tracks for one in _names_on(track)}
    limited = None if name in known else re.fullmatch(r"(.+)@(\d+)", name)
    title = shown = title_named(limited[1] if limited else name, known)
    tracks = [track for track in tracks if title in _names_on(track)]
    if limited:
        most, limits = int(limited[2]), sorted({track.protocol["settings"] for track in tracks})
        if most not in limits:
            raise ConfigError(f"{title} was run with --settings {listed(limits)}, and not {most}.")
        tracks = [track for track in tracks if track.protocol["settings"] == most]
        shown = f"{title}@{most}"
    return [_side(shown, title, track) for track in tracks]


def _side(shown: str, title: str, track: Track) -> Side:
    if len(found := _names_on(track)[title]) > 1:
        raise ConfigError(f"{shown} has several versions. Name one: {listed(found)}.")
    return Side(shown.replace(title, found[0], 1), found[0], track)


def _names_on(track: Track) -> dict[str, list[str]]:
    """The titles that each name may mean. A title means itself, and any other name its versions."""
    titles = sorted({row.title for board in track.boards for row in board.rows})
    bases = {base: [t for t in titles if base_title(t) == base] for base in map(base_title, titles)}
    return bases | {title: [title] for title in titles}


def meetings(ones: list[Side], others: list[Side]) -> list[tuple[Side, Side]]:
    """On one track if they can meet there; or else on two that differ only in their settings."""

    def protocol(side: Side) -> dict[str, object]:
        return side.track.protocol | {"settings": None}

    possible = [
        (one, other)
        for one, other in product(ones, others)
        if protocol(one) == protocol(other) and one.boards.keys() & other.boards.keys()
    ]
    together = [(one, other) for one, other in possible if one.track is other.track]
    met = [protocol(one) for one, _ in together]
    apart = [(one, other) for one, other in possible if protocol(one) not in met]
    return [(one, other) for one, other in together if one.title != other.title] + apart


def why_apart(ones: list[Side], others: list[Side]) -> str:
    if ones[0].title == others[0].title:
        name = ones[0].title
        return f"Both rows are {name}. For two numbers of settings, give {name}@1 and {name}@4."

    def places(sides: list[Side]) -> str:
        found = [
            f"{listed((board.benchmark for board in side.boards.values()), 4)} ({side.track.title})"
            for side in sides
            if side.boards
        ]
        return f"{sides[0].name} has " + (f"a score on {listed(found, 3)}" if found else "no score")

    return f"They share no data under one protocol: {places(ones)}, and {places(others)}."
