"""The shell commands that make a row's runs again, under the same ids."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lifelong_fair.boards.grid.suite import SHARED, Suite
from lifelong_fair.boards.ranking.row import BoardRow
from lifelong_fair.config import OWN_DATA, SCENARIO, Settings
from lifelong_fair.options import as_json, options_of
from lifelong_fair.readers.roles import Roles
from lifelong_fair.registry import Kind, built_in_defaults, built_in_version
from lifelong_fair.store.archive import ARCHIVE_SUFFIX
from lifelong_fair.store.grid_cells import Cell
from lifelong_fair.store.result import PROTOCOL_VERSION

Options = Mapping[str, Any]
_COMMAND, _OUT = "lifelong-fair leaderboard", "--out runs/again"
_UNSET = {**vars(Settings()), **vars(Suite()), "labelled": 1}
_OF_OWN_DATA = {"sheet": None, "encoding": None, "title": None} | {
    name: as_json(option.default) for name, option in options_of(Roles).items()
}
_ONLY_IN_PYTHON = re.compile(r"<[\w.]+ object>|<locals>|<lambda>|\b__main__:")


class NoCommand(Exception):
    """Its message says why."""


class Entered(NamedTuple):
    """An entry's file, and its strategy as given from the folder of its source."""

    path: str
    strategy: Options


def commands_for(rows: Sequence[BoardRow], entered: Entered | None = None) -> list[str]:
    """For one strategy's rows of one track."""
    seeds: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row in (row for row in rows if row.records):
        first, cell = next(iter(row.records.values()))["config"], row.cell
        _require_current(cell, first["strategy"]["name"])
        benchmark = _word(_benchmark(cell, first["benchmark"]))
        given = _word(entered.strategy if entered else _strategy(cell, first["strategy"]))
        for seed, record in row.records.items():
            seeds[benchmark, given, " ".join(_flags(_settings(row, record["config"])))].append(seed)
    if not seeds:
        raise NoCommand("None of its runs finished.")
    benchmarks = defaultdict(list)
    for (benchmark, given, flags), own in seeds.items():
        benchmarks[f"--strategies {given} {_seeds(own)} {flags}".strip()].append(benchmark)
    lines = [f"--benchmarks {' '.join(own)} {rest}" for rest, own in benchmarks.items()]
    if (goal := rows[0].objective.goal) != (rows[0].cell.goal or goal):
        lines.append(f"--no-run --criterion {goal['criterion']} --budget {goal['budget']}")
    return [*_unpacking(entered), *(f"{_COMMAND} {line} {_OUT}" for line in lines)]


def _unpacking(entered: Entered | None) -> Iterator[str]:
    if entered:
        out = f"runs/{Path(entered.path).name.removesuffix(ARCHIVE_SUFFIX)}"
        yield shlex.join(["lifelong-fair", "verify", entered.path, "--out", out])
        yield f"cd {shlex.quote(out)}/source  # Read it first: the next command runs it."


def _require_current(cell: Cell, name: str) -> None:
    is_older = (cell.strategy_version or 0) < built_in_version(name)
    if is_older or cell.protocol["version"] != PROTOCOL_VERSION:
        raise NoCommand("An earlier version made its runs, and today's would make others.")


def _benchmark(cell: Cell, recorded: Options) -> Options:
    return _changed("benchmark", recorded) | {"title": cell.benchmark}


def _strategy(cell: Cell, recorded: Options) -> Options:
    tried = [candidate["setting"] for candidate in cell.candidates]
    fixed = {name: value for name, value in recorded.items() if name not in tried[0]}
    given = _changed("strategy", fixed)
    usual = built_in_defaults("strategy", recorded["name"]).get("search")
    if cell.unsearched:
        # Its own search_space is cut short again, less the options that are fixed.
        given |= {name: fixed[name] for name in (usual or [{}])[0] if name in fixed}
    elif tried != ([{}] if cell.protocol["settings"] == 1 else usual if len(given) == 1 else None):
        given["search"] = {name: _distinct([one[name] for one in tried]) for name in tried[0]}
    return given | {"title": cell.strategy}


def _distinct(values: list[Any]) -> list[Any]:
    return [value for at, value in enumerate(values) if value not in values[:at]]


def _changed(kind: Kind, recorded: Options) -> dict[str, Any]:
    """The name, and the options that are not known to be at their defaults."""
    name = recorded["name"]
    defaults = _OF_OWN_DATA if name == OWN_DATA else built_in_defaults(kind, name)
    return {key: value for key, value in recorded.items() if (key, value) not in defaults.items()}


def _word(given: Options) -> str:
    text = json.dumps(given, ensure_ascii=False)
    if _ONLY_IN_PYTHON.search(json.dumps({**given, "title": None})):
        raise NoCommand("Its data or its code was a Python object, which no command can name.")
    is_plain = given.keys() == {"name", "title"} and given["title"] == given["name"].split(":")[-1]
    return shlex.quote(given["name"] if is_plain else text)


def _settings(row: BoardRow, config: Options) -> Options:
    """A record has the protocol as it was resolved for its own run, so the cell's counts."""
    protocol = {name: value for name, value in row.cell.protocol.items() if name != "version"}
    recorded = {name: config[name] for name in SHARED if name in config}
    return recorded | SCENARIO | protocol | dict(row.cell.goal or row.objective.goal)


def _flags(settings: Options) -> Iterator[str]:
    for name, value in settings.items():
        flag = name.replace("_", "-")
        if value == _UNSET[name]:
            continue
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        else:
            yield f"--{flag} {shlex.quote(str(value))}"


def _seeds(seeds: list[int]) -> str:
    if seeds != list(range(seeds[0], seeds[0] + len(seeds))):
        return f"--seeds {shlex.join(map(str, seeds))}"
    return f"--seeds {len(seeds)}" + f" --first-seed {seeds[0]}" * bool(seeds[0])
