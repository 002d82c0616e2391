"""``lifelong-fair pack``: a strategy's records and source, in one file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lifelong_fair.boards.entries.file import PackedEntry
from lifelong_fair.boards.entries.record_checks import Demands, case_of
from lifelong_fair.boards.entries.source import has_other_source, source_of
from lifelong_fair.boards.grid.plan import StrategySearch, search_of
from lifelong_fair.boards.grid.suite import HEADLINE_SUITE, from_json
from lifelong_fair.boards.ranking.board_folder import no_results
from lifelong_fair.errors import ConfigError, unknown
from lifelong_fair.options import as_json, import_path
from lifelong_fair.registry import is_built_in, registered
from lifelong_fair.safe_writes import remove_leftovers, require_ours
from lifelong_fair.store.archive import ARCHIVE_SUFFIX, Archive
from lifelong_fair.store.grid_cells import Cell
from lifelong_fair.store.kept_archives import held_cells


def pack(
    folder: str | Path,
    strategy: str | Mapping[str, Any],
    out: str | Path,
    *,
    suite: str | Path = HEADLINE_SUITE,
    part: str | None = None,
) -> PackedEntry:
    """Write an entry: the records of one strategy on a suite, with its source.

    It refuses runs that `verify` would fail without re-running them.

    Parameters
    ----------
    folder
        A leaderboard's or a grid's folder.
    strategy
        As it was given to ``strategies``: a name, ``file.py:Class`` or ``module:Class``, or a
        mapping with that as its ``name``.
    out
        The file to write, which ends in ``.json.xz``.
    suite, part
        What it was run on. Its runs of anything else are left out.
    """
    folder, out = Path(folder).expanduser(), Path(out).expanduser()
    if not out.name.endswith(ARCHIVE_SUFFIX):
        raise ConfigError(f"An entry's name must end in {ARCHIVE_SUFFIX}, unlike {out}.")
    require_ours({out: lambda path: bool(PackedEntry.read(path))})
    if not (cells := held_cells(folder)):
        raise no_results(folder)
    demands = Demands.of(suite, part, folder)
    search = search_of(strategy, demands.config.suite.settings)
    source, given = source_of(search), _from_its_source(strategy, search)
    archive = Archive.of(_cells_of(search, cells, demands), out)
    if has_other_source(archive, search):
        raise ConfigError(
            f"The code of {search.title} has changed since its runs, and its version has not. "
            "Restore the code, or raise the version and run it again."
        )
    entry = PackedEntry(archive, given, source, Path(suite).name, part)
    for outcome in (outcome for outcome in demands.outcomes(entry) if outcome.failed):
        raise ConfigError(
            f"{search.title} does not meet {outcome.check}. {outcome.detail.splitlines()[0]} "
            "Run the whole suite, or name the one that you ran with --suite and --part."
        )
    remove_leftovers([out])
    entry.write()
    return entry


def _from_its_source(strategy: object, search: StrategySearch) -> dict[str, Any]:
    """With no path of this machine's, and no name that only an installed package gives."""
    given = from_json(strategy)
    options = dict(given) if isinstance(given, Mapping) else {"name": given}
    if not isinstance(name := options["name"], str):
        raise ConfigError("Name the strategy by its file or module, as in my_method.py:MyMethod.")
    if ".py:" in str([value for key, value in options.items() if key != "name"]):
        raise ConfigError("In an entry's options, name code as module:Class and not by its file.")
    if ".py:" in name:
        name = Path(name).name
    elif name in registered("strategy") and not is_built_in(name):
        name = import_path(type(search.strategy))
    return dict(as_json(options | {"name": name, "title": search.title}))


def _cells_of(search: StrategySearch, cells: list[Cell], demands: Demands) -> list[Cell]:
    if not (titled := [cell for cell in cells if cell.strategy == search.title]):
        raise ConfigError(unknown("row", search.title, sorted({cell.strategy for cell in cells})))
    if not (present := [cell for cell in titled if search.is_that_of(cell)]):
        raise ConfigError(
            f"The code, options or settings of {search.title} have changed since its runs. "
            "Run it again, or restore them."
        )
    wanted = [cell for cell in present if case_of(cell) in demands.cells]
    # A folder may also hold runs under other protocols. If that is all, the checks say how.
    goals = None, demands.config.suite.goal
    exact = [
        cell
        for cell in wanted
        if cell.protocol == demands.cells[case_of(cell)].protocol and cell.goal in goals
    ]
    return exact or wanted
