"""Checksummed data files: from the package, the user's data folder, the cache or the web."""

import gzip
import hashlib
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from lifelong_fair.data.download import download, extract
from lifelong_fair.errors import DataError, first_line
from lifelong_fair.machine import OFFLINE_VARIABLE, cache_folder, is_offline
from lifelong_fair.safe_writes import atomic_write, file_lock

DATA_VARIABLE = "LIFELONG_FAIR_DATA"


@dataclass(frozen=True)
class DataFile:
    """One file of a dataset.

    Attributes
    ----------
    path : str
        Its place in a data folder, such as ``adult/adult.data``. It may lie there gzipped.
    sha256 : str
        Of the file's own uncompressed bytes, since archives get repacked.
    url : str
        The file, or an archive that holds it at any depth of nesting.
    bundled : Path, optional
        A data folder inside a package that ships the file.
    also : tuple of str
        Checksums of other copies that hold the same values.
    algorithm : str
        Of these checksums, for a publisher who states no SHA-256.
    """

    path: str
    sha256: str
    url: str = ""
    bundled: Path | None = None
    also: tuple[str, ...] = ()
    algorithm: str = "sha256"

    def locate(self) -> Path | None:
        """The copy on this machine, if there is one."""
        folders = (self.bundled, os.environ.get(DATA_VARIABLE), cache_folder())
        for folder in (Path(one).expanduser() for one in folders if one):
            for suffix in ("", ".gz"):
                if (candidate := folder / f"{self.path}{suffix}").is_file():
                    return candidate
        return None

    def read(self) -> bytes:
        """The verified bytes, downloaded first if need be."""
        path = self.locate() or self._fetch()
        try:
            content = path.read_bytes()
            if path.name != Path(self.path).name:
                content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise self._corrupt(path, first_line(error)) from error
        if self._matches(content):
            return content
        # Git and editors change line endings, which changes no value.
        unix = content.replace(b"\r\n", b"\n")
        for candidate in (unix, unix.replace(b"\n", b"\r\n")):
            if self._matches(candidate):
                return candidate
        raise self._corrupt(path, f"its checksum is not {self.sha256}")

    def _matches(self, content: bytes) -> bool:
        digest = hashlib.new(self.algorithm, content, usedforsecurity=False)
        return digest.hexdigest() in (self.sha256, *self.also)

    def _corrupt(self, path: Path, reason: str) -> DataError:
        mend = f"Delete it, or replace it from {self.url}"
        if self.bundled and path.is_relative_to(self.bundled):
            mend = "Install the package again"
        return DataError(f"The data file {path} is corrupt or has been changed: {reason}. {mend}")

    def _fetch(self) -> Path:
        target = cache_folder() / self.path
        # Kept by URL, so that two files of one archive cost one download.
        archive = cache_folder() / "downloads" / hashlib.sha256(self.url.encode()).hexdigest()[:16]
        try:
            if is_offline():
                raise OSError(f"{OFFLINE_VARIABLE} is set")
            for folder in (target.parent, archive.parent):
                folder.mkdir(parents=True, exist_ok=True)
            with file_lock(archive.with_suffix(".lock")):
                if not target.is_file():
                    self._download_to(target, archive)
        except OSError as error:
            raise DataError(
                f"{self.path} is not on this machine and could not be downloaded "
                f"({first_line(error)}). Get {target.name} from {self.url} and put it at {target}, "
                f"or set {DATA_VARIABLE} to a folder that holds {self.path}."
            ) from error
        return target

    def _download_to(self, target: Path, archive: Path) -> None:
        if not archive.is_file():
            download(self.url, archive, title=target.name)
        content = next(filter(self._matches, extract(archive.read_bytes(), target.name)), None)
        if content is None or len(content) == archive.stat().st_size:
            archive.unlink()
        if content is None:
            raise OSError("what the server sent does not match its checksum")
        with atomic_write(target) as file:
            file.write(content)
