"""A leaderboard, or two of its rows, in the terminal."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from rich.table import Table

from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.noise_tests import p_text
from lifelong_fair.boards.ranking.row import FLOOR
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.boards.report import display
from lifelong_fair.boards.report.display import (
    GAP,
    INTERVAL,
    MEMORY,
    WORST_GAP,
    View,
    cell_text,
    range_text,
)
from lifelong_fair.metrics.criteria import PARITY
from lifelong_fair.metrics.frontier_area import AREA
from lifelong_fair.metrics.intervals import KINKED, SCORE
from lifelong_fair.tracking.terminal import plain_console, plain_table

_MOST_BOARDS = 3
_LEADING = ("frontier_rank", "strategy", AREA, "interval", "could_rank")
_SHOWN = (*_LEADING, SCORE, GAP, "positive_rate")
_IF_WIDE, _WIDE = ("dp_ratio", WORST_GAP, "predicts_from"), 110
_SHORT = {
    "rank": "",
    "frontier area": "area",
    "fair accuracy": "fair acc.",
    "positive rate": "pos. rate",
}
_NEW_SAMPLE = (
    "Where each seed draws its own test rows, the 95% interval also allows for a new sample of "
    "people. The verdict is whether it holds 0, with no allowance for the number of pairs."
)
_HOLM = (
    "The verdict goes by Holm's p, which allows for all the pairs in the leaderboard's table: "
    "under 0.05 is beyond noise."
)


def print_leaderboard(tables: Tables, focus: Focus) -> None:
    """With many benchmarks, only each track's summaries."""
    console, tracks = plain_console(), display.views(tables)
    sources = _SHOWN + _IF_WIDE * (console.width >= _WIDE)
    console.print(f"\n{display.what_the_area_is(tracks[0].objective)}\n{INTERVAL}")
    for track in tracks:
        for view in track.shown if len(track.boards) <= _MOST_BOARDS else track.summaries:
            goal = _goal(track.objective.criterion.name, track.objective.budget)
            console.print(f"\n{view.title}: {view.track}, {goal}", style="bold")
            console.print(_ranking(view, sources, focus))
            for remark in _remarks(view):
                console.print(remark)
            if view.doubts:
                console.print(f"Doubts about the data. {view.doubts}", style="yellow")
            for row in (row for row in view.rows if row["warning"]):
                console.print(f"Warning for {row['strategy']}: {row['warning']}.", style="yellow")
    if any(len(track.boards) > _MOST_BOARDS for track in tracks):
        console.print("\nThe report has each benchmark's table, warnings and settings to deploy.")


def _goal(criterion: str, budget: float) -> str:
    return f"{criterion.replace('_', ' ')}, " * (criterion != PARITY.name) + f"budget {budget:g}"


def _remarks(view: View) -> Iterator[str]:
    yield from filter(None, [view.remark])
    for row in view.rows:
        has_choice = row["to_deploy"] and row["settings"] > 1 and row["kind"] != FLOOR
        deploy = f"deploy {row['to_deploy']}" if has_choice else ""
        if facts := "; ".join(filter(None, [deploy, row["frontier_note"]])):
            yield f"{row['strategy']}: {facts}."


def _ranking(view: View, sources: tuple[str, ...], focus: Focus) -> Table:
    sources += (MEMORY,) * any(row[MEMORY] for row in view.rows)
    columns = [one for one in view.columns if one.source in sources]
    texts = {_SHORT.get(c.heading, c.heading).replace(" ", "\n"): c.digits is None for c in columns}
    table = plain_table(texts, show_edge=False)
    for kind, rows in view.by_kind():
        table.add_row("", f"({kind})", style="dim")
        for row in rows:
            style = "bold" if row["strategy"] in focus.titles else ""
            table.add_row(*(cell_text(row, column) for column in columns), style=style)
    return table


def print_comparison(found: pd.DataFrame) -> None:
    console, first = plain_console(), found.iloc[0]
    one, other, metric = first["strategy"], first["other"], first["metric"]
    for track, part in found.groupby("track", sort=False):
        *rows, overall = part.to_dict("records")
        boards = [row for row in rows if not row["is_mean"]]
        console.print(f"\n{metric} of {one} (A) and {other} (B)", style="bold")
        console.print(f"{track.capitalize()}, {_goal(first['criterion'], first['budget'])}")
        has_mean = len(boards) > 1
        shown = [*rows, overall | {"benchmark": "mean"}] if has_mean else boards
        lines = [_compared(row) for row in shown]
        table = plain_table({name: name in ("", "verdict") for name in lines[0]}, show_edge=False)
        for line in lines:
            table.add_row(*line.values())
        console.print(table)
        where = f"Over {len(boards)} benchmarks" if has_mean else f"On {boards[0]['benchmark']}"
        console.print(f"{where}: {overall['words']}.", style="bold")
        if overall["note"]:
            console.print(overall["note"], style="yellow")
    console.print(f"\n{_NEW_SAMPLE}" if metric in KINKED else f"\n{INTERVAL}\n{_HOLM}")


def _compared(row: dict[str, Any]) -> dict[str, str]:
    def number(name: str, form: str = ".3f") -> str:
        return "" if pd.isna(row[name]) else f"{row[name]:{form}}"

    p_values = {"p": p_text(row["p"]), "Holm's\np": p_text(row["p_holm"])}
    return {
        "": row["benchmark"],
        "A": number("value"),
        "B": number("other_value"),
        "A - B": number("difference", "+.3f"),
        "95% interval": range_text(row["difference_low"], row["difference_high"], "+.3f"),
        **({} if row["metric"] in KINKED else p_values),
        "verdict": row["verdict"],
    }
