"""A grid's folder: ``runs/`` holds the runs, and ``cells/`` says which are one strategy's settings.

There is a file per cell, named after what it is, so that two folders merge by plain copying.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lifelong_fair.config import SCENARIO
from lifelong_fair.errors import Failure, RecordError
from lifelong_fair.json_values import digest, read_stored, stored_text, write_stored
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.safe_writes import write_texts
from lifelong_fair.store.identity import edited_error
from lifelong_fair.store.migrations.records import migrated_cell
from lifelong_fair.store.possible import MALFORMED
from lifelong_fair.store.result import RESULT_FILE, read_record

CELL_FORMAT, FAILURE_FORMAT = 4, 1
FAILURE_FILE = "failure.json"
SMALL_DATA = "small_data"
FINISHED, MISSING, INAPPLICABLE = "finished", "missing", "inapplicable"
_GIVEN_TO_IT = ("group_at_prediction", "task_at_prediction", "offline")
AnObjective = TypeVar("AnObjective", bound=Objective)


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One strategy on one benchmark, track and seed.

    Attributes
    ----------
    root
        The grid's folder. It is not stored.
    options
        The strategy's options that all candidates share.
    candidates
        Each has a ``setting``, and the name of its ``run``'s folder. Under ``small_data`` are the
        default options that act only because the benchmark is small.
    unsearched
        How many settings of the strategy's ``search_space`` were left out.
    goal
        The criterion and budget that it was trained for, if the strategy reads them.
    favourable
        The class that its benchmark names as favourable, if any.
    """

    root: Path
    benchmark: str
    strategy: str
    seed: int
    protocol: dict[str, Any]
    target: str
    data_fingerprint: str
    source_fingerprint: str
    needs: dict[str, Any]
    options: dict[str, Any]
    precision: str
    candidates: list[dict[str, Any]]
    strategy_id: str
    strategy_version: int | None
    has_own_version: bool | None
    unsearched: int
    goal: dict[str, Any] | None
    favourable: int | None

    def __post_init__(self) -> None:
        # A merge writes to these names, and the file may be a stranger's.
        if not all(re.fullmatch(r"[\w-]+", one["run"]) for one in self.candidates):
            raise TypeError("a run's name is not a plain folder's")
        optional = self.strategy_version, self.favourable
        if not (
            isinstance(self.unsearched, int) and all(isinstance(n, int | None) for n in optional)
        ):
            raise TypeError("unsearched, strategy_version or favourable is not a whole number")

    @property
    def runs(self) -> list[str]:
        return [candidate["run"] for candidate in self.candidates]

    @cached_property
    def folders(self) -> list[Path]:
        return [self.root / "runs" / run for run in self.runs]

    def statuses(self) -> list[tuple[str, str]]:
        """`status_of` each candidate."""
        return list(map(status_of, self.folders))

    def records(self) -> dict[int, dict[str, Any]]:
        """Of its finished runs, by position among the candidates, and checked to be its own."""
        found = {at: folder for at, folder in enumerate(self.folders) if _has_result(folder)}
        records = {at: with_arrays(read_record(folder)) for at, folder in found.items()}
        self.require_own(list(records.values()))
        return records

    @property
    def version(self) -> list[Any]:
        """What makes two cells of one title the same strategy, on whatever hardware."""
        settings = [candidate["setting"] for candidate in self.candidates]
        facts = [self.strategy_id, self.options, settings, self.precision]
        return [*facts, self.goal] if self.goal else facts

    def judged_by(self, objective: AnObjective) -> AnObjective:
        """`objective`, with what its runs say of their outcome and of how they were scored."""
        own = replace(objective, criterion=objective.criterion.about(self.favourable))
        return own.of_run(self.protocol.get("scored", "end"), self.needs)

    @property
    def content(self) -> dict[str, Any]:
        """What is stored."""
        return {f.name: getattr(self, f.name) for f in fields(Cell) if f.name != "root"}

    @property
    def registered_name(self) -> str:
        """The strategy's, whatever its title, as its runs' folders have it."""
        found = re.search(r"-(\w+)-seed\d+-\w+$", self.candidates[0]["run"])
        return found[1] if found else ""

    @cached_property
    def path(self) -> Path:
        """Versions of one strategy share the part before the hyphen."""
        stem = digest([self.benchmark, self.strategy, self.seed, self.protocol])[:12]
        return self.root / "cells" / f"{stem}-{digest(self.candidates)[:12]}.json"

    @property
    def text(self) -> str:
        return stored_text(CELL_FORMAT, self.content)

    def contradictions(self, records: Sequence[Mapping[str, Any]]) -> Iterator[str]:
        """How the records of its runs differ from it, or from one another in the rows counted."""
        facts = {key: getattr(self, key) for key in ("seed", "data_fingerprint", "strategy_id")}
        facts |= {"target": self.target, "sensitive_input": self.protocol["sensitive_input"]}
        # An upper bound's run serves every delay and limit.
        shared = ["scored"] if self.needs["offline"] else SCENARIO
        facts |= {key: self.protocol.get(key, SCENARIO[key]) for key in shared}
        facts |= {key: self.needs[key] for key in _GIVEN_TO_IT}
        run = f"A run of {self.strategy} on {self.benchmark}, seed {self.seed},"
        for record in records:
            own = {**record["config"], **record["needs"], **record}
            for key in (key for key, value in facts.items() if own[key] != value):
                yield f"{run} has another {key} than it is listed with."
        for part in ("validation", "test") if records[1:] and "counts" in records[0] else ():
            if len({np.sum(one["counts"][part], axis=-1).tobytes() for one in records}) > 1:
                yield f"{run} counts other {part} rows than its other settings do."

    def require_own(self, records: Sequence[Mapping[str, Any]]) -> None:
        for fault in self.contradictions(records):
            raise RecordError(f"{self.root} holds records that contradict each other. {fault}")


