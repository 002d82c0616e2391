"""``leaderboard.tex``: a table per track that needs no package and fits an article's page."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

from lifelong_fair.boards.ranking.columns import OVERALL, Row
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.noise_tests import BETTER, UNTESTED
from lifelong_fair.boards.ranking.row import FLOOR, SEES_GROUP, UPPER_BOUND
from lifelong_fair.boards.report.display import (
    GAP,
    INTERVAL,
    TrackViews,
    View,
    has_area,
    what_the_area_is,
)
from lifelong_fair.markup import latex_text
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import SCORE, Jackknifed

T = TypeVar("T")
_FIGURES = {"fair": SCORE, "acc.": "balanced_accuracy", "gap": GAP}
_KIND_MARKS = {SEES_GROUP: "g", UPPER_BOUND: "u", FLOOR: "f"}
_BEATEN = r"\dagger"
_MARKS = {
    "t": "needs the task to predict",
    "g": "sees the group",
    "u": "an upper bound",
    "f": "a floor",
    _BEATEN: "an upper bound that is beaten",
    r"\ddagger": "fewer seeds or settings than others, or failed runs",
    r"\ast": "a noisy gap",
}
# What the article class's 345 by 550 points hold in \scriptsize, beside the caption.
_ACROSS, _LINES, _LINES_OF_HEADING, _LETTERS = 3, 56, 3, 21
_WIDE_LETTER = re.compile(r"[A-Zmw%&#@]")


@dataclass(frozen=True)
class _Group:
    """The columns of one benchmark, or of the mean."""

    heading: str
    rows: dict[str, Row]
    bold: set[str]


def latex(tracks: Sequence[TrackViews], focus: Focus) -> str:
    floats = (one for track in tracks for one in _floats(track, focus))
    return "\n".join(line for at, one in enumerate(floats, 1) for line in _float(at, *one))


def _floats(track: TrackViews, focus: Focus) -> Iterator[tuple[str, str, int]]:
    """Each page's caption, its blocks of benchmarks one under another, and a block's width."""
    rows = [r for r in track.overall.rows if r["strategy"] in focus.chosen or not focus.chosen]
    if not rows:
        return
    titles = {row["strategy"] for row in rows}
    groups = [group for view in track.shown if (group := _group(view, titles)).rows]
    across = _shared_out(groups, [1] * len(groups), _ACROSS)
    down = _shared_out(rows, list(map(_height, rows)), _LINES - _LINES_OF_HEADING)
    blocks = list(product(across, down))
    heights = [_LINES_OF_HEADING + sum(map(_height, part)) for _, part in blocks]
    width = min(_ACROSS, len(groups))
    for at, page in enumerate(_shared_out(blocks, heights, _LINES)):
        body = "\n".join(line for block in page for line in _block(*block))
        yield _caption(track, groups, body, is_continued=at > 0), body, width


def _group(view: View, titles: set[str]) -> _Group:
    rows, bold = {row["strategy"]: row for row in view.rows if row["strategy"] in titles}, set()
    is_tested = any(pair["frontier_verdict"] != UNTESTED for pair in view.pairs.values())
    for _, own in view.by_kind():
        field = [row for row in own if row["strategy"] in rows and row["frontier_rank"]]
        # Alone in its kind, a row has beaten nobody.
        for row in field if len(field) > 1 else ():
            if row[AREA] == field[0][AREA] or (is_tested and view.verdict(field[0], row) != BETTER):
                bold.add(row["strategy"])
    name = f"mean: {view.part}" if view.boards else view.benchmark
    name = "mean" if view.benchmark == OVERALL else latex_text(_shortened(name))
    return _Group(name + _marked([r"\ast"] * view.is_noisy), rows, bold)


def _shared_out(items: Sequence[T], sizes: Sequence[int], most: int) -> Iterator[list[T]]:
    """In order, in parts whose sizes add up to `most` at most."""
    part: list[T] = []
    total = 0
    for item, size in zip(items, sizes, strict=True):
        if part and total + size > most:
            yield part
            part, total = [], 0
        part.append(item)
        total += size
    yield part


def _float(number: int, caption: str, body: str, width: int) -> Iterator[str]:
    group = r"@{\hspace{5pt}\extracolsep{\fill}}l@{\extracolsep{0pt}\hspace{2.5pt}}"
    group += r"@{\hspace{3pt}}".join("r" * len(_FIGURES))
    yield from (r"\begin{table*}[tp]", r"\centering", rf"\caption{{\footnotesize {caption}}}")
    yield rf"\label{{tab:leaderboard-{number}}}"
    yield r"\smallskip\scriptsize"
    share = (1 + width) / (1 + _ACROSS)
    yield rf"\begin{{tabular*}}{{{share:g}\textwidth}}{{@{{}}l{group * width}@{{}}}}"
    yield from (body, r"\hline", r"\end{tabular*}", r"\end{table*}", "")


def _block(groups: list[_Group], lines: list[Row]) -> Iterator[str]:
    span = 1 + len(_FIGURES)
    headings = (rf"\multicolumn{{{span}}}{{c}}{{{group.heading}}}" for group in groups)
    yield r"\hline"
    yield " & ".join([r"\rule{0pt}{9pt}", *headings]) + r" \\"
    yield " & ".join(["strategy", *["area", *_FIGURES] * len(groups)]) + r" \\ \hline"
    for at, line in enumerate(lines):
        cells = (cell for group in groups for cell in _cells(group, line["strategy"]))
        yield " & ".join([_name(line, is_first=not at), *cells]) + r" \\"


def _name_lines(line: Row) -> list[str]:
    """A long name is broken after its punctuation, since it may have no spaces."""
    words = re.findall(r"[^ _(,]*.", " ".join(line["strategy"].split()))
    room = _LETTERS - len(_name_marks(line))
    pieces = [piece for word in words for piece in _fitted(word, room)]
    return _fitted(pieces, room)


def _fitted(pieces: Sequence[str], room: int) -> list[str]:
    """Joined into lines of so many letters. A wide letter counts as two."""
    widths = [len(piece) + len(_WIDE_LETTER.findall(piece)) for piece in pieces]
    return ["".join(part) for part in _shared_out(pieces, widths, room)]


def _height(line: Row) -> int:
    return len(_name_lines(line))


def _name_marks(line: Row) -> list[str]:
    marks = ["t"] * ("task" in line["predicts_from"]) + [*_KIND_MARKS.get(line["kind"], "")]
    return marks + [r"\ddagger"] * line["incomplete"]


def _name(line: Row, is_first: bool) -> str:
    *earlier, last = map(latex_text, _name_lines(line))
    start = r"\rule{0pt}{7pt}" * is_first + "".join(rf"{part} \\ \ " for part in earlier)
    return start + last + _marked(_name_marks(line))


def _shortened(name: str) -> str:
    """The end stays, since it often tells two benchmarks apart."""
    if len(_fitted(name, _LETTERS)) == 1:
        return name
    start, end = (_fitted(text, _LETTERS // 2)[0] for text in (name, name[::-1]))
    return f"{start}...{end[::-1]}"


def _cells(group: _Group, title: str) -> list[str]:
    if not (row := group.rows.get(title, {})) or not has_area(row):
        return [rf"\multicolumn{{{1 + len(_FIGURES)}}}{{c}}{{{row.get('status', '--')}}}"]
    # From its parts, since the table's own ends stop at 0 and 1.
    value, low, _ = Jackknifed(row[AREA], row[f"{AREA}_se"], row[f"{AREA}_df"]).area_estimate.ends
    area = _number(value)
    spread = "" if math.isnan(low) else rf"{{\tiny$\pm${_number(value - low)}}}"
    # In the space before its column, which has no room to grow.
    mark = rf"\llap{{{_marked([_BEATEN])}}}" if row["frontier_beaten"] else ""
    area = rf"\textbf{{{area}}}" if title in group.bold else area
    return [mark + area + spread, *(_number(row[name]) for name in _FIGURES.values())]


def _number(value: float) -> str:
    return "--" if math.isnan(value) else f"{value:.3f}".removeprefix("0")


def _marked(marks: Sequence[str]) -> str:
    """Smashed, or their rows would be taller than the rest."""
    return "".join(rf"\smash{{$^{{{mark}}}$}}" for mark in marks)


def _caption(track: TrackViews, groups: list[_Group], body: str, is_continued: bool) -> str:
    seeds = {row["seeds"] for group in groups for row in group.rows.values()} - {0}
    count = " to ".join(map(str, sorted({min(seeds, default=0), max(seeds, default=0)})))
    tested = (
        f"After ± is the longer side of its interval, from {count} seeds. {INTERVAL} "
        "Bold: the best of its kind, and those not shown to be behind it (paired t-tests, "
        "Holm-adjusted over all pairs that were run), so a noisy row can be bold below a steady "
        "one that is not."
    )
    untested = "One seed gives no interval and no test, so bold is only the highest of its kind."
    words = (
        f"{what_the_area_is(track.objective)} {untested if seeds <= {1} else tested} Beside the "
        f"area are the fair accuracy at a budget of {track.objective.budget:g}, the balanced "
        "accuracy and the corrected gap of the setting chosen on validation rows."
    )
    words = " ".join([words, *track.overall.caveats(), track.overall.doubts])
    used = [f"{_marked([m])}: {text}." for m, text in _MARKS.items() if _marked([m]) in body]
    start = f"Frontier area: {track.title}{', continued' * is_continued}."
    return " ".join([latex_text(start), *[latex_text(words)] * (not is_continued), *used])
