"""The files of a leaderboard's figures."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lifelong_fair.metrics.classes import Classes
from lifelong_fair.safe_writes import Marks, opening_with

TSNE = "tsne"
_HASH = "-[0-9a-f]{6}"
_NAMES = ("frontier", "ranks", "tradeoff", "stream", TSNE, f"order-.*{_HASH}")
_NAMES_OF_STEPS = (f"steps-{metric}" for metric in Classes.pictured)
_OUR_FIGURE = re.compile(rf".*{_HASH}/({'|'.join([*_NAMES, *_NAMES_OF_STEPS])})\.(png|pdf)")
# The last four bytes are 130 dots an inch.
_is_our_png = opening_with(rb"(?s)\x89PNG.*Software\0Matplotlib.*pHYs\0\0\x13\xfe")


@dataclass(frozen=True)
class Chart:
    """A figure. `stem` is its path in the leaderboard's folder, without an extension.

    `files` are those that are yet to be written.
    """

    title: str
    caption: str
    stem: str
    png: bytes
    files: Mapping[Path, bytes]
    shows_rows: bool = False


def file_name(title: str, context: str = "") -> str:
    mark = hashlib.sha256(f"{title}\n{context}".encode()).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', title).strip('-')[:40] or 'x'}-{mark}"


def is_our_figure(path: Path) -> bool:
    """Whether it is as `plotting.rendered` makes them: a PNG of its density, or an undated PDF."""
    if path.suffix == ".png":
        return _is_our_png(path)
    content = path.read_bytes()
    return b"/Creator (Matplotlib" in content and b"/CreationDate" not in content


def earlier_figures(out: Path) -> Marks:
    """The files that have a name which a ranking gives. Any other is left alone."""
    files = sorted(out.glob("figures/*/*"))
    return {f: is_our_figure for f in files if _OUR_FIGURE.fullmatch(f"{f.parent.name}/{f.name}")}
