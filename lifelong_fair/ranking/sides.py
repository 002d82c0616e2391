"""Finds the two rows that a user names, and the tracks on which they can be compared."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from lifelong_fair.errors import ConfigError, listed
from lifelong_fair.ranking.boards import Board, Track, base_title
from lifelong_fair.ranking.focus import title_named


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
            (entry.cell.benchmark, board.data_fingerprint): board
            for board in self.track.boards
            for entry in board.entries
            if entry.title == self.title and entry.is_comparable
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
    """A plain title stands for the current version, or else for the only one."""
    titles = {entry.title for board in track.boards for entry in board.entries}
    found = [title] if title in titles else sorted(t for t in titles if base_title(t) == title)
    if len(found) > 1:
        raise ConfigError(f"{shown} has several versions. Name one: {listed(found)}.")
    return Side(shown.replace(title, found[0], 1), found[0], track)


def _names_on(track: Track) -> set[str]:
    """Its rows' titles, with and without the mark of a version."""
    titles = {entry.title for board in track.boards for entry in board.entries}
    return titles | set(map(base_title, titles))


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
