"""Finds a pretrained model's files, in a folder or on the Hugging Face hub."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lifelong_fair.errors import ConfigError, DataError, LifelongFairError, first_line
from lifelong_fair.machine import OFFLINE_VARIABLE, is_offline

_LIBRARIES = ("huggingface_hub", "sentence_transformers", "timm", "transformers")
# Weights as safetensors alone, which hold no code, and none of a repository's exports.
_NEEDED = ["*.json", "*.safetensors", "*.txt", "*.model"]
_EXPORTS = ["onnx/*", "openvino/*", ".*"]
# The published records rest on these, and an edit of any file upstream would change a fingerprint.
_PINNED = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


@dataclass(frozen=True)
class ModelFiles:
    """`name` finds these very files again: a folder's whole path, or NAME@REVISION."""

    name: str
    folder: Path

    @classmethod
    def find(cls, name: str) -> "ModelFiles":
        if not all(map(find_spec, _LIBRARIES)):
            raise ConfigError(
                f"The pretrained model {name} needs libraries that are not installed. Run "
                "`pip install '.[pretrained]'` in lifelong_fair's folder."
            )
        if (folder := Path(name).expanduser()).is_dir():
            found = cls(str(folder.resolve()), folder)
        else:
            repository, _, revision = name.partition("@")
            folder = _downloaded(repository, revision or _PINNED.get(repository))
            found = cls(f"{repository}@{folder.name}", folder)
        if not (folder / "config.json").is_file() or not any(folder.rglob("*.safetensors")):
            raise DataError(f"The model {name} lacks a config.json or a .safetensors file.")
        return found

    def digest(self) -> str:
        """The same wherever the files lie, and under any revision that leaves them alone."""
        names = (path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*"))
        digest = hashlib.sha256()
        for name in sorted(n for n in names if _matches(n, _NEEDED) and not _matches(n, _EXPORTS)):
            with (self.folder / name).open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def settings(self, file: str = "config.json") -> dict[str, Any]:
        """Empty if the model has no such file."""
        with self.loading("a model"):
            path = self.folder / file
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}

    @contextmanager
    def loading(self, kind: str) -> Iterator[None]:
        """The libraries fail in many ways on a wrong or damaged model."""
        try:
            yield
        except LifelongFairError:
            raise
        except Exception as error:
            reason = first_line(error).rstrip(".")
            raise DataError(f"{self.name} cannot be used as {kind}: {reason}.") from error


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _downloaded(repository: str, revision: str | None) -> Path:
    import huggingface_hub
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            folder = huggingface_hub.snapshot_download(
                repository,
                revision=revision,
                allow_patterns=_NEEDED,
                ignore_patterns=_EXPORTS,
                local_files_only=is_offline(),
            )
    except Exception as error:  # Each of the hub's transports has errors of its own.
        why = f"{OFFLINE_VARIABLE} is set" if is_offline() else first_line(error).rstrip(".")
        raise DataError(
            f"The model {repository} is no folder, and could not be downloaded from the Hugging "
            f"Face hub ({why}). Try again, check its name, or give a folder that holds it."
        ) from error
    return Path(folder)
