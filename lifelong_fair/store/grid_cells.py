"""A grid's folder: ``runs/`` holds the runs, and ``cells/`` says which are one strategy's settings.

There is a file per cell, named after what it is, so that two folders merge by plain copying.
"""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from lifelong_fair.errors import Failure, RecordError
from lifelong_fair.safe_writes import write_text
from lifelong_fair.store.json_values import read_stored, stored_text, write_stored
from lifelong_fair.store.result import RESULT_FILE

CELL_FORMAT, FAILURE_FORMAT = 2, 1
FAILURE_FILE = "failure.json"
FINISHED, MISSING, INAPPLICABLE = "finished", "missing", "inapplicable"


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
        Each has a ``setting``, and the name of its ``run``'s folder.
    unsearched
        How many settings of the strategy's ``search_space`` were left out.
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
    unsearched: int = 0

    def __post_init__(self) -> None:
        # A merge writes to these names, and the file may be a stranger's.
        if not all(re.fullmatch(r"[\w-]+", one["run"]) for one in self.candidates):
            raise TypeError("a run's name is not a plain folder's")
        if not isinstance(self.unsearched, int):
            raise TypeError("unsearched is not a whole number")

    @cached_property
    def folders(self) -> list[Path]:
        return [self.root / "runs" / candidate["run"] for candidate in self.candidates]

    @property
    def version(self) -> list[Any]:
        """What makes two cells of one title the same strategy, on whatever hardware."""
        settings = [candidate["setting"] for candidate in self.candidates]
        return [self.source_fingerprint, self.options, settings, self.precision]

    @property
    def content(self) -> dict[str, Any]:
        """What is stored."""
        left_out = ("root",) if self.unsearched else ("root", "unsearched")
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}

    @property
    def format_version(self) -> int:
        """The earliest that can hold it, so that earlier releases read all that they can."""
        return CELL_FORMAT if self.unsearched else 1

    @cached_property
    def path(self) -> Path:
        """Versions of one strategy share the part before the hyphen."""
        stem = _hash([self.benchmark, self.strategy, self.seed, self.protocol])
        return self.root / "cells" / f"{stem}-{_hash(self.candidates)}.json"

    @property
    def text(self) -> str:
        return stored_text(self.format_version, self.content)

    def save(self) -> bool:
        """It replaces the cells of other versions, and gives whether there were any."""
        path = self.path
        write_text(path, self.text)
        versions = f"{path.name.partition('-')[0]}-*.json"
        others = set(path.parent.glob(versions)) - {path}
        for other in others:
            other.unlink()
        return bool(others)


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def read_cells(root: Path) -> list[Cell]:
    cells = []
    for path in sorted((root / "cells").glob("[!.]*.json")):
        stored = read_stored(path, CELL_FORMAT)
        del stored["format_version"]
        try:
            cells.append(Cell(root=root, **stored))
        except (KeyError, TypeError) as error:
            raise RecordError(f"{path} is damaged: {error}.") from error
    return cells


def status_of(folder: Path) -> tuple[str, str]:
    """finished, missing, inapplicable, failed or timed out; and for the last three, why."""
    if (folder / RESULT_FILE).exists():
        return FINISHED, ""
    if not (folder / FAILURE_FILE).exists():
        return MISSING, ""
    stored = read_stored(folder / FAILURE_FILE, FAILURE_FORMAT)
    return stored["status"], stored["message"]


def record_failure(folder: Path, failure: Failure) -> None:
    write_stored(folder / FAILURE_FILE, FAILURE_FORMAT, asdict(failure))
