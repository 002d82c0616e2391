"""The caption of a paper's table: what each column, interval and bold figure means."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lifelong_fair.boards.ranking.columns import FORGETTING
from lifelong_fair.boards.report.display import INTERVAL, LIVE_FORGETTING, View, what_the_area_is
from lifelong_fair.boards.report.paper_columns import PEAKS, SECONDS, PaperColumn
from lifelong_fair.boards.report.paper_sheet import Sheet
from lifelong_fair.errors import listed
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import KINKED, SCORE
from lifelong_fair.store.compact import COMPACT


def title_of(sheet: Sheet) -> str:
    words = sheet.columns[0].words
    return f"{words[0].upper()}{words[1:]}: {sheet.views.title}"


def caption_of(sheet: Sheet, with_intervals: Sequence[PaperColumn]) -> str:
    seeds = {panel.rows[title]["seeds"] for panel in sheet.panels for title in panel.figures}
    noise = ["One seed gives no interval and no test, so nothing is bold."] * len(seeds)
    if max(seeds, default=0) > 1:
        count = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
        noise = [f"Figures are from {count} seeds.", *_intervals(with_intervals), *_bold(sheet)]
    shown = _as_shown(sheet.views.overall, {row["strategy"] for row in sheet.rows})
    return " ".join([*_columns(sheet), *noise, *shown.caveats(), shown.doubts])


def _as_shown(view: View, titles: set[str]) -> View:
    """So that no caveat is about a row that is left out."""
    boards = [own for board in view.boards if (own := _as_shown(board, titles)).rows]
    return replace(view, rows=[r for r in view.rows if r["strategy"] in titles], boards=boards)


def _columns(sheet: Sheet) -> Iterator[str]:
    objective, metrics = sheet.views.objective, {one.metric for one in sheet.columns}
    if AREA in metrics:
        yield what_the_area_is(objective)
    if others := [one for one in sheet.columns if one.metric != AREA]:
        each = (f"{c.words} ({c.heading})" + f", {c.meaning}" * bool(c.meaning) for c in others)
        yield f"Of the setting chosen on validation rows: {'; '.join(each)}."
    if SCORE in metrics:
        yield f"The budget is {objective.budget:g}."
    if FORGETTING in metrics and sheet.track.protocol.get("scored") == "live":
        yield LIVE_FORGETTING
    if metrics & {*PEAKS} and len(sheet.track.boards) > 1:
        yield "Under a mean, memory is the most on any benchmark."
    figures = (own.values() for panel in sheet.panels for own in panel.figures.values())
    if any(math.isnan(one.ends[0]) for own in figures for one in own):
        yield "A dash is a figure that is undefined or was not recorded."
    rows = [row for own in sheet.board_rows().values() for row in own]
    archived = {COMPACT in record for row in rows for record in row.records.values()}
    if SECONDS in metrics and len(archived) > 1:
        yield "The published rows were timed on another machine."


def _intervals(columns: Sequence[PaperColumn]) -> Iterator[str]:
    if metrics := {one.metric for one in columns}:
        yield "After ± is the longer side of the 95% interval."
    if AREA in metrics:
        yield INTERVAL.replace("The 95%", "The area's")
    if metrics - {AREA}:
        which = "The others" if AREA in metrics else "These"
        yield f"{which} have Nadeau and Bengio's correction for splits of one dataset."


def _bold(sheet: Sheet) -> Iterator[str]:
    tested = [one for one in sheet.columns if one.is_tested]
    kinked = [one.words for one in tested if one.metric in KINKED]
    holm = "paired t-tests at 5%, Holm-adjusted over all pairs that were run"
    interval = f"for {' and '.join(kinked)}, each difference's 95% interval excludes 0"
    if how := [holm] * (len(kinked) < len(tested)) + [interval] * bool(kinked):
        yield (
            "Bold: ahead, beyond noise, of all others in its column between the same two rules "
            f"({'; '.join(how)}). If none is, none is bold."
        )
    if tested and (untested := [one.heading for one in sheet.columns if not one.is_tested]):
        yield f"Not tested: {listed(untested).removesuffix('.')}."
