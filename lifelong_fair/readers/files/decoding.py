"""Looks inside a file: its compression, its size and its text encoding, whatever its name says."""

import codecs
import os
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse, islice
from pathlib import Path, PurePosixPath
from typing import IO

import chardet
import numpy as np
from xopen import xopen

from lifelong_fair import limits
from lifelong_fair.errors import ConfigError, DataError, first_line, listed

# Under the limit on a line, so that only a line which spans blocks can be too long.
BLOCK_BYTES = 2**19
_FEED, _RETURN = b"\n\r"
ZIP, OLD_EXCEL, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_NOT_TEXT = ZIP, OLD_EXCEL, PARQUET
_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


class LineCount:
    """The rows of a data set so far, over all its files."""

    def __init__(self) -> None:
        self.rows = 0

    def add(self, rows: int, name: str) -> None:
        self.rows += rows
        if self.rows > limits.ROWS:
            raise DataError(
                f"With {name}, the data has over {limits.ROWS:,} rows, the limit. Use a sample."
            )

    def checked(self, blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
        """The blocks of one text file, until it is past a limit."""
        self.rows -= 1  # The header.
        length, held = 0, b""
        for block in blocks:
            ends = [at for at in (block.find(b"\n"), block.find(b"\r")) if at >= 0]
            length += min(ends, default=len(block))
            if length > limits.LINE_BYTES:
                raise DataError(
                    f"{name} has a line of over {limits.LINE_BYTES:,} bytes, the limit. "
                    "Check that it is a table, with a row on each line."
                )
            if ends:
                length = len(block) - 1 - max(block.rfind(b"\n"), block.rfind(b"\r"))
            # A return at the very end may have its feed in the next block.
            text = (whole := held + block).rstrip(b"\r\0")
            held = whole[len(text) :][:4]
            self.add(_line_ends(text), name)
            yield block
        self.add(b"\r" in held, name)


def _line_ends(text: bytes) -> int:
    """Of Unix, Windows or an old Mac, in UTF-8 or UTF-16."""
    codes = np.frombuffer(text + b"\0", np.uint8)
    returns = np.flatnonzero(codes == _RETURN)
    after = np.where(codes[returns + 1], codes[returns + 1], codes[returns + 2])
    # Windows writes a return before each feed, and Python's csv module there writes two.
    return int(np.count_nonzero(codes == _FEED) + ((after != _FEED) & (after != _RETURN)).sum())


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def blocks(file: IO[bytes], size: int = 4096) -> Iterator[bytes]:
    return iter(lambda: file.read(size), b"")


def measured(path: Path, name: str, scratch: Path, count: LineCount) -> Path:
    """`path` itself, or its content unpacked into `scratch`. Text is held to the limits."""
    # By descriptor, or xopen would go by the name, which a browser keeps when it unpacks.
    file = os.fdopen(os.open(path, os.O_RDONLY), "rb")
    try:
        with file:
            source = _zipped(file, name) if signature(path) == ZIP else xopen(file, "rb", threads=0)
            if source is file:
                file.seek(0)
                _measure(file, name, count)
                return path
            with source:
                _unpack(source, name, scratch, count)
    except DataError:
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise DataError(f"{name} cannot be unpacked: {first_line(error)}.") from error
    return scratch


def _measure(file: IO[bytes], name: str, count: LineCount) -> None:
    if (start := file.read(4)) not in _NOT_TEXT:
        for _ in count.checked(chain([start], blocks(file, BLOCK_BYTES)), name):
            pass


def _unpack(source: IO[bytes], name: str, scratch: Path, count: LineCount) -> None:
    """Text is measured on the way, so that it is refused without being unpacked whole."""
    start = source.read(4)
    content = chain([start], blocks(source, BLOCK_BYTES))
    with scratch.open("wb") as target:
        for block in content if start in _NOT_TEXT else count.checked(content, name):
            target.write(block)
            limits.require_at_most(
                target.tell(), limits.UNPACKED_BYTES, f"Bytes in {name}", "Use a sample of it."
            )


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
    found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    # chardet does not count a control character as ASCII.
    return "ascii" if found == "Windows-1252" and sample.isascii() else found


def encoding_of(
    path: Path, name: str, given: str | None, usual: str | None
) -> tuple[str, list[str]]:
    """The encoding to read a file in, and any notice. `usual` is for text that is not Unicode."""
    with path.open("rb") as file:
        found = text_encoding(file)
    is_utf8 = bool(found and found.lower().startswith("utf-8"))
    is_given_utf8 = given and _codec(given).startswith("utf-8")
    # A file that starts with a mark of Unicode says itself what it is.
    if given and not signature(path).startswith(_MARKS):
        doubt = f"{name} was read as {given}, as --encoding says, though it looks like UTF-8."
        return given, [doubt] if is_utf8 and not is_given_utf8 else []
    if not found:
        raise DataError(f"{name} is not a table in CSV, TSV, ARFF, Parquet or xlsx format.")
    if found.lower().startswith(("utf", "ascii")):
        return found, []
    if usual and not _codec(usual).startswith("utf"):
        found = usual
    notice = (
        f"{name} is not in UTF-8, and was read as {found}. If its letters come out wrong, name "
        "its encoding with --encoding."
    )
    return found, [notice]


def _codec(name: str) -> str:
    try:
        b"x".decode(name, "ignore")  # Refuses a codec that is not for text, such as hex.
    except LookupError:
        raise ConfigError(
            f"Unknown --encoding {name!r}. Give one that Python knows, such as cp1250 or gbk."
        ) from None
    return codecs.lookup(name).name
