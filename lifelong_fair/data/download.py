"""Fetches a URL with a progress bar, and finds a file inside nested archives."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path, PurePosixPath

import requests
from rich.console import Console
from rich.markup import escape
from rich.progress import DownloadColumn, Progress

ATTEMPTS = 3
TIMEOUT_SECONDS = 30
_MAX_NESTING = 3
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz")


class DownloadError(Exception):
    """The reason a download failed, for the caller to put in its message."""


def download(url: str, target: Path, title: str) -> None:
    """Save `url` as `target`, continuing from the bytes that an earlier attempt left."""
    partial = target.with_suffix(".partial")
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _append_rest(url, partial, title)
            break
        except requests.HTTPError as error:
            raise DownloadError(f"HTTP status {error.response.status_code}") from error
        except requests.RequestException as error:
            if attempt == ATTEMPTS:
                raise DownloadError("the connection failed or was cut") from error
    partial.replace(target)


def _append_rest(url: str, partial: Path, title: str) -> None:
    done = partial.stat().st_size if partial.exists() else 0
    # Offsets count bytes as sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if done and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            done = 0
        rest = int(response.headers.get("Content-Length", 0))
        columns = (*Progress.get_default_columns(), DownloadColumn())
        with (
            partial.open("ab" if done else "wb") as file,
            Progress(*columns, console=Console(stderr=True)) as progress,
        ):
            total = done + rest if rest else None
            bar = progress.add_task(f"Downloading {escape(title)}", total=total, completed=done)
            for chunk in response.iter_content(2**14):
                file.write(chunk)
                progress.advance(bar, len(chunk))


def extract(content: bytes, name: str, depth: int = 0) -> Iterator[bytes]:
    """`content` itself, then each member called `name` in it or in the archives it holds.

    Members are read into memory, so an archive's paths never touch the disk.
    """
    yield content
    if depth == _MAX_NESTING:
        return
    try:
        for member in _members(content, name):
            yield from extract(member, name, depth + 1)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError):
        return  # A damaged archive yields nothing that matches, which the caller reports.


def _members(content: bytes, name: str) -> Iterator[bytes]:
    def wanted(member: str) -> bool:
        return PurePosixPath(member).name == name or member.endswith(_ARCHIVE_SUFFIXES)

    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield from map(archive.read, filter(wanted, archive.namelist()))
    elif content.startswith(b"\x1f\x8b"):
        yield gzip.decompress(content)
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            for member in tar:
                if member.isfile() and wanted(member.name) and (file := tar.extractfile(member)):
                    yield file.read()
