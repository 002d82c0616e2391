"""Writes that either finish or leave the earlier file as it was."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal

from filelock import FileLock, Timeout

from lifelong_fair.errors import BusyError, RecordError

_WRITERS, _FILES_IN_MEMORY = 4, 256


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _synced(partial, "wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def append(path: Path, content: bytes) -> None:
    """What the file held stays as it was, however this ends."""
    with _writing(path), _synced(path, "ab") as file:
        file.write(content)


@contextmanager
def _synced(path: Path, mode: Literal["wb", "ab"]) -> Iterator[BinaryIO]:
    with path.open(mode) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RecordError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_texts(files: Iterable[tuple[Path, str]]) -> None:
    """Several at a time, since each waits for the disk."""
    waiting = iter(files)
    with ThreadPoolExecutor(_WRITERS) as writers:
        while batch := dict(islice(waiting, _FILES_IN_MEMORY)):
            list(writers.map(write_text, batch, batch.values()))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's one writer. The lock ends with the process, however that ends."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise BusyError(f"Another process is writing to {folder}.") from None
    except OSError as error:
        raise RecordError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        # Left by a writer that was killed.
        for partial in folder.glob(".*.partial"):
            partial.unlink(missing_ok=True)
        yield
    finally:
        lock.release()
