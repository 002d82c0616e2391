"""A run's folder: one run, one writer, and ``result.json`` last."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lifelong_fair.errors import RecordError, listed
from lifelong_fair.json_values import readable_json
from lifelong_fair.safe_writes import locked, write_text
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, MODEL_FILE, Checkpoint
from lifelong_fair.store.identity import differences, is_edited, run_id, warn_of_edits
from lifelong_fair.store.result import (
    GROUPS_FILE,
    PREDICTIONS_FILE,
    RESULT_FILE,
    Result,
    load_result,
    read_record,
)
from lifelong_fair.store.table_files import write_table


def folder_name(header: dict[str, Any]) -> str:
    """A name that no other run has, and that is safe whatever the user called things."""
    names = (
        re.sub(r"[^A-Za-z0-9_-]", "_", header[key].rpartition(".py:")[2])[-40:]
        for key in ("benchmark", "strategy")
    )
    return f"{'-'.join(names).lstrip('-')}-seed{header['seed']}-{run_id(header)[:10]}"


@contextmanager
def claimed(folder: Path, header: dict[str, Any]) -> Iterator[Result | Checkpoint | None]:
    """Lock the folder, and give what it already holds of the run that `header` describes."""
    with locked(folder):
        found: Result | Checkpoint | None = None
        if (folder / RESULT_FILE).exists():
            found = load_result(folder)
        elif (folder / CHECKPOINT_FILE).exists():
            found = Checkpoint.load(folder / CHECKPOINT_FILE)
        elif (folder / MODEL_FILE).exists():
            raise RecordError(
                f"{folder} holds an exported model, and a run would put rows beside it. "
                "Choose another --out."
            )
        elif theirs := [n for n in (PREDICTIONS_FILE, GROUPS_FILE) if (folder / n).exists()]:
            raise RecordError(
                f"{folder} holds no run, but its {theirs[0]} would be overwritten. "
                "Choose another --out."
            )
        stored = found.record if isinstance(found, Result) else found.header if found else header
        if differing := differences(stored, header):
            raise RecordError(
                f"{folder} holds a different run (it differs in {listed(differing, 5)}). "
                "Choose another --out, or delete that folder."
            )
        warn_of_edits([header["strategy"]] * is_edited(stored, header))
        yield found


def stored_header(folder: Path) -> dict[str, Any] | None:
    """Of the run that `folder` holds, finished or not."""
    if (folder / RESULT_FILE).exists():
        return read_record(folder)
    path = folder / CHECKPOINT_FILE
    return Checkpoint.load(path).header if path.exists() else None


def save_result(folder: Path, result: Result) -> Result:
    if result.predictions is not None:
        write_table(result.predictions, folder / PREDICTIONS_FILE)
    write_table(result.groups, folder / GROUPS_FILE)
    write_text(folder / RESULT_FILE, f"{readable_json(result.record)}\n")
    return replace(result, folder=folder)
