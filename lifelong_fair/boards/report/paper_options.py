"""The options of ``lifelong-fair paper``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from lifelong_fair.boards.grid.suite import MANY

_Names = Annotated[tuple[str, ...], MANY, Field(min_length=1)]
_Inches = Annotated[float, Field(ge=2.5, le=20)]


@dataclass(frozen=True, kw_only=True)
class PaperOptions:
    """What the table and the figures show, and the room that they have.

    Parameters
    ----------
    strategies
        The rows. The default is your own, the five best others, and the best upper bound.
    benchmarks
        The streams, in this order. The default is all.
    columns
        Any of area, fair_accuracy, balanced_accuracy, accuracy, auc, gap, uncorrected_gap,
        worst_gap, dp_ratio, positive_rate, probe_auc, forgetting, forgetting_accuracy,
        forward_transfer, memory, kept_rows and time. The default is area, balanced_accuracy,
        gap, forgetting and memory.
    intervals
        Give every column its interval, and not only the first.
    column_width
        Of the paper, in inches. The figures are this wide.
    text_width
        Of the paper, in inches. A table that is wider goes on below.
    out
        A folder for the files. The default is paper, inside the leaderboard's.
    """

    strategies: _Names | None = None
    benchmarks: _Names | None = None
    columns: _Names = ("area", "balanced_accuracy", "gap", "forgetting", "memory")
    intervals: bool = False
    column_width: _Inches = 3.15
    text_width: _Inches = 4.77
    out: Path | None = None
