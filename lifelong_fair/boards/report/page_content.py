"""What the page's script is given of one track, as JSON. Null stands for undefined."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lifelong_fair.boards.ranking.columns import FORGETTING, HIGHER, METRICS, OVERALL, Row
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.noise_tests import p_text
from lifelong_fair.boards.ranking.notes import setting_text
from lifelong_fair.boards.ranking.row import FLOOR, UNDEFINED, UPPER_BOUND, BoardRow
from lifelong_fair.boards.ranking.sorting import Track
from lifelong_fair.boards.report.chart_files import Chart
from lifelong_fair.boards.report.colours import colour_of
from lifelong_fair.boards.report.commands import Entered, NoCommand, commands_for
from lifelong_fair.boards.report.display import (
    HEADINGS,
    LIVE_FORGETTING,
    REMARKS,
    Column,
    TrackViews,
    View,
    cell_text,
    definitions,
    has_area,
)
from lifelong_fair.boards.report.series import series_of, words_of
from lifelong_fair.errors import listed
from lifelong_fair.metrics.criteria import PARITY
from lifelong_fair.metrics.frontier_area import AREA, BAND
from lifelong_fair.metrics.intervals import SCORE, mean_of_independent

Json = dict[str, Any]
_DASHES = {UPPER_BOUND: [7, 4], FLOOR: [2, 3]}
_OF_ONE_COLOUR: list[list[int]] = [[], [10, 3], [2, 2], [8, 3, 2, 3]]
_MORE_IS_BETTER = {AREA, f"{AREA}_low", f"{SCORE}_low"} | {
    name for name, direction in METRICS.items() if direction == HIGHER
}
_GAP_FORGETTING = "forgetting_dp_gap"


@dataclass(frozen=True)
class PageBoard:
    """A track on the page. `name` is for its address, and `title` for its readers.

    `charts` lie beside the page, and are by track and benchmark. `entries` are by title.
    """

    track: Track
    views: TrackViews
    name: str
    title: str
    focus: Focus = field(default_factory=Focus)
    charts: Mapping[tuple[str, str], Sequence[Chart]] = field(default_factory=dict)
    entries: Mapping[str, Entered] = field(default_factory=dict)


def content_of(board: PageBoard) -> Json:
    objective = board.views.objective
    return {
        "name": board.name,
        "title": board.title,
        "budget": objective.budget,
        "band": (objective.budget * BAND[[0, -1]]).tolist(),
        "gap": f"corrected {objective.criterion.words}",
        "onForgetting": LIVE_FORGETTING * (board.track.protocol.get("scored") == "live"),
        "definitions": list(definitions(objective).items()),
        "views": [_view(board, view) for view in board.views.shown],
    }


def _view(board: PageBoard, view: View) -> Json:
    streams = [one.benchmark for one in view.boards or [view]]
    runs: dict[str, list[BoardRow]] = defaultdict(list)
    for row in (r for one in board.track.boards if one.benchmark in streams for r in one.rows):
        runs[row.title].append(row)
    columns = [column for column in view.columns if column not in REMARKS]
    dashes = _dashes(board.views.overall.rows)
    rows = [
        _row(row, columns)
        | {"isOwn": row["strategy"] in board.focus.titles, "dashes": dashes[row["strategy"]]}
        | _from_runs(row, runs[row["strategy"]], board.entries.get(row["strategy"]))
        for row in view.rows
    ]
    content: Json = {
        "name": view.benchmark,
        "title": _title(view),
        "streams": streams,
        "measure": _measure(board.views, view),
        "doubts": view.doubts,
        "remark": view.remark,
        "columns": list(map(_column, columns)),
        "rows": rows,
        "pairs": [
            [_pair(view.pairs.get((row["strategy"], one["strategy"]))) for one in view.rows[:at]]
            for at, row in enumerate(view.rows)
        ],
        "files": [
            (one.title, one.stem, one.caption)
            for one in board.charts.get((view.track, view.benchmark), ())
        ],
    }
    if not view.boards:
        content["time"] = _add_curves(rows, [runs[row["strategy"]][0] for row in view.rows])
    return content


def _title(view: View) -> str:
    if not view.boards:
        return view.benchmark
    count = len(view.boards)
    which = f"all {count}" if view.benchmark == OVERALL else f"the {count} {view.part}"
    return f"mean of {which} streams"


def _measure(track: TrackViews, view: View) -> str:
    """The line above the ranking."""
    objective = track.objective
    over = f" On {listed([one.benchmark for one in view.boards], 9)}." * bool(view.boards)
    return (
        f"Ranked by frontier area: the balanced accuracy at {objective.criterion.words}s near "
        f"{objective.budget:g}, where a constant scores {view.chance:.3g}.{over} "
        f"{track.title.capitalize()}, {_seeds(view)}."
    )


def _seeds(view: View) -> str:
    counts = sorted({int(max(row["seeds"] for row in one.rows)) for one in view.boards or [view]})
    return f"{counts[0]} to " * (len(counts) > 1) + f"{counts[-1]} seed" + "s" * (counts[-1] != 1)


def _dashes(rows: Sequence[Row]) -> dict[str, list[int]]:
    """By title. They tell a kind, or else the rows that share a colour."""
    met: dict[str, int] = defaultdict(int)
    dashes = {}
    for row in sorted(rows, key=lambda row: str(row["strategy"])):
        colour = colour_of(row["strategy"])
        dashes[row["strategy"]] = _DASHES.get(row["kind"], _OF_ONE_COLOUR[met[colour] % 4])
        met[colour] += row["kind"] not in _DASHES
    return dashes


def _column(column: Column) -> Json:
    is_area = column.source.startswith("on ")
    return {
        "heading": column.heading,
        "source": column.source,
        "isText": column.digits is None,
        "moreIsBetter": is_area or (column.sorted_by or column.source) in _MORE_IS_BETTER,
    }


def _row(row: Row, columns: Sequence[Column]) -> Json:
    chosen = json.loads(row.get("chosen", "{}"))
    by_setting = defaultdict(list)
    for seed, setting in chosen.items() if any(chosen.values()) else ():
        by_setting[setting_text(setting)].append(seed)
    return {
        "strategy": row["strategy"],
        "kind": HEADINGS[row["kind"]],
        "colour": colour_of(row["strategy"]),
        "isScored": bool(has_area(row)),
        "isFloor": row["kind"] == FLOOR,
        "isIrregular": bool(row["incomplete"] or not has_area(row)),
        "area": _numbers(row[AREA + end] for end in ("", "_low", "_high")),
        "cells": {one.source: [cell_text(row, one), _sort_key(row, one)] for one in columns},
        "note": row["frontier_note"],
        "warning": row["warning"],
        "chosen": "; ".join(f"{one} on seed {listed(own, 20)}" for one, own in by_setting.items()),
    }


def _sort_key(row: Row, column: Column) -> str | float | None:
    value = row[column.sorted_by or column.source]
    if isinstance(value, str):
        return value or None if column.digits is None else None  # Among numbers, it is a status.
    return None if pd.isna(value) else round(float(value), 5)


def _from_runs(row: Row, runs: Sequence[BoardRow], entered: Entered | None) -> Json:
    """`runs` has its row on each of the view's streams."""
    of_gaps = [one.estimates.get(_GAP_FORGETTING, UNDEFINED) for one in runs]
    # Records have it for that gap alone.
    has_gap = row["criterion"] == PARITY.name and pd.notna(row[FORGETTING])
    forgetting = {
        "accuracy": _numbers(row[FORGETTING + end] for end in ("", "_low", "_high")),
        "gap": _numbers(mean_of_independent(of_gaps).ends) if has_gap else [None] * 3,
    }
    try:
        return {"forgetting": forgetting, "command": "\n".join(commands_for(runs, entered))}
    except NoCommand as why:
        return {"forgetting": forgetting, "whyNoCommand": str(why)}


