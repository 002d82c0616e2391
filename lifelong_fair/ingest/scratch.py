"""A temporary folder for copies of the user's data, which a killed run does not leave for good."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock

_PREFIX = "lifelong_fair-"
_LOCK, _COPIES = "lock", "copies"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It first removes those of runs that were killed. A lock ends with its process."""
    for copies in Path(gettempdir()).glob(f"{_PREFIX}*/{_COPIES}"):
        # A folder with no lock file is not ours. A lock that is held times out, as an OSError.
        if (lock := copies.with_name(_LOCK)).is_file():
            with suppress(OSError), FileLock(lock, timeout=0):
                shutil.rmtree(copies.parent)
    # Another run may remove it first, once the lock is released.
    temporary = TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with temporary as folder, FileLock(Path(folder, _LOCK)):
        # Made only now, so that no other run finds it unlocked.
        (copies := Path(folder, _COPIES)).mkdir()
        try:
            yield copies
        finally:
            shutil.rmtree(copies, ignore_errors=True)
