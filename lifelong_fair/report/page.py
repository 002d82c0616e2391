"""``index.html``: everything in one file that asks the network for nothing."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from lifelong_fair.metrics.estimates import SCORE
from lifelong_fair.ranking.tables import Tables
from lifelong_fair.report.charts import Chart
from lifelong_fair.report.display import KEY, Column, View, cell_text, views


def page(tables: Tables, charts: Mapping[tuple[str, str], Sequence[Chart]]) -> str:
    """`charts` are by track and benchmark."""
    environment = Environment(
        loader=PackageLoader("lifelong_fair.report", "template"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    sections = [
        {
            "id": f"board-{number}",
            "view": view,
            "scale": _scale(view),
            "pairs": _pairs(tables.comparisons, view),
            "charts": charts.get((view.track, view.benchmark), ()),
        }
        for number, view in enumerate(views(tables))
    ]
    return environment.get_template("index.html").render(
        key=KEY.format(budget=tables.table["budget"].iloc[0]),
        tracks=[(t, list(part)) for t, part in groupby(sections, lambda one: one["view"].track)],
        text=cell_text,
        sort_key=_sort_key,
        is_known=pd.notna,
    )


def _sort_key(row: dict[str, Any], column: Column) -> object:
    value = row[f"{SCORE}_low" if column.source == "interval" else column.source]
    is_status = column.digits is not None and isinstance(value, str)
    return "" if is_status or pd.isna(value) else value


def _scale(view: View) -> Any:
    """From a score to its place along the interval's bar, in percent."""
    ends = view.rows[[SCORE, f"{SCORE}_low", f"{SCORE}_high"]].stack().dropna()
    low, high = min([0.5, *ends]), max([0.55, *ends])
    return lambda score: round(100 * (score - low) / (high - low), 1)


def _pairs(comparisons: pd.DataFrame, view: View) -> dict[str, dict[str, Any]]:
    """Each strategy's comparison with each other one, in the table's order."""
    own = comparisons[comparisons["track"] == view.track]
    own = own[own["benchmark"] == view.benchmark]
    found = {(row["strategy"], row["other"]): row for row in own.to_dict("records")}
    titles = [title for title in view.rows["strategy"] if title in set(own["strategy"])]
    return {one: {other: found.get((one, other)) for other in titles} for one in titles}
