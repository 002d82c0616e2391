"""Finds the files that a path or a glob names, and the task and columns that their names hold."""

import glob
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from lifelong_fair.errors import DataError, listed, log
from lifelong_fair.readers.sheet import fold, tidy
from lifelong_fair.readers.spellings import natural_key

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".parquet", ".pq", ".arff"}
TABLE_SUFFIXES |= {".xlsx", ".xlsm", ".xls", ".ods"}
COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst", ".zip"}
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif"}
IMAGE_SUFFIXES |= {".tif", ".tiff", ".ppm", ".pgm"}
# These cannot be read, and are listed so that they are refused by name.
IMAGE_SUFFIXES |= {".heic", ".heif", ".avif", ".dcm"}
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Found:
    """`keys` are the columns that its folders' names hold, as ``site=north`` does."""

    path: Path
    name: str
    task: str
    keys: dict[str, str]


def find_files(
    pattern: str, wanted: Collection[str], has_images: bool = False
) -> tuple[list[Found], list[str]]:
    """The files to read, and notices. `wanted` are the names of the columns that are needed."""
    paths, others = _tables(pattern)
    skipped = [one.name for one in others if not (has_images and (one.is_dir() or _is_image(one)))]
    root = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    names = [path.absolute().relative_to(root) for path in paths]
    found = []
    for path, name, stem in zip(paths, names, _stems(names), strict=True):
        own = _keys(name)
        # A folder that all the files share may be anything, such as rate=0.1.
        shared = {k: v for k, v in _keys(path.absolute()).items() if fold(k) in map(fold, wanted)}
        task = tidy("/".join(own.values())) if own else stem
        found.append(Found(path, name.as_posix(), task, shared | own))
    notices = [f"Not read, as they are not tables: {listed(skipped, 5)}."] if skipped else []
    return found, notices


def images_alone(pattern: str) -> tuple[Path, list[str]]:
    """A folder and the images from there, if a folder, file or glob has images and no table."""
    path = Path(pattern).expanduser()
    if not os.path.isdir(path):  # noqa: PTH112
        found = [path] if os.path.isfile(path) else glob.glob(str(path), recursive=True)  # noqa: PTH113, PTH207
        return Path(), sorted(map(str, found)) if all(map(_is_image, map(Path, found))) else []
    if any(map(_is_table, _entries(path, is_named=True))):
        return path, []
    # A linked folder is not entered, and so is among those that are named as not read.
    names = [one.relative_to(path) for one in path.rglob("*") if one.is_symlink() or one.is_file()]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    images = sorted((name.as_posix() for name in names if _is_image(name)), key=natural_key)
    if images and (skipped := sorted(name.as_posix() for name in names if not _is_image(name))):
        log.warning("Not read, as they are not named as images are: %s.", listed(skipped, 5))
    return path, images


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _is_table(path: Path) -> bool:
    return _suffix(path) in TABLE_SUFFIXES or path.suffix == ".zip"


def _tables(pattern: str) -> tuple[list[Path], list[Path]]:
    """The files to read, and a folder's other entries."""
    path = Path(pattern).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises if the name is too long.)
        return [path], []
    is_folder = os.path.isdir(path)  # noqa: PTH112
    found = [path] if is_folder else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    entries = sorted({entry for one in found for entry in _entries(one, is_folder)})
    files = [entry for entry in entries if entry.is_file()]
    tables = list(filter(_is_table, files))
    tables = tables or [file for file in files if not is_folder or _suffix(file) == ".txt"]
    if not tables:
        problem = "holds no CSV, TSV, Parquet or xlsx file" if is_folder else "matches no file"
        raise DataError(f"{pattern[:300]} {problem}.")
    chosen = set(tables)
    return tables, [entry for entry in entries if entry not in chosen]


def _entries(path: Path, is_named: bool = False) -> Iterator[Path]:
    """What lies in the folder that was named and in its partitions, or else `path` itself."""
    # Hidden files, the lock file of an open workbook, and Spark's mark of a finished write.
    if not is_named and path.name.startswith((".", "~$", "_SUCCESS")):
        return
    if is_named or (path.is_dir() and _PARTITION.fullmatch(path.name)):
        for entry in path.iterdir():
            yield from _entries(entry)
    else:
        yield path


def _keys(file: Path) -> dict[str, str]:
    found = filter(None, map(_PARTITION.fullmatch, file.parent.parts))
    return {tidy(unquote(one[1])): "" if one[2] == _NO_KEY else unquote(one[2]) for one in found}


def _without(suffixes: Collection[str], path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in suffixes else path


def _suffix(path: Path) -> str:
    return _without(COMPRESSED_SUFFIXES, path).suffix.lower()


def _stems(files: list[Path]) -> list[str]:
    """Each file's name without its endings; with its folder too if that alone tells them apart."""
    stems = [_without({*TABLE_SUFFIXES, ".txt"}, _without(COMPRESSED_SUFFIXES, f)) for f in files]
    distinct = len({fold(stem.name) for stem in stems}) == len(stems)
    return [tidy(stem.name if distinct else stem.as_posix()) for stem in stems]
