"""Looks inside a file: its compression and its text encoding, whatever its name says."""

import os
import zipfile
from collections.abc import Iterator
from itertools import filterfalse, islice
from pathlib import Path, PurePosixPath
from typing import IO

import chardet
from xopen import xopen

from lifelong_fair import limits
from lifelong_fair.errors import DataError, first_line, listed

ZIP, OLD_EXCEL, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
# No table within the limits on rows and cells is larger as text.
MAX_UNPACKED_BYTES = 25 * 2**30
UNKNOWN_ENCODING = "is not all in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def blocks(file: IO[bytes], size: int = 4096) -> Iterator[bytes]:
    return iter(lambda: file.read(size), b"")


def decompressed(path: Path, name: str, scratch: Path) -> Path:
    """`path` itself, or its content unpacked into `scratch`."""
    try:
        # By descriptor, or xopen would go by the name, which a browser keeps when it unpacks.
        with os.fdopen(os.open(path, os.O_RDONLY), "rb") as file:
            source = _zipped(file, name) if signature(path) == ZIP else xopen(file, "rb", threads=0)
            if source is file:
                return path
            with source, scratch.open("wb") as target:
                for block in blocks(source, 2**22):
                    target.write(block)
                    limits.require_at_most(
                        target.tell(), MAX_UNPACKED_BYTES, f"Bytes in {name}", "Use a sample of it."
                    )
    except DataError:
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise DataError(f"{name} cannot be unpacked: {first_line(error)}.") from error
    return scratch


def _zipped(file: IO[bytes], name: str) -> IO[bytes]:
    """The one member of a zip archive, or `file` itself if it is a workbook."""
    archive = zipfile.ZipFile(file)
    files = (member.filename for member in archive.infolist() if not member.is_dir())
    members = [member for member in files if not PurePosixPath(member).name.startswith(".")]
    if {"[Content_Types].xml", "content.xml"} & set(members):
        return file
    if len(members) != 1:
        raise DataError(
            f"{name} holds {len(members)} files ({listed(members, 5)}). "
            "Unzip it, and give the folder or one file."
        )
    return archive.open(members[0])


def text_encoding(file: IO[bytes]) -> str | None:
    """None if it is not text. Not by charset_normalizer, which reads UTF-8's €5 as Windows-1252."""
    # The first accent may be on the last line, of a file too large to hold.
    sample = b"".join([file.read(4096), *islice(filterfalse(bytes.isascii, blocks(file)), 32)])
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
