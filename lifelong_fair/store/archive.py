"""Cells and their runs' compact records in one file, as the published ones are kept."""

import json
import lzma
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from lifelong_fair.errors import Failure, RecordError, first_line
from lifelong_fair.json_values import check_format
from lifelong_fair.safe_writes import atomic_write, write_texts
from lifelong_fair.store.compact import compacted, expanded, unfolded, with_steps
from lifelong_fair.store.grid_cells import (
    FINISHED,
    MISSING,
    Cell,
    record_failure,
    status_of,
    with_arrays,
)
from lifelong_fair.store.migrations.records import migrated_archive
from lifelong_fair.store.possible import MALFORMED, require_possible
from lifelong_fair.store.result import RESULT_FILE

ARCHIVE_FORMAT = 5
ARCHIVE_SUFFIX = ".json.xz"
MAX_BYTES = 500_000_000


@dataclass(frozen=True, kw_only=True)
class ArchivedCell(Cell):
    """One whose runs have no folders. Its `root` is the archive, and `suite` an entry's."""

    finished: dict[int, dict[str, Any]]
    failures: dict[str, Failure]
    suite: str

    def statuses(self) -> list[tuple[str, str]]:
        failures = (self.failures.get(run, Failure(MISSING, "")) for run in self.runs)
        return [
            (FINISHED, "") if at in self.finished else (one.status, one.message)
            for at, one in enumerate(failures)
        ]

    def records(self) -> dict[int, dict[str, Any]]:
        """Each is `unfolded`, and so lacks its steps."""
        return self.finished


@dataclass(frozen=True)
class Archive:
    """`records`, whose counts are arrays, and `failures` are by run. `pack` adds `entry`."""

    path: Path
    cells: list[Cell]
    records: dict[str, dict[str, Any]]
    failures: dict[str, Failure]
    entry: dict[str, Any] | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, cells: Sequence[Cell], path: Path) -> "Archive":
        """Those of `cells` whose runs have all ended. Of several copies of one, the first."""
        copies = (c for c in reversed(cells) if all(s != MISSING for s, _ in c.statuses()))
        ended = [*reversed({cell.path.name: cell for cell in copies}.values())]
        ended.sort(key=lambda cell: (cell.benchmark, cell.strategy, cell.seed))
        records, failures, first_seeds = {}, {}, dict[tuple[str, str], int]()
        for cell in ended:
            first_seed = first_seeds.setdefault((cell.benchmark, cell.strategy), cell.seed)
            finished = cell.records()
            for at, (run, status) in enumerate(zip(cell.runs, cell.statuses(), strict=True)):
                if at in finished:
                    records[run] = compacted(with_steps(finished[at]), cell.seed == first_seed)
                else:
                    # Without the traceback, which names the machine's files.
                    failures[run] = Failure(*status)
        return cls(path, ended, records, failures)

    def write(self) -> None:
        content = {
            "format_version": ARCHIVE_FORMAT,
            "cells": [cell.content for cell in self.cells],
            "records": self.records,
            "failures": {name: [one.status, one.message] for name, one in self.failures.items()},
            **({"entry": self.entry} if self.entry else {}),
        }
        with atomic_write(self.path) as file:
            file.write(lzma.compress(_dense(content).encode()))

    @classmethod
    def read(cls, path: Path) -> "Archive":
        try:
            with lzma.open(path) as file:
                text = file.read(MAX_BYTES + 1)
            if len(text) > MAX_BYTES:
                raise RecordError(f"{path} unpacks to over {MAX_BYTES:,} bytes, the limit.")
            stored = json.loads(text, object_hook=_as_parsed)
            check_format(stored, ARCHIVE_FORMAT, path)
            stored = migrated_archive(stored)
            cells = [Cell(root=path, **cell) for cell in stored["cells"]]
            failures = {name: Failure(*pair) for name, pair in stored["failures"].items()}
            for name, record in stored["records"].items():
                require_possible(record, f"The run {name:.80} in {path}")
            return cls(path, cells, dict(stored["records"]), failures, entry=stored.get("entry"))
        except (OSError, EOFError, lzma.LZMAError, *MALFORMED) as error:
            raise _damaged(path, error) from error

    @cached_property
    def file_digest(self) -> str:
        return sha256(self.path.read_bytes()).hexdigest()

    def records_of(self, cell: Cell) -> list[dict[str, Any]]:
        """Of its finished runs."""
        return [self.records[run] for run in cell.runs if run in self.records]

    @cached_property
    def held(self) -> list[ArchivedCell]:
        """Its cells, with their records checked and ready to rank."""
        try:
            return list(map(self._held, self.cells))
        except MALFORMED as error:
            raise _damaged(self.path, error) from error

    def _held(self, cell: Cell) -> ArchivedCell:
        finished = {
            at: unfolded(self._counted(run))
            for at, run in enumerate(cell.runs)
            if run in self.records
        }
        runs: dict[str, Any] = {"finished": finished, "failures": self.failures}
        suite = str((self.entry or {}).get("suite"))
        held = ArchivedCell(root=self.path, **cell.content, **runs, suite=suite)
        held.require_own(list(finished.values()))
        return held

    def _counted(self, run: str) -> dict[str, Any]:
        """No re-run can confirm a time, so an entry is ranked without its own."""
        return self.records[run] | {"train_seconds": None} if self.entry else self.records[run]

    def unpack(self, out: Path) -> list[Cell]:
        """Write the runs that `out` lacks. The cells that it gives are not saved yet."""
        cells = [replace(cell, root=out) for cell in self.cells]
        write_texts(self._missing_results(cells).items())
        for folder in (folder for cell in cells for folder in cell.folders):
            if folder.name in self.failures and status_of(folder)[0] == MISSING:
                record_failure(folder, self.failures[folder.name])
        return cells

    def _missing_results(self, cells: Sequence[Cell]) -> dict[Path, str]:
        """All at once, so that nothing is written if any is refused."""
        held = {f / RESULT_FILE: f.name for c in cells for f in c.folders if f.name in self.records}
        paths = [path for path in held if not path.exists()]
        records = expanded(self._counted(held[path]) for path in paths)
        try:
            for cell in self.cells:
                cell.require_own(self.records_of(cell))
            # Not indented, which would take several times as long.
            return dict(zip(paths, (f"{_dense(record)}\n" for record in records), strict=True))
        except MALFORMED as error:
            raise _damaged(self.path, error) from error


def _as_parsed(found: dict[str, Any]) -> dict[str, Any]:
    """A record's counts become arrays at once, so that their lists never pile up."""
    return with_arrays(found) if "data_fingerprint" in found else found


def _dense(content: object) -> str:
    options: dict[str, Any] = {"separators": (",", ":"), "default": np.ndarray.tolist}
    return json.dumps(content, allow_nan=False, check_circular=False, **options)


def _damaged(path: Path, error: Exception) -> RecordError:
    return RecordError(f"{path} is not a whole archive of records: {first_line(error)}.")
