"""``wandb.json``: which W&B projects have a run, under which id, and how much of it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lifelong_fair.json_values import read_stored, write_stored
from lifelong_fair.store.migrations.records import migrated_ledger
from lifelong_fair.store.result import LEDGER_FILE

LEDGER_FORMAT = 2


@dataclass(frozen=True)
class LoggedRun:
    """`steps` were logged whole, and then `points` of the next one's curves."""

    id: str
    complete: bool = False
    steps: int = 0
    points: int = 0


@dataclass(frozen=True)
class Ledger:
    """One project's part of the file. `entity` is empty for the account's default."""

    folder: Path | None
    entity: str
    project: str

    def read(self) -> LoggedRun | None:
        found = self._projects().get(f"{self.entity}/{self.project}")
        return LoggedRun(**found) if found else None

    def write(self, run: LoggedRun) -> None:
        if self.folder:
            projects = self._projects() | {f"{self.entity}/{self.project}": asdict(run)}
            write_stored(self.folder / LEDGER_FILE, LEDGER_FORMAT, {"projects": projects})

    def _projects(self) -> dict[str, Any]:
        if self.folder is None or not (self.folder / LEDGER_FILE).exists():
            return {}
        projects = read_stored(self.folder / LEDGER_FILE, LEDGER_FORMAT)["projects"]
        return migrated_ledger(projects, self.entity, self.project)
