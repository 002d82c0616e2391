"""Fetches a URL with a progress bar, and finds a file inside nested archives.

The Range request is ours. After a cut, pooch and pypdl start again from the first byte; gdown
resumes, but gives up at a 502, and never finishes from a server that ignores ranges.
"""

import tarfile
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from io import BytesIO
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

import requests
from rich.console import Console
from rich.markup import escape
from rich.progress import track
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential
from xopen import xopen

ATTEMPTS = 3
TIMEOUT_SECONDS = 30
_CHUNK = 2**14
_CUT = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
_BUSY = (408, 429, 500, 502, 503, 504)
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz")


def download(url: str, target: Path, title: str) -> None:
    """Save `url` as `target`, from where an earlier attempt stopped. An OSError says why not."""
    partial = target.with_suffix(".partial")
    try:
        _append_rest(url, partial, title)
    except requests.exceptions.SSLError as error:
        raise OSError("the secure connection failed, as when a certificate has expired") from error
    except _CUT as error:
        raise OSError("the connection failed or was cut") from error
    partial.replace(target)


def _may_pass(error: BaseException) -> bool:
    is_busy = isinstance(error, requests.HTTPError) and error.response.status_code in _BUSY
    return is_busy or isinstance(error, _CUT)


@retry(
    retry=retry_if_exception(_may_pass),
    stop=stop_after_attempt(ATTEMPTS),
    wait=wait_exponential(),
    reraise=True,
)
def _append_rest(url: str, partial: Path, title: str) -> None:
    done = partial.stat().st_size if partial.exists() else 0
    # Offsets count bytes as sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if done and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        total = int(response.headers.get("Content-Length", 0)) / _CHUNK or None
        chunks, label = response.iter_content(_CHUNK), f"Downloading {escape(title)}"
        start = next(chunks, b"")
        # As Google Drive sends, with status 200, when a file is over its quota.
        if _is_page(response, start) and not title.endswith((".html", ".htm")):
            raise OSError("the server sent a web page, as it may when a file is over its quota")
        resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with partial.open("ab" if resumed else "wb") as file:
            file.write(start)
            file.writelines(track(chunks, label, total, console=Console(stderr=True)))


def _is_page(response: requests.Response, start: bytes) -> bool:
    is_markup = start.lstrip().lower().startswith((b"<!doctype html", b"<html"))
    return is_markup and response.headers.get("Content-Type", "").startswith("text/html")


def extract(content: bytes, name: str, depth: int = 3) -> Iterator[bytes]:
    """`content` itself, then each member called `name` in it or in the archives it holds.

    Members are read into memory, so an archive's paths never touch the disk.
    """
    yield content
    # What is damaged, or no archive, yields nothing that matches, which the caller reports.
    with suppress(Exception):
        yield (content := xopen(BytesIO(content), "rb", threads=0).read())
        for member in _members(BytesIO(content), name) if depth else ():
            yield from extract(member, name, depth - 1)


def _members(file: BytesIO, name: str) -> Iterator[bytes]:
    def wanted(member: str) -> bool:
        return PurePosixPath(member).name == name or member.endswith(_ARCHIVE_SUFFIXES)

    if tarfile.is_tarfile(file):
        with tarfile.open(fileobj=file) as tar:
            yield from (m.read() for m in map(tar.extractfile, filter(wanted, tar.getnames())) if m)
    else:
        with ZipFile(file) as archive:
            yield from map(archive.read, filter(wanted, archive.namelist()))
