"""Reads a finished offline run's ``.wandb`` file, for which W&B ships no Python reader."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

FILE_HEADER, BLOCK = 7, 32 * 1024
CHUNK_HEADER = struct.Struct("<IHB")  # checksum, length, type
ENDS_A_RECORD = (1, 4)


@dataclass
class LoggedRun:
    records: list
    folder: Path
    id: str = ""
    project: str = ""
    group: str = ""
    job_type: str = ""
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)

    @property
    def steps(self):
        return [row for row in self.history if "test/dp_gap" in row]

    @property
    def media(self):
        return {key.partition(".")[0] for row in self.history for key in row}

    def artifacts(self):
        """The content of every file that a sync would upload as an artifact, by name."""
        entries = (one for record in self.records for one in record.artifact.manifest.contents)
        return {one.path: Path(one.local_path).read_bytes() for one in entries}


def read_records(path):
    raw, at, pending = path.read_bytes(), FILE_HEADER, b""
    while at + CHUNK_HEADER.size <= len(raw):
        left_in_block = BLOCK - at % BLOCK
        if left_in_block < CHUNK_HEADER.size:
            at += left_in_block
            continue
        _, length, kind = CHUNK_HEADER.unpack_from(raw, at)
        at += CHUNK_HEADER.size + length
        pending += raw[at - length : at]
        if kind in ENDS_A_RECORD:
            yield Record.FromString(pending)
            pending = b""


def read_runs(folder):
    """Every offline run under a run's folder, oldest first."""
    paths = folder.glob("wandb/offline-run-*/*.wandb")
    return [_read_run(path) for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns)]


def _read_run(path):
    run = LoggedRun(list(read_records(path)), path.parent)
    for record in run.records:
        match record.WhichOneof("record_type"):
            case "run":
                run.id, run.job_type = record.run.run_id, record.run.job_type
                run.project, run.group = record.run.project, record.run.run_group
                run.config |= _values(record.run.config.update)
            case "config":
                run.config |= _values(record.config.update)
            case "summary":
                run.summary |= _values(record.summary.update)
            case "history":
                run.history.append(_values(record.history.item))
            case "exit":
                run.exit_code = record.exit.exit_code
    return run


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