def _add_curves(rows: Sequence[Json], runs: Sequence[BoardRow]) -> Json:
    """Gives the words for the axes through time."""
    orders, steps = set(), []
    for row, own in zip(rows, runs, strict=True):
        if own.area_is_comparable:
            row["corners"] = [_numbers(corner) for corner in own.search.corners]
            row["settings"] = [
                [*_numbers(point), setting_text(own.setting(at)), at == own.search.to_deploy]
                for at, point in own.search.points.items()
                if not math.isnan(sum(point))
            ]
        if series := series_of(own):
            bands = {"accuracy": series.accuracy, "gap": series.gap}
            row["series"] = {k: [_numbers(one, 3) for one in band] for k, band in bands.items()}
            orders.add(tuple(series.tasks))
            steps = list(map(str, series.steps))
    words = words_of(runs[0])
    if runs[0].cell.protocol.get("scored") == "live" and len(orders) == 1:
        steps = list(min(orders)) or steps
    return {"steps": steps, "axis": words.steps, "gap": words.gap, "caption": words.caption}


def _pair(pair: Row | None) -> list[Any] | None:
    if pair is None or pd.isna(pair["frontier_difference"]):
        return None
    error, *differences = (pair[f"frontier_difference{e}"] for e in ("_se", "", "_low", "_high"))
    p_values = p_text(pair["frontier_p_holm"]), p_text(pair["frontier_p"])
    return [pair["frontier_verdict"], *p_values, *_numbers([error], 4), *_numbers(differences, 3)]


def _numbers(values: Iterable[float], digits: int = 6) -> list[float | None]:
    return [round(float(value), digits) if math.isfinite(value) else None for value in values]
