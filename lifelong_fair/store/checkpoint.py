"""``checkpoint.pt``: everything needed to go on after a step."""

import io
import json
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lifelong_fair.errors import RecordError, StrategyError, listed
from lifelong_fair.json_values import check_format
from lifelong_fair.safe_writes import atomic_write, remove_leftovers, replace_all
from lifelong_fair.store.lineage import CALLS, pending_tasks
from lifelong_fair.store.migrations.checkpoints import migrated_run
from lifelong_fair.store.result import PREDICTIONS_FILE, RESULT_FILE
from lifelong_fair.store.step_journal import StepJournal, is_journal, journal_of, read_steps
from lifelong_fair.strategy.packing import pack, unpack

CHECKPOINT_FORMAT = 5
CHECKPOINT_FILE = "checkpoint.pt"
MODEL_FILE = "exported_model.pt"
"""An exported model: a last checkpoint, less whatever may hold rows."""
_DAMAGED = OSError, EOFError, KeyError, RuntimeError, TypeError, ValueError


@dataclass(frozen=True)
class Checkpoint:
    header: dict[str, Any]
    steps: list[dict[str, Any]]
    recipe: dict[str, Any]
    encoding: dict[str, Any]
    strategy_state: dict[str, Any]
    ordering_notes: dict[str, Any]

    @property
    def calls(self) -> list[list[int]]:
        """The task numbers that each call of ``learn`` was given."""
        number = {name: at for at, name in enumerate(self.header["tasks"])}
        own = (step.get(CALLS, [[number[name] for name in step["tasks"]]]) for step in self.steps)
        return [call for calls in own for call in calls]

    @property
    def is_finished(self) -> bool:
        return not pending_tasks(self.header, self.steps)

    def save(self, path: Path, journal: StepJournal) -> None:
        """A run gives the same `journal` each time. Its last checkpoint stands alone."""
        try:
            notes = pack(self.ordering_notes)
        except TypeError as error:
            raise StrategyError(
                f"lookahead.notes holds a {error}, which cannot be checkpointed. "
                "Keep tensors and JSON values there."
            ) from None
        journal.take(self.steps)
        is_apart = journal.is_long and not self.is_finished
        run = {part: getattr(self, part) for part in ("header", "recipe", "encoding")}
        if not self.is_finished:
            # They are large, and only a finished model is asked whom it has met.
            run["recipe"] = self.recipe | {"people": None}
        content = {
            "format_version": CHECKPOINT_FORMAT,
            "run": json.dumps(run, separators=(",", ":")),
            "steps": journal.write(path) if is_apart else journal.as_array(),
            "strategy_state": self.strategy_state,
            "ordering_notes": notes,
        }
        # Through memory, because torch turns a full disk into an error that does not say so.
        buffer = io.BytesIO()
        torch.save(content, buffer)
        remove_leftovers([path])
        with atomic_write(path) as file:
            file.write(buffer.getbuffer())
        if not is_apart:
            replace_all({journal_of(path): is_journal}, {})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint. Only tensors and plain values are accepted, so no code runs."""
        try:
            # torch does not check the archive's checksums.
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile
            content = torch.load(path, map_location="cpu", weights_only=True)
            check_format(content, CHECKPOINT_FORMAT, path)
            run = json.loads(content["run"])
            if "steps" in content:
                run["steps"] = _stored_steps(path, content["steps"])
            return cls(
                **migrated_run(run, content["format_version"]),
                strategy_state=content["strategy_state"],
                ordering_notes=unpack(content["ordering_notes"]),
            )
        except (*_DAMAGED, pickle.UnpicklingError, zipfile.BadZipFile) as error:
            raise RecordError(
                f"{path} is damaged, or holds more than tensors and plain values. "
                f"{way_to_a_model(path.parent)}"
            ) from error


def _stored_steps(path: Path, stored: str | dict[str, int]) -> Any:
    try:
        return json.loads(stored) if isinstance(stored, str) else read_steps(path, **stored)
    except (OSError, ValueError) as error:
        raise RecordError(
            f"{journal_of(path)}, which is part of the checkpoint, is damaged or gone. "
            f"{way_to_a_model(path.parent)}"
        ) from error


def way_to_a_model(folder: Path) -> str:
    """Advice. Any of these files, if it were left, would keep the run from training again."""
    names = (CHECKPOINT_FILE, RESULT_FILE, PREDICTIONS_FILE)
    in_the_way = listed(name for name in names if (folder / name).exists())
    if not in_the_way:
        return "Restore it from a copy, or export it again."
    return (
        "Restore it from a copy, or train again: repeat the run's command with another --out, "
        f"or delete {in_the_way} from {folder} and repeat it as it was."
    )
