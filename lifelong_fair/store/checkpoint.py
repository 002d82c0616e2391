"""``checkpoint.pt``: everything needed to go on after a step."""

import io
import json
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lifelong_fair.contract.packing import pack, unpack
from lifelong_fair.errors import RecordError, StrategyError
from lifelong_fair.json_values import check_format
from lifelong_fair.safe_writes import atomic_write
from lifelong_fair.store.upgrades import upgraded

CHECKPOINT_FORMAT = 2
CHECKPOINT_FILE = "checkpoint.pt"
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
    def learned(self) -> list[int]:
        """Task numbers, as learned."""
        return [self.header["tasks"].index(name) for step in self.steps for name in step["tasks"]]

    def save(self, path: Path) -> None:
        try:
            notes = pack(self.ordering_notes)
        except TypeError as error:
            raise StrategyError(
                f"lookahead.notes holds a {error}, which cannot be checkpointed. "
                "Keep tensors and JSON values there."
            ) from None
        run = {part: getattr(self, part) for part in ("header", "steps", "recipe", "encoding")}
        content = {
            "format_version": CHECKPOINT_FORMAT,
            "run": json.dumps(run, separators=(",", ":")),
            "strategy_state": self.strategy_state,
            "ordering_notes": notes,
        }
        # Through memory, because torch turns a full disk into an error that does not say so.
        buffer = io.BytesIO()
        torch.save(content, buffer)
        with atomic_write(path) as file:
            file.write(buffer.getbuffer())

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
            return cls(
                **run | {"header": upgraded(run["header"])},
                strategy_state=content["strategy_state"],
                ordering_notes=unpack(content["ordering_notes"]),
            )
        except (*_DAMAGED, pickle.UnpicklingError, zipfile.BadZipFile) as error:
            raise RecordError(
                f"{path} is damaged, or holds more than tensors and plain values. "
                "Restore it, or delete it to train again from the start."
            ) from error
