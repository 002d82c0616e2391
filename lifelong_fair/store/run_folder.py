"""A run's folder: one run, one writer, and ``result.json`` last."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lifelong_fair.errors import RecordError, listed
from lifelong_fair.json_values import readable_json
from lifelong_fair.safe_writes import (
    Marks,
    locked,
    never,
    remove_leftovers,
    replace_all,
    require_ours,
)
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, MODEL_FILE, Checkpoint
from lifelong_fair.store.curve_files import earlier_curves
from lifelong_fair.store.identity import differences, edited_error, is_edited
from lifelong_fair.store.result import (
    GROUPS_FILE,
    LEDGER_FILE,
    PREDICTIONS_FILE,
    RESULT_FILE,
    Result,
    load_result,
    read_record,
)
from lifelong_fair.store.step_journal import is_journal, journal_of
from lifelong_fair.store.table_files import first_columns, table_bytes, tables_in

_are_predictions = first_columns("(source,)?row,([^,]*,){0,2}task,group,label,score")
_are_groups = first_columns("task,group,(class,)?rows,(positives,positive_rate|mean_prediction),")


def folder_name(header: dict[str, Any]) -> str:
    """A name that no other run has, and that is safe whatever the user called things."""
    names = (header[key].rpartition(".py:")[2][-40:] for key in ("benchmark", "strategy"))
    name = f"{'-'.join(names).lstrip('-')}-seed{header['seed']}-{header['run_id'][:10]}"
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


@contextmanager
def claimed(
    folder: Path, header: dict[str, Any], trust_version: bool
) -> Iterator[Result | Checkpoint | None]:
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
        stored = found.record if isinstance(found, Result) else found.header if found else header
        if differing := differences(stored, header):
            raise RecordError(
                f"{folder} holds a different run (it differs in {listed(differing, 5)}). "
                "Choose another --out, or delete that folder."
            )
        if is_edited(stored, header) and not trust_version:
            raise edited_error(header["strategy"])
        if not isinstance(found, Result):
            _prepare(folder, header)
        yield found


def _prepare(folder: Path, header: dict[str, Any]) -> None:
    checkpoint = folder / CHECKPOINT_FILE
    marks = {**_last_files(folder), **earlier_curves(folder), journal_of(checkpoint): is_journal}
    require_ours(marks, tables_in(header["config"]["benchmark"].get("data")))
    remove_leftovers([*marks, checkpoint, folder / LEDGER_FILE])


def _last_files(folder: Path) -> Marks:
    """Predictions come after a checkpoint. Without one, they are all that is left of some run."""
    is_begun = (folder / CHECKPOINT_FILE).exists()
    return {
        folder / PREDICTIONS_FILE: _are_predictions if is_begun else never,
        folder / GROUPS_FILE: _are_groups,
        folder / RESULT_FILE: never,
    }


def stored_header(folder: Path) -> dict[str, Any] | None:
    """Of the run that `folder` holds, finished or not."""
    if (folder / RESULT_FILE).exists():
        return read_record(folder)
    path = folder / CHECKPOINT_FILE
    return Checkpoint.load(path).header if path.exists() else None


def save_result(folder: Path, result: Result) -> Result:
    tables = {folder / PREDICTIONS_FILE: result.predictions, folder / GROUPS_FILE: result.groups}
    contents = {path: table_bytes(one, path) for path, one in tables.items() if one is not None}
    contents[folder / RESULT_FILE] = f"{readable_json(result.record)}\n".encode()
    replace_all(_last_files(folder), contents)
    return replace(result, folder=folder)
