"""The docs' tables of scores."""

from collections.abc import Iterable, Sequence

from lifelong_fair.boards.ranking.columns import Row
from lifelong_fair.boards.ranking.row import BLIND
from lifelong_fair.boards.report.display import GAP, Column, TrackViews, View, cell_text, has_area
from lifelong_fair.metrics.frontier_area import AREA

NOTHING = "None is published."
_HEADLINE = ("parity_shift", "blind_shift", "gap_replay", "faruli", "source_only", "constant")
_BESIDE_THE_AREA = ("interval", "could_rank", "balanced_accuracy", GAP, "positive_rate")


def means(track: TrackViews) -> str:
    """With what must stand beside a score."""
    columns = _columns(track.overall, _BESIDE_THE_AREA)
    header = ["strategy", "predicts from", "frontier area", *(one.heading for one in columns)]
    rows = [
        [
            _label(row),
            row["predicts_from"],
            f"**{row[AREA]:.3f}**",
            *(cell_text(row, column) for column in columns),
            _seeds(row["strategy"], track),
        ]
        for row in filter(has_area, track.overall.rows)
    ]
    return markdown([*header, "seeds"], rows, text_columns=2) if rows else NOTHING


def headline(track: TrackViews) -> str:
    """A few rows of `means`, for the README."""
    columns = _columns(track.overall, ("interval", "balanced_accuracy", GAP))
    rows = (
        [_label(row), f"**{row[AREA]:.3f}**", *(cell_text(row, column) for column in columns)]
        for row in track.overall.rows
        if row["strategy"] in _HEADLINE
    )
    header = ["strategy", "frontier area", *(one.heading for one in columns)]
    return markdown(header, rows, text_columns=1)


def areas(track: TrackViews) -> str:
    """A column per benchmark."""
    columns = _columns(track.overall, [f"on {board.benchmark}" for board in track.boards])
    rows = (
        [_label(row), *(cell_text(row, column) for column in columns)] for row in track.overall.rows
    )
    return markdown(["strategy", *(one.heading for one in columns)], rows, text_columns=1)


def _seeds(title: str, track: TrackViews) -> str:
    counts = [row["seeds"] for one in track.boards for row in one.rows if row["strategy"] == title]
    return " to ".join(map(str, sorted({min(counts), max(counts)})))


def _columns(view: View, sources: Sequence[str]) -> list[Column]:
    return [column for column in view.columns if column.source in sources]


def _label(row: Row) -> str:
    return f"`{row['strategy']}`" + ("" if row["kind"] == BLIND else f" ({row['kind']})")


def markdown(header: list[str], rows: Iterable[list[str]], text_columns: int) -> str:
    rule = "|---" * text_columns + "|--:" * (len(header) - text_columns) + "|"
    first, *rest = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, rule, *rest])
