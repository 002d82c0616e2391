"""Writes that either finish or leave the earlier files as they were, and that replace only ours.

A file is ours if its content has the `Mark` of what is written under that name. So nothing has to
list what was written: copies, and the files of earlier releases, are known too.
"""

import errno
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal

from filelock import FileLock, SoftFileLease, Timeout

from lifelong_fair.errors import BusyError, RecordError

Mark = Callable[[Path], bool]
Marks = Mapping[Path, Mark]
"""The files that a command may replace or delete, each with the test of whether it is ours."""
LEASE_SECONDS = 30.0
_WRITERS, _FILES_IN_MEMORY = 4, 256
_OPENING_BYTES = 4096


def opening_with(pattern: bytes) -> Mark:
    def has_it(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(_OPENING_BYTES)))

    return has_it


def never(_: Path) -> bool:
    """The mark of a file that cannot be ours yet."""
    return False


def require_ours(marks: Marks, inputs: Iterable[Path] = ()) -> None:
    """Call it before the work. `inputs` are the files that the command reads."""
    held = [path for path in marks if os.path.lexists(path)]
    for source in inputs if held else ():
        for path in (path for path in held if path.exists() and path.samefile(source)):
            raise RecordError(f"{path} is one of the data's files. Choose another --out.")
    for path in (path for path in held if not _is_ours(path, marks[path])):
        raise RecordError(
            f"{path} would be overwritten, and is not an earlier output of this command. "
            "Move it, or choose another --out."
        )


def _is_ours(path: Path, mark: Mark) -> bool:
    """An empty file, such as `mktemp` makes, has nothing to lose."""
    with suppress(OSError, ValueError, RecordError):
        return path.is_file() and not path.is_symlink() and (not path.stat().st_size or mark(path))
    return False


def replace_all(marks: Marks, contents: Mapping[Path, bytes]) -> None:
    """Put `contents` in the place of all the files of `marks`, so that old and new never meet.

    Nothing changes until all are on disk. The last of `marks` goes first, and the last of
    `contents` comes last.
    """
    require_ours(marks)
    remove_leftovers(marks)
    with ExitStack() as staged:
        partials = {}
        for path, content in contents.items():
            partials[path] = staged.enter_context(_partial(path))
            with _writing(path), _synced(partials[path], "wb") as file:
                file.write(content)
        first = next(iter(contents), None)
        for path in (path for path in reversed(list(marks)) if path != first):
            with _writing(path), suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()
        for path, partial in partials.items():
            with _writing(path):
                partial.replace(path)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """What a writer of these files left when it was killed."""
    for path in paths:
        for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
            if re.fullmatch(rf"\.{re.escape(path.name)}\.\d+\.partial", partial.name):
                with _writing(partial):
                    partial.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is complete and on disk.

    It checks no mark, so it is for a file that was checked already, or whose name is a hash.
    """
    with _partial(path) as partial, _writing(path):
        with _synced(partial, "wb") as file:
            yield file
        partial.replace(path)


def append(path: Path, content: bytes) -> None:
    """What the file held stays as it was, however this ends."""
    with _writing(path), _synced(path, "ab") as file:
        file.write(content)


@contextmanager
def _partial(path: Path) -> Iterator[Path]:
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
    finally:
        with _writing(path):
            partial.unlink(missing_ok=True)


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
def file_lock(path: Path, waits: bool = True) -> Iterator[None]:
    """A lock that ends with its process, however that ends. Raises `Timeout` unless it `waits`."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, timeout=-1 if waits else 0, fallback_to_soft=False))
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
            # The disk has no flock, and filelock's own stand-in would outlive a job that was
            # killed on another node. A lease has to be watched for its length to be found dead.
            timeout = -1 if waits else 1.5 * LEASE_SECONDS
            lease = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS, timeout=timeout)
            held.enter_context(lease)
        yield


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's one writer."""
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(file_lock(folder / ".lock", waits=False))
        except Timeout:
            raise BusyError(f"Another process is writing to {folder}.") from None
        except OSError as error:
            raise RecordError(f"Cannot write to {folder}: {error.strerror}.") from error
        yield
