"""``lifelong-fair paper``: a LaTeX table and PDF figures of some of a leaderboard's rows."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from lifelong_fair.boards.ranking.board_folder import earlier_parts, read_tracks
from lifelong_fair.boards.ranking.named_rows import Focus, title_named
from lifelong_fair.boards.ranking.sorting import PartTitles, Track
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.boards.report.chart_files import file_name, is_our_figure
from lifelong_fair.boards.report.display import views
from lifelong_fair.boards.report.paper_columns import columns_named
from lifelong_fair.boards.report.paper_figures import PaperFigure, figures_of
from lifelong_fair.boards.report.paper_options import PaperOptions
from lifelong_fair.boards.report.paper_sheet import Sheet, few_of
from lifelong_fair.boards.report.paper_table import table
from lifelong_fair.errors import ConfigError, listed, unknown
from lifelong_fair.machine import holding_many_records
from lifelong_fair.markup import latex_text
from lifelong_fair.options import instantiate
from lifelong_fair.safe_writes import Mark, replace_all

_TABLE, _FIGURES = "table.tex", "figures.tex"
_SEAL = "% Written by lifelong-fair paper, which will not replace it once it is edited: "
# So that the folder can lie anywhere beside a paper.
_HERE = r"\edef\lfhere{\CurrentFilePath\ifx\CurrentFilePath\empty\else/\fi}"


@holding_many_records()
def paper(
    folder: str | Path, *, budget: float | None = None, criterion: str | None = None, **options: Any
) -> list[Path]:
    """Write the table and the figures of a leaderboard's or a grid's folder. Gives their paths.

    `options` are the flags of ``lifelong-fair paper``. The default `budget` and `criterion` are
    those of the folder's last ranking. Where it has several tracks, each gets a folder.
    """
    folder, chosen = Path(folder).expanduser(), instantiate(PaperOptions, options)
    out, every = (
        (chosen.out or folder / "paper").expanduser(),
        read_tracks(folder, budget, criterion),
    )
    columns = columns_named(chosen.columns, every[0].boards[0].rows[0].criterion)
    tracks, focus = _chosen(every, chosen)
    tables = Tables.of(tracks, _still_whole(earlier_parts(folder), every, tracks))
    contents: dict[Path, bytes] = {}
    for track, own in zip(tracks, views(tables), strict=True):
        sheet = Sheet.of(track, own, few_of(track, focus), columns)
        place = out / _plain(track.title) if len(tracks) > 1 else out
        label = _plain("-".join([out.resolve().name, *place.relative_to(out).parts]))
        contents |= {place / name: content for name, content in _files(sheet, chosen, label)}
    marks = {path: _is_unedited if path.suffix == ".tex" else is_our_figure for path in contents}
    places = [out, *(out / _plain(track.title) for track in every)]
    replace_all(dict(chain(*map(_earlier, places))) | marks, contents)
    return list(contents)


def _chosen(tracks: Sequence[Track], options: PaperOptions) -> tuple[list[Track], Focus]:
    """The tracks, kept to the boards that have any of the rows."""
    titles = list(dict.fromkeys(board.benchmark for track in tracks for board in track.boards))
    for name in (name for name in options.benchmarks or () if name not in titles):
        raise ConfigError(unknown("benchmark", name, titles))
    rows = [row for track in tracks for board in track.boards for row in board.rows]
    known = {name for row in rows for name in (row.title, row.cell.strategy)}
    named = {title_named(name, known) for name in options.strategies or ()}
    wanted, kept, found = dict.fromkeys(options.benchmarks or titles), [], set()
    for track in tracks:
        boards = []
        for board in (b for title in wanted for b in track.boards if b.benchmark == title):
            own = [row for row in board.rows if named & {row.title, row.cell.strategy} or not named]
            found |= {(board.benchmark, row.title, row.cell.strategy) for row in own}
            boards += [board] * bool(own)
        kept += [replace(track, boards=boards)] if boards else []
    if absent := named - {name for _, *names in found for name in names}:
        raise ConfigError(f"There are no runs of {listed(sorted(absent))} on {listed(wanted)}.")
    if absent := set(options.benchmarks or ()) - {benchmark for benchmark, _, _ in found}:
        raise ConfigError(f"There are no runs of {listed(sorted(named))} on {listed(absent)}.")
    shown = frozenset(title for _, title, _ in found)
    return kept, Focus(shown, shown) if named else Focus.of(kept, ())


def _still_whole(parts: PartTitles, every: Sequence[Track], kept: Sequence[Track]) -> PartTitles:
    """A part's mean over only some of its benchmarks would not be that part's."""
    boards = {track.title: track.boards for track in every}
    left_out = {b.benchmark for one in kept for b in boards[one.title] if b not in one.boards}
    return {name: own for name, own in parts.items() if left_out.isdisjoint(own)}


def _files(sheet: Sheet, options: PaperOptions, label: str) -> Iterator[tuple[str, bytes]]:
    labels = chain([label], (f"{label}-{page}" for page in count(2)))
    yield _TABLE, _sealed(table(sheet, options, labels))
    figures = {_stem(one): one for one in figures_of(sheet, options.column_width)}
    yield _FIGURES, _sealed("".join(_float(label, *pair) for pair in figures.items()))
    yield from ((f"{stem}.pdf", figure.pdf) for stem, figure in figures.items())


def _stem(figure: PaperFigure) -> str:
    name = figure.benchmark
    safe = name if re.fullmatch("[a-z0-9_]{0,40}", name) else file_name(name)
    return f"{safe}-{figure.kind}".removeprefix("-")


def _plain(words: str) -> str:
    return re.sub("[^a-z0-9_]+", "-", words.lower()).strip("-")


def _float(label: str, stem: str, figure: PaperFigure) -> str:
    lines = [
        r"\begin{figure}[tp]",
        rf"\centering{_HERE}",
        rf"\includegraphics{{\lfhere {stem}.pdf}}",
        rf"\caption{{{latex_text(figure.caption)}}}",
        rf"\label{{fig:{label}-{stem}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines) + "\n\n"


def _sealed(text: str) -> bytes:
    return f"{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:12]}\n{text}".encode()


def _is_unedited(path: Path) -> bool:
    """Authors reword captions, and must not lose that."""
    content = path.read_bytes()
    return content == _sealed(content.decode(errors="replace").partition("\n")[2])


def _earlier(place: Path) -> Iterator[tuple[Path, Mark]]:
    """What the last call wrote there, which would pass for this one's."""
    for path in (place / _TABLE, place / _FIGURES):
        if path.is_file() and _is_unedited(path):
            yield path, _is_unedited
            names = re.findall(r"\\lfhere ([\w-]+\.pdf)", path.read_text(encoding="utf-8"))
            yield from ((place / name, is_our_figure) for name in names)
