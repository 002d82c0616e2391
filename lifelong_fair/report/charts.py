"""Which figures a board gets."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from lifelong_fair.ranking.boards import Board
from lifelong_fair.report import embedding, heat_maps, ordering, scores
from lifelong_fair.reporting.plotting import save_figure
from lifelong_fair.tables.table import TaskTable

_TSNE = "tsne"
_OUR_FIGURE = re.compile(r"(tradeoff|stream|steps-\w+|order-.*-[0-9a-f]{6})\.(png|pdf)")


@dataclass(frozen=True)
class Chart:
    """A saved figure. `stem` is its path in the leaderboard's folder, without an extension."""

    title: str
    caption: str
    stem: str
    png: bytes
    shows_rows: bool


def charts_of(out: Path, track: str, board: Board, table: TaskTable | None) -> list[Chart]:
    folder = f"figures/{_file_name(board.benchmark, track + board.data_fingerprint)}"
    charts = []
    for name, title, caption, figure in _figures(board):
        png = save_figure(figure, out / folder / name)
        charts.append(Chart(title, caption, f"{folder}/{name}", png, shows_rows=False))
    if table is not None:
        save_figure(embedding.tasks(table), out / folder / _TSNE)
    # Without the data at hand, the one drawn earlier.
    if (file := out / folder / f"{_TSNE}.png").exists():
        caption = "A sample of encoded training rows, with each task picked out in turn."
        stem = f"{folder}/{_TSNE}"
        charts.append(
            Chart("The tasks, by t-SNE", caption, stem, file.read_bytes(), shows_rows=True)
        )
    return charts


def remove_stale(out: Path, charts: Sequence[Chart]) -> None:
    """An earlier ranking's figures would pass for this one's. A t-SNE depends on the data alone."""
    current = {out / chart.stem for chart in charts}
    for file in out.glob("figures/*/*"):
        if _OUR_FIGURE.fullmatch(file.name) and file.with_suffix("") not in current:
            file.unlink()


def _file_name(title: str, context: str = "") -> str:
    mark = hashlib.sha256(f"{title}\n{context}".encode()).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', title).strip('-')[:40] or 'x'}-{mark}"


def _figures(board: Board) -> Iterator[tuple[str, str, str, Figure]]:
    if not (entries := [entry for entry in board.entries if entry.records]):
        return
    yield (
        "tradeoff",
        "Accuracy against gap",
        "Large marks are the ranked results. Small ones are each setting on all seeds, joined "
        "along the strategy's frontier; they are test figures, and chose nothing. Grey curves "
        "have equal scores.",
        scores.tradeoff(entries),
    )
    yield (
        "stream",
        "Along the stream",
        "After each step, over all tasks, learned or not; means over seeds.",
        scores.along_the_stream(entries),
    )
    firsts = {entry.title: next(iter(entry.records.values())) for entry in entries}
    # An archive keeps the matrices of one seed only.
    mapped = {title: record for title, record in firsts.items() if record["matrices"]}
    for metric, title in heat_maps.METRICS.items() if mapped else ():
        yield (
            f"steps-{metric}",
            f"Step by task: {title}",
            "Each strategy's first seed. A dot marks when a task was learned; grey is undefined.",
            heat_maps.by_strategy(mapped, metric),
        )
    for title, record in firsts.items():
        if figure := ordering.order_and_weights(record):
            yield (
                f"order-{_file_name(title)}",
                f"Order and weights of {title}",
                f"Seed {record['seed']}. Tasks are in the order learned; a dot marks each choice.",
                figure,
            )
