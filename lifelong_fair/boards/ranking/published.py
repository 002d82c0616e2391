"""Finds the published records that a ranking can use."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from lifelong_fair.boards.grid.suite import GridConfig, Suite, from_json, title_with
from lifelong_fair.config import SCENARIO, as_flags
from lifelong_fair.errors import ConfigError, listed, log
from lifelong_fair.store.archive import ARCHIVE_SUFFIX, Archive
from lifelong_fair.store.grid_cells import Cell


def track_name(protocol: Mapping[str, object]) -> str:
    """Such as ``all``, or ``1-label_delay-3-scored-live``. A benchmark may be in many scenarios."""
    scenario = (f"{name}-{protocol[name]}" for name in SCENARIO if name in protocol)
    return "-".join([str(protocol["labelled"]), *scenario])


def archive_name(benchmark: str, track: object) -> str:
    return f"{benchmark}-labelled-{track}{ARCHIVE_SUFFIX}"


def _folder() -> Path:
    return Path(str(files("lifelong_fair.published")))


def _paths() -> dict[tuple[str, str], Path]:
    """By benchmark and track."""
    found = {}
    for path in sorted(_folder().glob(f"*{ARCHIVE_SUFFIX}")):
        benchmark, _, track = path.name.removesuffix(ARCHIVE_SUFFIX).partition("-labelled-")
        found[benchmark, track] = path
    return found


def published_titles() -> set[str]:
    return {benchmark for benchmark, _ in _paths()}


def every_published() -> list[Archive]:
    return list(map(Archive.read, _paths().values()))


def published_of(benchmarks: Collection[str], tracks: Iterable[object]) -> list[Archive]:
    """Whole archives. With no `benchmarks`, those of every one."""
    paths, wanted = _paths(), {str(track) for track in tracks}
    if absent := set(benchmarks) - {name for name, track in paths if track in wanted}:
        raise ConfigError(
            f"There are no published records of {listed(sorted(absent))} in this scenario. "
            + _held(absent)
        )
    return [
        Archive.read(path)
        for (benchmark, track), path in paths.items()
        if track in wanted and (benchmark in benchmarks or not benchmarks)
    ]


def published_for(config: GridConfig, has_seeds: bool) -> list[Archive]:
    """By name alone, since nothing is loaded. Unless seeds were asked for, on all there are."""
    suite, scenario = config.suite, config.shared.scenario
    tracks = [track_name({"labelled": labelled, **scenario}) for labelled in suite.labelled]
    names = [one.get("name") if isinstance(one, Mapping) else one for one in suite.benchmarks]
    archives = published_of([str(name) for name in names], tracks)
    if not has_seeds:
        return archives
    return _kept_to(archives, lambda cell: cell.seed in suite.seeds_of(cell.benchmark))


def of_suite(archives: Iterable[Archive], own: Suite, asked: Suite) -> list[Archive]:
    """The rows of a packaged suite, as it is and as flags changed it. Suites share archives."""
    titles = set(map(_title_of, (*own.strategies, *asked.strategies)))
    criteria = own.criterion, asked.criterion

    def belongs(cell: Cell) -> bool:
        return cell.strategy in titles and (not cell.goal or cell.goal["criterion"] in criteria)

    return _kept_to(archives, belongs)


def _title_of(strategy: object) -> str:
    """As a built-in would get it."""
    given = from_json(strategy)
    options = dict(given) if isinstance(given, Mapping) else {"name": given}
    name, title, _ = (options.pop(key, None) for key in ("name", "title", "search"))
    return str(title or (title_with(name, options) if isinstance(name, str) else ""))


def _kept_to(archives: Iterable[Archive], is_wanted: Callable[[Cell], bool]) -> list[Archive]:
    kept = (replace(one, cells=list(filter(is_wanted, one.cells))) for one in archives)
    if not (archives := [one for one in kept if one.cells]):
        raise ConfigError("No published record is of these seeds and strategies.")
    return archives


def published_beside(planned: Sequence[Cell]) -> list[Archive]:
    """What shares a benchmark, a protocol and a seed with `planned`, and so meets it on a board."""
    paths, archives, unmatched = _paths(), [], {}
    boards = {(cell.benchmark, track_name(cell.protocol)): cell for cell in planned}
    for board, ours in boards.items():
        seeds = {cell.seed for cell in planned if cell.benchmark == ours.benchmark}
        if board not in paths:
            given = (name for name in ("labelled", *SCENARIO) if name in ours.protocol)
            flags = as_flags({name: ours.protocol[name] for name in given})
            unmatched[board[0]] = f"it is not published with {flags}"
            continue
        archive = Archive.read(paths[board])
        if difference := _difference(ours, seeds, archive.cells):
            unmatched[board[0]] = difference
        else:
            archives.append(replace(archive, cells=[c for c in archive.cells if c.seed in seeds]))
    reasons = [f"No published record meets {name}: {why}." for name, why in unmatched.items()]
    if not archives:
        raise ConfigError(f"{reasons[0]} {_held(unmatched)}")
    for reason in reasons:
        log.warning(reason)
    return archives


def _difference(ours: Cell, seeds: set[int], theirs: Sequence[Cell]) -> str:
    if ours.data_fingerprint != theirs[0].data_fingerprint:
        return "its data differs from theirs"
    for key in theirs[0].protocol | ours.protocol:
        if ours.protocol.get(key) != theirs[0].protocol.get(key):
            both = (cell.protocol.get(key) for cell in (theirs[0], ours))
            their, your = ("the default" if value is None else value for value in both)
            return f"their {key} is {their}, and yours {your}"
    if not seeds & (published := {cell.seed for cell in theirs}):
        return f"they have seeds {min(published)} to {max(published)}"
    return ""


def _held(asked: Iterable[str]) -> str:
    if (titles := published_titles()).issuperset(asked):
        return "A --suite sets the options that its records were run with."
    return f"Published are {listed(sorted(titles))}."
