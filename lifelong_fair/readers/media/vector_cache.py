"""Embeds each image or text once. Its vector is kept under the digest of its content."""

import time
import uuid
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from lifelong_fair.errors import RecordError, log
from lifelong_fair.machine import CACHE_VARIABLE, cache_folder
from lifelong_fair.readers.media.frozen_models import Embedded, FrozenModel
from lifelong_fair.safe_writes import atomic_write, file_lock

VECTORS_FORMAT = 1
"""Raise it with any change to the files, or to how an item becomes a vector."""
SAVE_EVERY_SECONDS = 10.0
_DAMAGED = OSError, EOFError, KeyError, ValueError, NotImplementedError, zipfile.BadZipFile
Found = dict[bytes, tuple[np.ndarray, bool]]


def embedded(model: FrozenModel, digest: str, items: Mapping[bytes, Any]) -> Embedded:
    """`items` are by their content's digest, and `digest` is that of the model's files."""
    name = "-".join(map(str, filter(None, [digest[:32], model.size])))
    folder = cache_folder() / "embeddings" / f"v{VECTORS_FORMAT}" / name
    found = _stored(folder, items)
    if len(found) < len(items):
        with ExitStack() as held:
            # The processes of one run or grid would each embed everything.
            with suppress(OSError):
                held.enter_context(file_lock(folder / ".lock"))
            found |= _stored(folder, items.keys() - found.keys())
            found |= _fresh(model, folder, {k: v for k, v in items.items() if k not in found})
    vectors, was_cut = zip(*(found[key] for key in items), strict=True)
    return np.stack(vectors), np.array(was_cut)


def _stored(folder: Path, wanted: Collection[bytes]) -> Found:
    found: Found = {}
    for path in sorted(folder.glob("[!.]*.npz")) if wanted else ():
        # What is damaged fails its checksum, and is embedded again.
        with suppress(*_DAMAGED), np.load(path) as part:
            keys = [key.tobytes() for key in part["keys"]]
            if rows := [at for at, key in enumerate(keys) if key in wanted]:
                values = zip(part["vectors"][rows], part["was_cut"][rows], strict=True)
                found |= zip((keys[at] for at in rows), values, strict=True)
    return found


def _fresh(model: FrozenModel, folder: Path, items: Mapping[bytes, Any]) -> Found:
    """What is done is saved every few seconds and on any interruption, so a repeat resumes."""
    found, unsaved, saved_at = Found(), Found(), time.monotonic()
    try:
        for batch in _batches(model, items):
            values = zip(*model([items[key] for key in batch]), strict=True)
            unsaved |= zip(batch, values, strict=True)
            if time.monotonic() - saved_at >= SAVE_EVERY_SECONDS:
                if _save(folder, unsaved):
                    found |= unsaved
                    unsaved = {}
                saved_at = time.monotonic()
    finally:
        if unsaved and not _save(folder, unsaved):
            log.warning(
                "Warning: %s cannot be written to, so the embeddings are not kept. Set %s to a "
                "folder that can.",
                *(folder, CACHE_VARIABLE),
            )
    return found | unsaved


def _batches(model: FrozenModel, items: Mapping[bytes, Any]) -> Iterator[list[bytes]]:
    # Texts of like length need less padding.
    due = sorted(items, key=lambda key: len(items[key]) if isinstance(items[key], str) else 0)
    batches = [due[at : at + model.batch_size] for at in range(0, len(due), model.batch_size)]
    title = f"Embedding {len(due):,} {model.kind}(s)"
    yield from track(batches, title, console=Console(stderr=True), disable=len(batches) < 2)


def _save(folder: Path, found: Found) -> bool:
    vectors, was_cut = zip(*found.values(), strict=True)
    keys = np.frombuffer(b"".join(found), np.uint8).reshape(len(found), -1)
    try:
        with atomic_write(folder / f"{uuid.uuid4().hex}.npz") as file:
            np.savez(file, keys=keys, vectors=np.stack(vectors), was_cut=was_cut)
    except RecordError:
        return False
    return True
