"""The docs' tables of scores."""

from collections.abc import Iterable, Sequence

from lifelong_fair.objectives.estimates import SCORE
from lifelong_fair.objectives.frontier_area import AREA
from lifelong_fair.ranking.columns import Row
from lifelong_fair.ranking.entry import BLIND
from lifelong_fair.report.display import (
    GAP,
    WORST_GAP,
    Column,
    TrackViews,
    View,
    cell_text,
    has_area,
)

_DETAILS = (
    *(AREA, "interval", "could_rank", SCORE, "score_interval", "balanced_accuracy"),
    *(GAP, "positive_rate", "dp_ratio", WORST_GAP, "seeds"),
)


def headline(track: TrackViews) -> str:
    sources = (f"on {board.benchmark}" for board in track.boards)
    columns = _columns(track.overall, ["interval", "could_rank", SCORE, *sources])
    header = ["strategy", "predicts from", "frontier area", *(one.heading for one in columns)]
    rows = (
        [
            _label(row),
            row["predicts_from"],
            f"**{row[AREA]:.3f}**",
            *(cell_text(row, column) for column in columns),
        ]
        for row in filter(has_area, track.overall.rows)
    )
    return markdown(header, rows, text_columns=2)


def in_detail(boards: Sequence[View]) -> str:
    """A table per board, folded, with what must stand beside a score."""
    return "\n".join(map(_folded, boards)) or "None is published."


def _folded(board: View) -> str:
    columns = _columns(board, _DETAILS)
    rows = (
        [_label(row), *(cell_text(row, column) for column in columns)]
        for row in filter(has_area, board.rows)
    )
    table = markdown(["strategy", *(one.heading for one in columns)], rows, 1)
    return f"<details><summary>{board.benchmark}</summary>\n\n{table}\n\n</details>"


def _columns(view: View, sources: Sequence[str]) -> list[Column]:
    return [column for column in view.columns if column.source in sources]


def _label(row: Row) -> str:
    return f"`{row['strategy']}`" + ("" if row["kind"] == BLIND else f" ({row['kind']})")


def markdown(header: list[str], rows: Iterable[list[str]], text_columns: int) -> str:
    rule = "|---" * text_columns + "|--:" * (len(header) - text_columns) + "|"
    first, *rest = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, rule, *rest])
