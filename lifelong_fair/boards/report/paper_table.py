"""A track's table in LaTeX. It needs no package, and is broken into blocks to fit a page."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise, product
from typing import NamedTuple, TypeVar

from rich.filesize import decimal

from lifelong_fair.boards.ranking.columns import OVERALL, Row
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.row import FLOOR, SEES_GROUP, UPPER_BOUND
from lifelong_fair.boards.ranking.sorting import Track
from lifelong_fair.boards.report.display import TrackViews
from lifelong_fair.boards.report.paper_caption import caption_of, title_of
from lifelong_fair.boards.report.paper_columns import (
    BYTES,
    COSTS,
    KEPT,
    SECONDS,
    PaperColumn,
    columns_named,
)
from lifelong_fair.boards.report.paper_options import PaperOptions
from lifelong_fair.boards.report.paper_sheet import Panel, Sheet
from lifelong_fair.errors import ConfigError
from lifelong_fair.markup import latex_text
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import SCORE
from lifelong_fair.store.grid_cells import FINISHED

T = TypeVar("T")
_OF_A_BOARD = PaperOptions(columns=(AREA, SCORE, "balanced_accuracy", "gap"))
_KIND_MARKS = {SEES_GROUP: "g", UPPER_BOUND: "u", FLOOR: "f"}
_BEATEN = r"\dagger"
_MARKS = {
    "t": "needs the task to predict",
    "g": "sees the group",
    "u": "an upper bound, never bold",
    "f": "a floor, never bold",
    _BEATEN: "an upper bound that is beaten",
    r"\ddagger": "fewer seeds or settings than others, or failed runs",
    r"\ast": "a noisy gap",
}
# Lengths are in points, of Computer Modern in \scriptsize, which is wider than Times.
_LETTERS = {
    **dict.fromkeys(".,:;'il", 2.3),
    **dict.fromkeys("fj _()-", 2.8),
    **dict.fromkeys("rst", 3.2),
    **dict.fromkeys("0123456789aceogz$^/", 4.0),
    **dict.fromkeys("bdhknpquvxy", 4.4),
}
_WIDE, _WIDEST = 6.4, 8.1
_BOLD, _TINY, _SMALL = 1.14, 0.86, 1.17
_INCH, _NAME, _HEADING, _MARK = 72.27, 76, 84, 4.5
_BETWEEN_COLUMNS, _BETWEEN_PANELS, _SMALL_STRETCH, _MOST_STRETCH = 2.7, 4.5, 1.8, 2.8
# In lines: an article's page, the most in larger type, and a block's head less its benchmarks.
_PAGE, _SMALL_LINES, _LINES_ABOVE = 63, 28, 2
_LETTERS_OF_A_LINE = 76  # Of a caption.


class _Cell(NamedTuple):
    latex: str
    width: float


@dataclass(frozen=True)
class _Layout:
    """So many panels go `across`. The spaces between columns are `stretch` times the least."""

    across: int
    environment: str
    size: str
    stretch: float


def latex(tracks: Sequence[Track], shown: Sequence[TrackViews], focus: Focus) -> str:
    """``leaderboard.tex``."""
    floats, numbers = [], count(1)
    for track, views in zip(tracks, shown, strict=True):
        titles = focus.chosen or {row["strategy"] for row in views.overall.rows}
        # Bold is wider, and with more of it three benchmarks would not fit across a page.
        area, *rest = columns_named(_OF_A_BOARD.columns, views.objective.criterion)
        columns = [area, *(replace(column, is_tested=False) for column in rest)]
        if (sheet := Sheet.of(track, views, titles, columns)).rows:
            floats.append(table(sheet, _OF_A_BOARD, (f"leaderboard-{n}" for n in numbers)))
    return "\n".join(floats)


def table(sheet: Sheet, options: PaperOptions, labels: Iterator[str]) -> str:
    """A float for each page."""
    with_intervals = sheet.columns if options.intervals else sheet.columns[:1]
    with_intervals = [one for one in with_intervals if one.metric not in COSTS]
    cells = [_cells(panel, with_intervals) for panel in sheet.panels]
    layout, columns = _layout(sheet, cells, options), len(sheet.columns)
    places, explained = range(len(cells)), caption_of(sheet, with_intervals)
    room = max(_PAGE / 4, _PAGE - len(explained) / _LETTERS_OF_A_LINE)
    across = [places[at : at + layout.across] for at in places[:: layout.across]]
    above = _LINES_ABOVE + max(len(_heading_lines(panel)) for panel in sheet.panels)
    down = _shared_out(sheet.rows, list(map(_height, sheet.rows)), room - above)
    blocks = list(product(across, down))
    heights = [above + sum(map(_height, rows)) for _, rows in blocks]
    lines: list[str] = []
    for number, page in enumerate(_shared_out(blocks, heights, room)):
        body = "\n".join(line for block in page for line in _block(sheet, cells, *block))
        words = ", continued." if number else f". {explained}"
        used = (f"{_marked([m])}: {text}." for m, text in _MARKS.items() if _marked([m]) in body)
        caption = " ".join([latex_text(title_of(sheet) + words), *used])
        lines += _float(next(labels), caption, body, layout, columns)
    return "\n".join(lines)


def _layout(sheet: Sheet, cells: list[dict[str, list[_Cell]]], options: PaperOptions) -> _Layout:
    """In one column if it fits there, and in the larger type that fits."""
    headings = [_Cell("", _width(column.heading)) for column in sheet.columns]
    by_column = zip(headings, *(own for panel in cells for own in panel.values()), strict=True)
    figures = sum(max(cell.width for cell in column) for column in by_column)
    inner = _BETWEEN_COLUMNS * (len(sheet.columns) - 1)
    figures = max(figures, *(_heading(panel).width - inner for panel in sheet.panels))
    names = max(_width("strategy"), *map(_name_width, sheet.rows))
    spaces, panels = inner + _BETWEEN_PANELS, len(cells)
    sizes = {"small": _SMALL} if sum(map(_height, sheet.rows)) <= _SMALL_LINES else {}
    rooms = {"table": options.column_width, "table*": max(options.text_width, options.column_width)}
    wholes = product(rooms, (sizes | {"scriptsize": 1}).items(), [panels])
    parts = product(["table*"], [("scriptsize", 1.0)], range(panels - 1, 0, -1))
    for environment, (size, scale), most in (*wholes, *parts):
        across = math.ceil(panels / math.ceil(panels / most))
        stretch = (
            (_INCH * rooms[environment] - scale * (names + across * figures)) / across / spaces
        )
        if stretch >= (_SMALL_STRETCH if size == "small" else 1):
            return _Layout(across, environment, size, min(stretch, _MOST_STRETCH))
    raise ConfigError(
        f"These columns need {(names + figures + spaces) / _INCH + 0.05:.1f} inches, and the text "
        f"has {rooms['table*']:g}. Choose fewer --columns, or give your paper's --text-width."
    )


def _float(label: str, caption: str, body: str, layout: _Layout, columns: int) -> Iterator[str]:
    before, between = (
        rf"@{{\hspace{{{math.floor(10 * least * layout.stretch) / 10}pt}}}}"
        for least in (_BETWEEN_PANELS, _BETWEEN_COLUMNS)
    )
    yield from (rf"\begin{{{layout.environment}}}[tp]", r"\centering")
    yield from (rf"\caption{{\footnotesize {caption}}}", rf"\label{{tab:{label}}}")
    yield rf"\smallskip\{layout.size}"
    panel = before + between.join("r" * columns)
    yield rf"\begin{{tabular}}{{@{{}}l{panel * layout.across}@{{}}}}"
    yield from (body, r"\hline", r"\end{tabular}", rf"\end{{{layout.environment}}}", "")


def _block(
    sheet: Sheet, cells: list[dict[str, list[_Cell]]], places: range, rows: list[Row]
) -> Iterator[str]:
    def spanning(text: str) -> str:
        return rf"\multicolumn{{{len(sheet.columns)}}}{{@{{}}c@{{}}}}{{{text}}}"

    headings = (spanning(_heading(sheet.panels[at]).latex) for at in places)
    yield r"\hline"
    yield " & ".join([r"\rule{0pt}{2.8ex}", *headings]) + r" \\"
    yield " & ".join(["strategy", *[one.heading for one in sheet.columns] * len(places)]) + r" \\"
    for above, row in pairwise([{"kind": None}, *rows]):
        title, is_first = row["strategy"], row["kind"] != above["kind"]
        own = (
            " & ".join(cell.latex for cell in cells[at].get(title, ()))
            or spanning(_why_blank(sheet.panels[at].rows.get(title, {})))
            for at in places
        )
        yield from [r"\hline"] * is_first
        yield " & ".join([r"\rule{0pt}{2.3ex}" * is_first + _name(row), *own]) + r" \\"


def _why_blank(row: Row) -> str:
    status = str(row.get("status", "--"))
    return "no rank" if status == FINISHED else status


def _cells(panel: Panel, with_intervals: Sequence[PaperColumn]) -> dict[str, list[_Cell]]:
    return {
        title: [_cell(panel, title, column, column in with_intervals) for column in figures]
        for title, figures in panel.figures.items()
    }


def _cell(panel: Panel, title: str, column: PaperColumn, has_interval: bool) -> _Cell:
    value, low, high = panel.figures[title][column].ends
    text = _number(value, column.metric)
    code, width = latex_text(text), _width(text)
    if (title, column) in panel.ahead:
        code, width = rf"\textbf{{{code}}}", _BOLD * width
    if has_interval and not math.isnan(low + high):
        spread = f"±{_number(max(value - low, high - value))}"
        code, width = rf"{code}{{\tiny{latex_text(spread)}}}", width + _TINY * _width(spread)
    if column.metric == AREA and panel.rows[title]["frontier_beaten"]:
        # In the space before its column, which has no room to grow.
        code = rf"\llap{{{_marked([_BEATEN])}}}{code}"
    return _Cell(code, width)


def _number(value: float, metric: str = "") -> str:
    if math.isnan(value):
        return "\N{EN DASH}"
    if metric == BYTES:
        return re.sub("bytes?", "B", decimal(int(value)))
    if metric == KEPT:
        return f"{value:,.0f}"
    if metric == SECONDS:
        return f"{value:.{int(value < 100)}f}" if value >= 0.1 else "<0.1"
    return re.sub(r"\b0\.", ".", f"{value:z.3f}").replace("-", "\N{MINUS SIGN}")


def _heading(panel: Panel) -> _Cell:
    lines, marks = _heading_lines(panel), [r"\ast"] * panel.view.is_noisy
    code = r" \\ ".join(map(latex_text, lines)) + _marked(marks)
    if lines[1:]:
        code = rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}\rule{{0pt}}{{2.8ex}}{code}\end{{tabular}}"
    return _Cell(code, max(map(_width, lines)) + _MARK * len(marks))


def _heading_lines(panel: Panel) -> list[str]:
    view = panel.view
    name = f"mean: {view.part}" if view.boards else view.benchmark
    return _broken("mean" if view.benchmark == OVERALL else name, _HEADING)


def _name(row: Row) -> str:
    return r" \\ \ ".join(map(latex_text, _name_lines(row))) + _marked(_name_marks(row))


def _name_lines(row: Row) -> list[str]:
    return _broken(row["strategy"], _NAME - _MARK * len(_name_marks(row)))


def _broken(name: str, room: float) -> list[str]:
    """After its punctuation, since it may have no spaces. Any part may be all that tells two."""
    words = re.findall(r"[^ _(,]*.", " ".join(name.split()))
    return _fitted([piece for word in words for piece in _fitted(word, room)], room)


def _name_marks(row: Row) -> list[str]:
    marks = ["t"] * ("task" in row["predicts_from"]) + [*_KIND_MARKS.get(row["kind"], "")]
    return marks + [r"\ddagger"] * row["incomplete"]


def _name_width(row: Row) -> float:
    lines = (" " * bool(at) + line for at, line in enumerate(_name_lines(row)))
    return max(map(_width, lines)) + _MARK * len(_name_marks(row))


def _height(row: Row) -> int:
    return len(_name_lines(row))


def _width(text: str) -> float:
    return sum(_LETTERS.get(one, _WIDEST if one in "MW" else _WIDE) for one in text)


def _fitted(pieces: Sequence[str], room: float) -> list[str]:
    return ["".join(part) for part in _shared_out(pieces, list(map(_width, pieces)), room)]


def _shared_out(items: Sequence[T], sizes: Sequence[float], most: float) -> Iterator[list[T]]:
    """In order, in parts whose sizes add up to `most` at most."""
    part: list[T] = []
    total = 0.0
    for item, size in zip(items, sizes, strict=True):
        if part and total + size > most:
            yield part
            part, total = [], 0
        part.append(item)
        total += size
    yield part


def _marked(marks: Sequence[str]) -> str:
    """Smashed, or their rows would be taller than the rest."""
    return "".join(rf"\smash{{$^{{{mark}}}$}}" for mark in marks)
