"""What all figures share. None touches pyplot, so a caller's own figures and backend are safe."""

import math
import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
FIGURE_KINDS = ("pdf", "png")
_MOST_NAMES = 24


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def literal(text: object, most: int = 40) -> str:
    """A user's name as a label: not mathematics, not hidden from a legend, and not too long."""
    name = " ".join(str(text).split())
    # The version is what tells it from its namesake.
    name = name if len(name) <= most else name.replace(" (version ", " (v")
    name = name if len(name) <= most else f"{name[: most - 1]}…"
    return (" " if name.startswith("_") else "") + name.replace("$", r"\$")


def name_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Up the side. Of many names, only so many as there is room for."""
    at = range(0, len(names), max(1, math.ceil(len(names) / _MOST_NAMES)))
    axes.set_yticks(at, [literal(names[one], 22) for one in at], fontsize=8)


def legend_below(figure: Figure, columns: int) -> None:
    """One legend for all panels, with each label once."""
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        artists, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, artists, strict=True))
    legend: Any = figure.legend  # Its stubs lack the places outside the axes.
    legend(handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False)


def rendered(figure: Figure, kind: str) -> bytes:
    """The same figure gives the same bytes. `is_our_figure` knows them by `dpi` and `undated`."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = BytesIO()
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    # Journals refuse Type 3 fonts.
    with (
        rc_context({"pdf.fonttype": 42, "svg.hashsalt": "lifelong_fair"}),
        warnings.catch_warnings(),
    ):
        # The default font lacks some scripts, and would warn once per letter.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(buffer, format=kind, dpi=130, metadata=undated)
    return buffer.getvalue()


def figure_files(figure: Figure, stem: Path) -> dict[Path, bytes]:
    return {Path(f"{stem}.{kind}"): rendered(figure, kind) for kind in FIGURE_KINDS}
