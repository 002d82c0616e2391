"""The docs' tables of scores."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lifelong_fair.metrics.estimates import Estimate, mean_of_independent
from lifelong_fair.ranking.boards import Board
from lifelong_fair.ranking.entry import BLIND, KINDS, Entry

_DETAILS = {
    "balanced accuracy": "balanced_accuracy",
    "corrected gap": "dp_gap_corrected",
    "worst task's gap": "dp_gap_worst_task",
    "parity ratio": "dp_ratio",
}


class Line(NamedTuple):
    """One strategy, with an entry per board."""

    entries: list[Entry]
    mean: Estimate

    @property
    def label(self) -> str:
        first = self.entries[0]
        return f"`{first.title}`" + ("" if first.kind == BLIND else f" ({first.kind})")


def lines_of(boards: Sequence[Board]) -> list[Line]:
    """Those with a score on every board; by kind, and then best first."""
    scored = [{e.title: e for e in board.entries if e.is_comparable} for board in boards]
    rows = (
        [one[title] for one in scored] for title in scored[0] if all(title in s for s in scored)
    )
    lines = [Line(row, mean_of_independent([entry.score for entry in row])) for row in rows]
    return sorted(lines, key=lambda one: (KINDS.index(one.entries[0].kind), -one.mean.ends[0]))


def headline(boards: Sequence[Board]) -> str:
    header = ["strategy", "predicts from", "mean", *(board.benchmark for board in boards)]
    rows = [
        [
            line.label,
            line.entries[0].predicts_from,
            f"**{line.mean.value:.3f}**",
            *(f"{entry.score.value:.3f}" for entry in line.entries),
        ]
        for line in lines_of(boards)
    ]
    return _markdown(header, rows, text_columns=2)


def in_detail(boards: Sequence[Board]) -> str:
    """A table per board, folded, with what must stand beside a score."""
    return "\n".join(map(_folded, boards)) or "None is published."


def _folded(board: Board) -> str:
    rows = [
        [
            line.label,
            f"{entry.score.value:.3f}",
            "" if entry.score.low is None else "{:.3f} to {:.3f}".format(*entry.score.ends[1:]),
            *(
                f"{entry.estimates[name].ends[0]:.3f}".replace("nan", "")
                for name in _DETAILS.values()
            ),
            str(len(entry.records)),
        ]
        for line in lines_of([board])
        for entry in line.entries
    ]
    table = _markdown(["strategy", "score", "95% interval", *_DETAILS, "seeds"], rows, 1)
    return f"<details><summary>{board.benchmark}</summary>\n\n{table}\n\n</details>"


def _markdown(header: list[str], rows: Iterable[list[str]], text_columns: int) -> str:
    rule = "|---" * text_columns + "|--:" * (len(header) - text_columns) + "|"
    first, *rest = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, rule, *rest])
