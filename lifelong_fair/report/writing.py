"""Writes a leaderboard's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lifelong_fair.ranking.boards import Track
from lifelong_fair.ranking.tables import Tables
from lifelong_fair.record.table_files import write_table
from lifelong_fair.report.charts import Chart, charts_of, remove_stale
from lifelong_fair.report.documents import latex, markdown
from lifelong_fair.report.page import page
from lifelong_fair.storage import write_text
from lifelong_fair.tables.loading import Loaded

PAGE_FILE = "index.html"
TABLE_FILES = {
    "table": "leaderboard.csv",
    "overall": "overall.csv",
    "comparisons": "comparisons.csv",
}
_DOCUMENTS = {"leaderboard.md": markdown, "leaderboard.tex": latex}


def write_report(
    out: Path, tracks: Sequence[Track], tables: Tables, data: Mapping[str, Loaded], figures: bool
) -> list[Chart]:
    """`data` holds, by fingerprint, the tables that are at hand."""
    for name, file in TABLE_FILES.items():
        write_table(getattr(tables, name), out / file)
    for file, render in _DOCUMENTS.items():
        write_text(out / file, render(tables))
    charts = {}
    for track in tracks if figures else ():
        for board in track.boards:
            table = data[board.data_fingerprint].table if board.data_fingerprint in data else None
            charts[track.title, board.benchmark] = charts_of(out, track.title, board, table)
    write_text(out / PAGE_FILE, page(tables, charts))
    drawn = [chart for found in charts.values() for chart in found]
    remove_stale(out, drawn)
    return drawn
