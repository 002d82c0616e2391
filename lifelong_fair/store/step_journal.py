"""``checkpoint.steps``: the steps of a long run, which its checkpoint only points to.

Writing all steps after each would cost the square of their number.
"""

import json
import zlib
from pathlib import Path
from typing import Any

from lifelong_fair.safe_writes import append, atomic_write, opening_with

Steps = list[dict[str, Any]]
# Up to this size, writing the steps again costs less than a second file does.
INLINE_BYTES = 500_000
is_journal = opening_with(rb'{"tasks":\[')


def journal_of(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".steps")


class StepJournal:
    """A line of JSON per step. Lines after the length that the checkpoint names do not count."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._size = self._checksum = self._written = 0

    def take(self, steps: Steps) -> None:
        """`steps` starts with those that were given before."""
        for step in steps[len(self._lines) :]:
            line = f"{json.dumps(step, separators=(',', ':'))}\n".encode()
            self._lines.append(line)
            self._size, self._checksum = self._size + len(line), zlib.crc32(line, self._checksum)

    @property
    def is_long(self) -> bool:
        return self._size > INLINE_BYTES

    def as_array(self) -> str:
        return f"[{b','.join(line.rstrip() for line in self._lines).decode()}]"

    def write(self, checkpoint: Path) -> dict[str, int]:
        """Gives what a checkpoint needs to read these steps back."""
        unwritten = b"".join(self._lines[self._written :])
        if self._written:
            append(journal_of(checkpoint), unwritten)
        else:
            # On a resume this starts as the old file did, so the old checkpoint stays valid.
            with atomic_write(journal_of(checkpoint)) as file:
                file.write(unwritten)
        self._written = len(self._lines)
        return {"size": self._size, "checksum": self._checksum}


def read_steps(checkpoint: Path, size: int, checksum: int) -> Steps:
    """Raises OSError or ValueError if they are not as they were written."""
    content = journal_of(checkpoint).read_bytes()[:size]
    if zlib.crc32(content) != checksum:
        raise ValueError("the checksum differs")
    return [json.loads(line) for line in content.splitlines()]
