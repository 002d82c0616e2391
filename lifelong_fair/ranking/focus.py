"""Which rows a report picks out, and how a user names a row."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from lifelong_fair.errors import ConfigError, unknown
from lifelong_fair.ranking.boards import Track, base_title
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
        entries = [entry for track in tracks for board in track.boards for entry in board.entries]
        known = {name for entry in entries for name in (entry.title, entry.cell.strategy)}
        wanted = {title_named(name, known) for name in named}
        shown = frozenset(e.title for e in entries if wanted & {e.title, e.cell.strategy})
        own = frozenset(e.title for e in entries if e.cell.strategy not in built_in)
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