def save_cells(cells: Sequence[Cell]) -> list[Cell]:
    """Each replaces the cells that it is an edit of. Gives those that replaced any.

    One of another declared version, or trained for another goal, is no such cell.
    """
    saved: dict[tuple[Path, str], set[Path]] = defaultdict(set)
    for root in {cell.root for cell in cells}:
        for path in (root / "cells").glob("[!.]*-*.json"):
            saved[root, path.name[:12]].add(path)
    write_texts((cell.path, cell.text) for cell in cells)
    edits = {}
    for cell in cells:
        for path in saved[cell.root, cell.path.name[:12]] - {cell.path}:
            other = _read_cell(cell.root, path)
            if other.strategy_version in (None, cell.strategy_version) and other.goal == cell.goal:
                path.unlink()
                edits[cell.path] = cell
    return list(edits.values())


def read_cells(root: Path) -> list[Cell]:
    return [_read_cell(root, path) for path in sorted((root / "cells").glob("[!.]*.json"))]


def _read_cell(root: Path, path: Path) -> Cell:
    stored = read_stored(path, CELL_FORMAT)
    version = stored.pop("format_version")
    try:
        return Cell(root=root, **migrated_cell(stored, version))
    except MALFORMED as error:
        raise RecordError(f"{path} is damaged: {error}.") from error


def require_one_source(coming: Sequence[Cell], stored: Sequence[Cell]) -> None:
    """A `stored` cell counts by its finished runs alone, so code that only failed may be mended."""
    versioned = {cell.strategy_id for cell in (*coming, *stored) if cell.has_own_version}
    sources: dict[str, set[str]] = defaultdict(set)
    for at, cell in enumerate((*coming, *stored)):
        if cell.strategy_id in versioned:
            runs = [*cell.records().values(), *[cell.content] * (at < len(coming))]
            known = (one for one in runs if one["has_own_version"] is not None)
            sources[cell.strategy_id] |= {one["source_fingerprint"] for one in known}
            if len(sources[cell.strategy_id]) > 1:
                raise edited_error(cell.strategy)


def with_arrays(record: dict[str, Any]) -> dict[str, Any]:
    """Counts as arrays. As nested lists they are most of a record's memory, and slow to sum."""
    if "counts" not in record:
        return record
    counts = {part: np.array(record["counts"][part]) for part in ("validation", "test")}
    return record | {"counts": counts}


def _has_result(folder: Path) -> bool:
    return (folder / RESULT_FILE).exists()


def status_of(folder: Path) -> tuple[str, str]:
    """finished, missing, inapplicable, failed or timed out; and for the last three, why."""
    if _has_result(folder):
        return FINISHED, ""
    if not (folder / FAILURE_FILE).exists():
        return MISSING, ""
    stored = read_stored(folder / FAILURE_FILE, FAILURE_FORMAT)
    return stored["status"], stored["message"]


def record_failure(folder: Path, failure: Failure) -> None:
    write_stored(folder / FAILURE_FILE, FAILURE_FORMAT, asdict(failure))
