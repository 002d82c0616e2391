"""A run's folder: one run, one writer, and ``result.json`` last."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lifelong_fair.errors import RecordError, listed
from lifelong_fair.json_values import readable_json
from lifelong_fair.safe_writes import locked, write_text
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, Checkpoint
from lifelong_fair.store.identity import differences, run_id
from lifelong_fair.store.result import (
    GROUPS_FILE,
    PREDICTIONS_FILE,
    RESULT_FILE,
    Result,
    load_result,
)
from lifelong_fair.store.table_files import write_table


def folder_name(header: dict[str, Any]) -> str:
    """A name that no other run has, and that is safe whatever the user called things."""
    names = (
        re.sub(r"[^A-Za-z0-9_-]", "_", header[key].rpartition(".py:")[2])[-40:]
        for key in ("benchmark", "strategy")
    )
    return f"{'-'.join(names).lstrip('-')}-seed{header['seed']}-{run_id(header)[:10]}"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @contextmanager
    def claimed(self, header: dict[str, Any]) -> Iterator[Result | Checkpoint | None]:
        """Lock the folder, and give what it already holds of the run that `header` describes."""
        with locked(self.path):
            found: Result | Checkpoint | None = None
            if (self.path / RESULT_FILE).exists():
                found = load_result(self.path)
                self._require_same_run(found.record, header)
            elif (self.path / CHECKPOINT_FILE).exists():
                found = Checkpoint.load(self.path / CHECKPOINT_FILE)
                self._require_same_run(found.header, header)
            elif theirs := [n for n in (PREDICTIONS_FILE, GROUPS_FILE) if (self.path / n).exists()]:
                raise RecordError(
                    f"{self.path} holds no run, but its {theirs[0]} would be overwritten. "
                    "Choose another --out."
                )
            yield found

    def _require_same_run(self, stored: dict[str, Any], header: dict[str, Any]) -> None:
        differing = differences(stored, header)
        if differing:
            raise RecordError(
                f"{self.path} holds a different run (it differs in {listed(differing, 5)}). "
                "Choose another --out, or delete that folder."
            )

    def save_result(self, result: Result) -> Result:
        if result.predictions is not None:
            write_table(result.predictions, self.path / PREDICTIONS_FILE)
        write_table(result.groups, self.path / GROUPS_FILE)
        write_text(self.path / RESULT_FILE, f"{readable_json(result.record)}\n")
        return replace(result, folder=self.path)
