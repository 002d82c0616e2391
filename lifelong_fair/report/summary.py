"""A leaderboard in the terminal."""

from rich import box
from rich.table import Table

from lifelong_fair.ranking.tables import OVERALL, Tables
from lifelong_fair.report.display import View, cell_text, views
from lifelong_fair.reporting.terminal import plain_console

_MOST_BOARDS = 3
_SHOWN = ("rank", "strategy", "fair_accuracy", "interval", "mean_rank", "dp_gap_corrected")
_SHOWN_TOO = ("dp_gap_worst_task", "dp_ratio", "predicts_from")


def print_leaderboard(tables: Tables) -> None:
    """With many benchmarks, only each track's summary."""
    console, every = plain_console(), list(views(tables))
    budget = tables.table["budget"].iloc[0]
    for view in every:
        boards = sum(other.track == view.track and other.benchmark != OVERALL for other in every)
        if boards > _MOST_BOARDS and view.benchmark != OVERALL:
            continue
        console.print(f"\n{view.title}: {view.track}, budget {budget:g}", style="bold")
        console.print(_table(view))
        if view.remark:
            console.print(view.remark)
        for row in view.rows[view.rows["note"] != ""].itertuples():
            console.print(f"{row.strategy}: {row.note}.")


def _table(view: View) -> Table:
    columns = [one for one in view.columns if one.source in (*_SHOWN, *_SHOWN_TOO)]
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
    for column in columns:
        heading = "" if column.source == "rank" else column.heading.replace(" ", "\n")
        justify = "left" if column.digits is None else "right"
        table.add_column(heading, justify=justify, overflow="fold")  # type: ignore[arg-type]
    for kind, rows in view.rows.groupby("kind", sort=False):
        table.add_row("", f"({kind})", style="dim")
        for row in rows.to_dict("records"):
            table.add_row(*(cell_text(row, column) for column in columns))
    return table
