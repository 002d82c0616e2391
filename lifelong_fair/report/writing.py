"""Writes a leaderboard's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lifelong_fair.ranking.board_folder import TABLE_FILES
from lifelong_fair.ranking.board_tables import Tables
from lifelong_fair.ranking.boards import Track
from lifelong_fair.ranking.focus import Focus
from lifelong_fair.report.chart_files import Chart, remove_stale
from lifelong_fair.report.display import views
from lifelong_fair.report.documents import markdown
from lifelong_fair.report.page import page
from lifelong_fair.report.paper_table import latex
from lifelong_fair.safe_writes import write_text
from lifelong_fair.store.table_files import write_table

if TYPE_CHECKING:
    from lifelong_fair.data.loading import Loaded

PAGE_FILE = "index.html"


def write_report(
    out: Path,
    tracks: Sequence[Track],
    tables: Tables,
    focus: Focus,
    data: Mapping[str, "Loaded"],
    figures: bool,
) -> list[Chart]:
    """`data` holds, by fingerprint, the tables that are at hand."""
    for name, file in TABLE_FILES.items():
        write_table(getattr(tables, name), out / file)
    shown = views(tables)
    write_text(out / "leaderboard.md", markdown(shown))
    write_text(out / "leaderboard.tex", latex(shown, focus))
    charts = {}
    for track, own in zip(tracks, shown, strict=True) if figures else ():
        # Imported late: matplotlib and scikit-learn take longer than most rankings.
        from lifelong_fair.report.charts import charts_of

        for benchmark, found in charts_of(out, track, own.overall, focus, data).items():
            charts[track.title, benchmark] = found
    write_text(out / PAGE_FILE, page(shown, focus, charts))
    drawn = [chart for found in charts.values() for chart in found]
    remove_stale(out, drawn)
    return drawn
