"""The files of a leaderboard's figures."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_OUR_FIGURE = re.compile(
    r"(frontier|ranks|tradeoff|stream|steps-\w+|order-.*-[0-9a-f]{6})\.(png|pdf)"
)


@dataclass(frozen=True)
class Chart:
    """A saved figure. `stem` is its path in the leaderboard's folder, without an extension."""

    title: str
    caption: str
    stem: str
    png: bytes
    shows_rows: bool = False


def file_name(title: str, context: str = "") -> str:
    mark = hashlib.sha256(f"{title}\n{context}".encode()).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', title).strip('-')[:40] or 'x'}-{mark}"


def remove_stale(out: Path, charts: Sequence[Chart]) -> None:
    """An earlier ranking's figures would pass for this one's. A t-SNE depends on the data alone."""
    current = {out / chart.stem for chart in charts}
    for file in out.glob("figures/*/*"):
        if _OUR_FIGURE.fullmatch(file.name) and file.with_suffix("") not in current:
            file.unlink()
