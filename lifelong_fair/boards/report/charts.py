"""Which figures a board gets."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.sorting import Board, Track
from lifelong_fair.boards.report import embedding, frontier_chart, score_charts, time_chart
from lifelong_fair.boards.report.chart_files import TSNE, Chart, file_name
from lifelong_fair.boards.report.display import View
from lifelong_fair.boards.report.paper_sheet import few_of
from lifelong_fair.boards.report.series import words_of
from lifelong_fair.data.benchmark import Loaded
from lifelong_fair.metrics.classes import Classes
from lifelong_fair.tracking import run_charts
from lifelong_fair.tracking.plotting import figure_files

_CAPTIONS = {
    "frontier": frontier_chart.CAPTION,
    "ranks": "A dot is a strategy's own rank. A square in its row marks the rank of each strategy "
    "that it cannot be told from, allowing for the number of pairs.",
    "tradeoff": "Large marks are the settings that each seed's validation rows chose, which fair "
    "accuracy scores. Small ones are each setting on all seeds. Grey curves have equal fair "
    "accuracy.",
    "steps": "Each strategy's first seed. A dot marks when a task was learned; grey is undefined.",
}
Drawn = tuple[str, str, str, Figure | None]
"""A figure, if there is anything to draw, after its file's name, its title and its caption."""


def charts_of(
    out: Path, track: Track, summaries: Sequence[View], focus: Focus, data: Mapping[str, Loaded]
) -> dict[str, list[Chart]]:
    """By benchmark. A track's only board stands for its summary too."""
    charts, folders, few = {}, {}, few_of(track, focus)
    for board in track.boards:
        folder = f"figures/{file_name(board.benchmark, track.title + board.data_fingerprint)}"
        found = _charts(out, folder, _figures(board, focus, few))
        charts[board.benchmark] = found + _tsne(out, folder, data.get(board.data_fingerprint))
        folders[board.benchmark] = folder
    for view in summaries:
        where = view.benchmark if len(track.boards) > 1 else track.boards[0].benchmark
        folder = folders.get(where, f"figures/{file_name(where, track.title)}")
        title, figure = "Which ranks cannot be told apart", score_charts.ties(view, focus)
        summary = _charts(out, folder, [("ranks", title, _CAPTIONS["ranks"], figure)])
        charts.setdefault(where, [])[1:1] = summary
    return charts


def _charts(out: Path, folder: str, figures: Iterable[Drawn]) -> list[Chart]:
    charts = []
    for name, title, caption, figure in figures:
        if figure:
            files = figure_files(figure, out / (stem := f"{folder}/{name}"))
            charts.append(Chart(title, caption, stem, files[out / f"{stem}.png"], files))
    return charts


def _tsne(out: Path, folder: str, data: Loaded | None) -> list[Chart]:
    stem = f"{folder}/{TSNE}"
    files = figure_files(embedding.tasks(data.table), out / stem) if data else {}
    # Without the data at hand, the one drawn earlier.
    if not (files or (out / f"{stem}.png").exists()):
        return []
    png = files.get(out / f"{stem}.png") or (out / f"{stem}.png").read_bytes()
    caption = "A sample of encoded training rows, with each task picked out in turn."
    return [Chart("The tasks, by t-SNE", caption, stem, png, files, shows_rows=True)]


def _figures(board: Board, focus: Focus, few: Container[str]) -> Iterator[Drawn]:
    if not (rows := [row for row in board.rows if row.records]):
        return
    for name, title, figure in (
        ("frontier", "Each strategy's frontier", frontier_chart.by_strategy(rows, focus)),
        ("tradeoff", "The chosen settings", score_charts.tradeoff(rows)),
    ):
        yield name, title, _CAPTIONS[name], figure
    stream = time_chart.through_time([row for row in rows if row.title in few], width=10)
    yield "stream", "Through time", words_of(rows[0]).caption, stream
    scored = rows[0].cell.protocol.get("scored")
    firsts = {row.title: next(iter(row.records.values())) for row in rows}
    # An archive keeps the matrices of one seed only.
    mapped = {title: record for title, record in firsts.items() if record["matrices"]}
    for metric, title in Classes.pictured.items() if mapped and scored != "live" else ():
        figure = run_charts.heat_maps_by_strategy(mapped, metric)
        yield f"steps-{metric}", f"Step by task: {title}", _CAPTIONS["steps"], figure
    for title, record in firsts.items():
        caption = f"Seed {record['seed']}. Tasks are in the order learned; a dot marks each choice."
        figure = run_charts.order_and_series(record)
        yield f"order-{file_name(title)}", f"Order and series of {title}", caption, figure
