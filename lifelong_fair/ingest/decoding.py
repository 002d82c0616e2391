"""Looks inside a file: its compression and its text encoding, whatever its name says."""

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from lifelong_fair import limits
from lifelong_fair.errors import DataError, first_line, listed

_BLOCK = 2**22
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# No table within the limits on rows and cells is larger as text.
MAX_UNPACKED_BYTES = 25 * 2**30


def head(path: Path, size: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def is_workbook(path: Path) -> bool:
    if head(path).startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))
    return head(path).startswith(_OLD_EXCEL)


def decompressed(path: Path, name: str, scratch: Path) -> Path:
    """`path` itself, or its content unpacked into `scratch`."""
    try:
        source = _open_compressed(path, name)
        if source is None:
            return path
        with source, scratch.open("wb") as target:
            while block := source.read(_BLOCK):
                target.write(block)
                limits.require_at_most(
                    target.tell(), MAX_UNPACKED_BYTES, f"Bytes in {name}", "Use a sample of it."
                )
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise DataError(f"{name} cannot be unpacked: {first_line(error)}.") from error
    return scratch


def _open_compressed(path: Path, name: str) -> IO[bytes] | Any:
    start = head(path)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(path)
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return bz2.open(path)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(path)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.input_stream(str(path), compression="zstd")
    if not start.startswith(b"PK\x03\x04") or is_workbook(path):
        return None
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.namelist()
            if not member.endswith("/") and not PurePosixPath(member).name.startswith(".")
        ]
        if len(members) != 1:
            raise DataError(
                f"{name} holds {len(members)} files ({listed(members, 5)}). "
                "Unzip it, and give the folder or one file."
            )
        return archive.open(members[0])


def text_encoding(path: Path, name: str) -> str:
    """The encoding of a text file. The same pass refuses one with too many lines."""
    start = head(path)
    encoding = next((e for mark, e in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)
    if encoding is None and b"\0" in start:
        even, odd = start[0::2].count(0), start[1::2].count(0)
        if abs(even - odd) < len(start) / 8:
            raise DataError(f"{name} is not a table in CSV, TSV, Parquet or xlsx format.")
        encoding = "utf-16-le" if odd > even else "utf-16-be"
    utf8, is_utf8, lines = codecs.getincrementaldecoder("utf-8")(), True, 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            lines += block.count(b"\n")
            if lines - 1 > limits.ROWS:
                raise DataError(f"{name} has over {limits.ROWS:,} rows, the limit. Use a sample.")
            try:
                if is_utf8 and not encoding:
                    utf8.decode(block)
            except UnicodeDecodeError:
                is_utf8 = False
    return encoding or ("utf-8-sig" if is_utf8 and not utf8.getstate()[0] else "cp1252")
