"""``leaderboard.md``, and ``index.html``: one file that asks the network for nothing."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import pandas as pd

from lifelong_fair.boards.ranking.columns import Row
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.noise_tests import p_text
from lifelong_fair.boards.report.chart_files import Chart
from lifelong_fair.boards.report.display import Column, TrackViews, View, cell_text, key
from lifelong_fair.markup import markdown_table, markdown_text, templates
from lifelong_fair.metrics.frontier_area import AREA


def markdown(tracks: Sequence[TrackViews]) -> str:
    parts = ["# Leaderboard", *key(tracks[0].objective)]
    for track in tracks:
        parts.append(f"## {track.title.capitalize()}")
        for view in track.shown:
            parts += filter(None, [f"### {markdown_text(view.title)}", markdown_text(view.remark)])
            if view.doubts:
                parts.append(f"**Doubts about the data.** {markdown_text(view.doubts)}")
            for heading, rows in view.sections():
                cells = [[cell_text(row, column) for column in view.columns] for row in rows]
                table = pd.DataFrame(cells, None, [one.heading for one in view.columns], object)
                parts += [f"**{heading}**", markdown_table(table)]
    return "\n\n".join(parts) + "\n"


def page(
    tracks: Sequence[TrackViews], focus: Focus, charts: Mapping[tuple[str, str], Sequence[Chart]]
) -> str:
    """`charts` are by track and benchmark."""
    environment = templates("lifelong_fair.boards.report", "template")
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    numbers = count()

    def section(view: View) -> dict[str, Any]:
        return {
            "id": f"board-{next(numbers)}",
            "view": view,
            "scale": _scale(view),
            "pairs": _pairs(view),
            "charts": charts.get((view.track, view.benchmark), ()),
        }

    return environment.get_template("index.html").render(
        key=key(tracks[0].objective),
        picked=focus.titles,
        p_text=p_text,
        tracks=[(track.title, list(map(section, track.shown))) for track in tracks],
        text=cell_text,
        sort_key=_sort_key,
        is_known=pd.notna,
    )


def _sort_key(row: Row, column: Column) -> object:
    value = row[column.sorted_by or column.source]
    is_status = column.digits is not None and isinstance(value, str)
    return "" if is_status or pd.isna(value) else value


def _scale(view: View) -> Any:
    """From a score to its place along the interval's bar, in percent."""
    ends = [row[AREA + end] for row in view.rows for end in ("", "_low", "_high")]
    ends = list(filter(pd.notna, ends))
    low, high = min([view.chance, *ends]), max([view.chance + 0.05, *ends])
    return lambda score: round(100 * (score - low) / (high - low), 1)


def _pairs(view: View) -> dict[str, dict[str, Any]]:
    """Each strategy's comparison with each other one, in the table's order."""
    compared = {one for one, _ in view.pairs}
    titles = [row["strategy"] for row in view.rows if row["strategy"] in compared]
    return {one: {other: view.pairs.get((one, other)) for other in titles} for one in titles}
