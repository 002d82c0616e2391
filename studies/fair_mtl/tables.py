"""From the trials' rows to the paper's tables, its claims and Theorem 1's bounds."""

import numpy as np
import pandas as pd

from lifelong_fair.metrics.intervals import jackknife
from lifelong_fair.strategies.multitask.bounds import LARGEST_RISK, LARGEST_UNFAIRNESS

from . import paper
from .methods import FLOOR
from .paper import CASE

OURS = {
    paper.TABLE_1: (FLOOR, *paper.TABLE_1, "MTL soft"),
    paper.TABLE_2: (*paper.TABLE_2, "MTL soft"),
}
# The paper expects the first method's figure to be the lower.
CLAIMS = (
    ("err", "MTL", "STL"),
    ("fair", "MTL", "STL"),
    ("fair", "STL constrained", "STL"),
    ("fair", "MTL soft", "MTL"),
    *((figure, "MTL soft", other) for other in ("STL constrained", "M1", "M2", "M3")
      for figure in ("err", "fair")),
)  # fmt: skip


def comparison(rows: pd.DataFrame, methods: tuple[str, str, str, str]) -> pd.DataFrame:
    """One of the paper's tables: means and standard deviations over repetitions, and its own."""
    keys = ["selection", *CASE, "method"]
    chosen = rows[rows["method"].isin(OURS[methods])]
    table = chosen.groupby(keys, sort=False).agg(
        repetitions=("err", "size"),
        err=("err", "mean"),
        err_sd=("err", "std"),
        fair=("fair", "mean"),
        fair_sd=("fair", "std"),
        fair_shuffled=("fair_shuffled", "mean"),
        mean_gap=("squared_mean_gap", lambda squared: np.sqrt(np.maximum(squared.mean(), 0))),
        constant=("constant", "sum"),
    )
    table = table.reset_index().merge(paper.reported(methods), how="left")
    orders = {"selection": ("two_step", "error"), "tasks": ("same", "new"), "method": OURS[methods]}
    return table.sort_values(keys, key=lambda column: _ranks(column, orders), ignore_index=True)


def _ranks(column: pd.Series, orders: dict[str, tuple[str, ...]]) -> pd.Series:
    order = ("out", "in") if column.name == "group_input" else orders.get(str(column.name))
    return column.map(list(order or column.unique()).index)


def claims(rows: pd.DataFrame) -> pd.DataFrame:
    """Paired differences between methods. A verdict needs a 95% interval clear of 0."""
    found = []
    for case, part in rows.groupby(["selection", *CASE], sort=False):
        for figure, lower, higher in CLAIMS:
            wide = part.pivot(index="repetition", columns="method", values=figure)
            values = (wide[lower] - wide[higher]).dropna().to_numpy()
            if not len(values):
                continue
            estimate = jackknife(lambda kept, v=values: {"": v[kept].mean()}, len(values))[""]  # type: ignore[misc]
            difference, error = values.mean(), estimate.standard_error
            (_, low, high), verdict = estimate.ends, "within noise"
            if part.loc[part["method"] == lower, "constant"].mean() > 0.5:
                verdict = "constant"
            elif low > 1e-9 or high < -1e-9:
                verdict = "holds" if difference < 0 else "reversed"
            found.append([*case, f"{figure}: {lower} < {higher}", difference, error, verdict])
    columns = ["selection", *CASE, "claim", "difference", "standard_error", "verdict"]
    return pd.DataFrame(found, columns=columns)


def bounds(rows: pd.DataFrame) -> pd.DataFrame:
    """Each bound, beside how much worse than the training tasks the new ones really were."""
    keys, parts = ["selection", "benchmark", "group_input", "method"], []
    for figure, largest in (("risk", LARGEST_RISK), ("unfairness", LARGEST_UNFAIRNESS)):
        columns = {figure: "training", f"new_{figure}": "new", f"{figure}_bound": "bound"}
        found = rows.reindex(columns=[*keys, *columns]).rename(columns=columns).dropna()
        means = found.groupby(keys, sort=False).mean().reset_index()
        means.insert(len(keys), "figure", figure)
        means.insert(len(keys) + 3, "measured_gap", means["new"] - means["training"])
        parts.append(means.assign(vacuous=means["training"] + means["bound"] >= largest))
    return pd.concat(parts, ignore_index=True)
