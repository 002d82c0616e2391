"""What a paper shows of one track: the chosen rows' figures, on each board and over several."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from lifelong_fair.boards.ranking.columns import Row
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.row import BLIND, KINDS, SEES_GROUP, UPPER_BOUND, BoardRow
from lifelong_fair.boards.ranking.sorting import Track
from lifelong_fair.boards.ranking.standings import on_every
from lifelong_fair.boards.report.display import TrackViews, View, has_area
from lifelong_fair.boards.report.paper_columns import PaperColumn
from lifelong_fair.metrics.intervals import Estimate

_LEADERS = 5


@dataclass(frozen=True)
class Panel:
    """One board, or a mean. `figures` are by title and column; `ahead` are pairs of those."""

    view: View
    rows: dict[str, Row]
    figures: dict[str, dict[PaperColumn, Estimate]]
    ahead: set[tuple[str, PaperColumn]]


@dataclass(frozen=True)
class Sheet:
    """`rows` are those of the track's summary, which is the first of several `panels`."""

    track: Track
    views: TrackViews
    columns: Sequence[PaperColumn]
    rows: list[Row]
    panels: list[Panel]

    @classmethod
    def of(
        cls, track: Track, views: TrackViews, titles: Collection[str], own: Sequence[PaperColumn]
    ) -> "Sheet":
        rows = [row for row in views.overall.rows if row["strategy"] in titles]
        kinds = {row["strategy"]: row["kind"] for row in rows}
        panels = (_panel(track, view, kinds, own) for view in views.shown)
        return cls(track, views, own, rows, [panel for panel in panels if panel.rows])

    def board_rows(self) -> dict[str, list[BoardRow]]:
        """By benchmark, those that have runs, in the order of `rows`."""
        found = {}
        for board in self.track.boards:
            own = {row.title: row for row in board.rows if row.records}
            found[board.benchmark] = [own[r["strategy"]] for r in self.rows if r["strategy"] in own]
        return found


def _panel(
    track: Track, view: View, kinds: Mapping[str, str], columns: Sequence[PaperColumn]
) -> Panel:
    """`kinds` are by title. A row is set only against those of its own."""
    benchmarks = {one.benchmark for one in view.boards or [view]}
    field = on_every([board for board in track.boards if board.benchmark in benchmarks])
    rows = {row["strategy"]: row for row in view.rows if row["strategy"] in kinds}
    scored = [title for title, row in rows.items() if title in field and has_area(row)]
    figures = {title: {one: one.figure(field[title]) for one in columns} for title in scored}
    ahead = {
        (best, column)
        for kind in (BLIND, SEES_GROUP)
        for column in columns
        if (best := column.ahead(field, (t for t in scored if kinds[t] == kind)))
    }
    return Panel(view, rows, figures, ahead)


def few_of(track: Track, focus: Focus) -> frozenset[str]:
    """As many as a figure holds: those chosen; or the user's own, the leaders and a bound."""
    if focus.chosen:
        return focus.chosen
    by_title: dict[str, list[BoardRow]] = {}
    for row in (row for board in track.boards for row in board.rows if row.area_is_comparable):
        by_title.setdefault(row.title, []).append(row)

    def place(rows: list[BoardRow]) -> tuple[int, int, float]:
        return KINDS.index(rows[0].kind), -len(rows), -fmean(row.area.value for row in rows)

    others = [own[0] for own in sorted(by_title.values(), key=place)]
    others = [row for row in others if row.title not in focus.titles]
    leaders = [row.title for row in others if row.kind in (BLIND, SEES_GROUP)][:_LEADERS]
    bound = [row.title for row in others if row.kind == UPPER_BOUND][:1]
    every = frozenset(row.title for board in track.boards for row in board.rows)
    return every & focus.titles.union(leaders, bound) or every
