"""An entry: an archive of one strategy's records, which also holds its source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lifelong_fair.errors import ConfigError, RecordError
from lifelong_fair.json_values import check_format
from lifelong_fair.safe_writes import write_texts
from lifelong_fair.store.archive import Archive

ENTRY_FORMAT = 1
MAX_SOURCE_FILES = 1000
# These names are written to, and the file may be a stranger's.
_SOURCE_NAME = re.compile(r"(\w+/)*[^./\\\0][^/\\\0]*\.py")
_FIELDS: dict[str, Any] = {
    "strategy": dict[str, Any],
    "source": dict[str, str],
    "suite": str,
    "part": str | None,
}


@dataclass(frozen=True)
class PackedEntry:
    """What `pack` wrote.

    Attributes
    ----------
    archive
        The records. Its ``path`` is the entry's file.
    strategy
        As a suite would give it, from the folder that holds `source`.
    source
        Each Python file's text, by its relative path.
    suite, part
        What it was run on.
    """

    archive: Archive
    strategy: Mapping[str, Any]
    source: Mapping[str, str]
    suite: str
    part: str | None

    def write(self) -> None:
        entry = {"format_version": ENTRY_FORMAT} | {name: getattr(self, name) for name in _FIELDS}
        replace(self.archive, entry=entry).write()

    @classmethod
    def read(cls, path: Path) -> "PackedEntry":
        archive = Archive.read(path)
        if archive.entry is None:
            raise RecordError(f"{path} holds records and no entry. `lifelong-fair pack` makes one.")
        check_format(archive.entry, ENTRY_FORMAT, path)
        for name, kind in _FIELDS.items():
            try:
                TypeAdapter(kind).validate_python(archive.entry.get(name), strict=True)
            except ValidationError:
                raise RecordError(f"{path} is damaged: its {name} is malformed.") from None
        entry = cls(archive, **{name: archive.entry.get(name) for name in _FIELDS})  # type: ignore[arg-type]
        if len(entry.source) > MAX_SOURCE_FILES:
            raise RecordError(f"{path} holds over {MAX_SOURCE_FILES:,} source files, the limit.")
        for name in (name for name in entry.source if not _SOURCE_NAME.fullmatch(name)):
            raise RecordError(f"{path} is damaged: {name!r:.80} is no Python file inside a folder.")
        return entry

    def write_source(self, folder: Path) -> None:
        """Write `source` into `folder`, which must hold no other Python file."""
        # By name too, since `rglob` does not enter a linked folder.
        found = filter(Path.exists, [*folder.rglob("*.py"), *map(folder.joinpath, self.source)])
        held = {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}
        if not held.items() <= {name: text.encode() for name, text in self.source.items()}.items():
            raise ConfigError(f"{folder} holds other source files. Choose another --out.")
        folder.mkdir(parents=True, exist_ok=True)
        write_texts((folder / name, text) for name, text in self.source.items())
