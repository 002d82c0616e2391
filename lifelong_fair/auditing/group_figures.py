"""An audit's figures, a row for each task and group. They are the content of ``audit.csv``."""

from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.auditing.measuring import Measured
from lifelong_fair.objectives.classes import Classes
from lifelong_fair.objectives.estimates import wilson_interval
from lifelong_fair.objectives.figures import Counts, given, group_rows, share
from lifelong_fair.objectives.numeric import Sum

THEN = "_when_learned"
_COMPARED = ("rows", "approved_rate", "ratio", "flagged", "error_rate", "mean_prediction", "mae")
Columns = dict[str, Any]


def table_of(measured: Measured) -> pd.DataFrame:
    """A group with no rows in a task, now or when it was learned, has no row there."""
    now, then = (_columns(measured, tally) for tally in (measured.tally, measured.then))
    # Errors on other labelled rows would say nothing about a change in the model.
    is_alike = (then["labelled_rows"] == now["labelled_rows"]).all(axis=1, keepdims=True)
    for name in then.keys() & {"error_rate", "mae"}:
        then[name] = np.where(is_alike, then[name], np.nan)
    then["rows"] = np.where(then["rows"].any(axis=1, keepdims=True), then["rows"], np.nan)
    columns = now | {name + THEN: then[name] for name in _COMPARED if name in then}
    index = pd.MultiIndex.from_product([measured.tasks, measured.groups], names=["task", "group"])
    table = pd.DataFrame({name: values.reshape(-1) for name, values in columns.items()}, index)
    types = dict.fromkeys(table.select_dtypes(object), "boolean") | {"rows" + THEN: "Int64"}
    table = table.astype(types).reset_index()
    table.insert(2, "standing", np.repeat(measured.standing, len(measured.groups)))
    if (favourable := measured.objective.favourable) is not None:
        table.insert(3, "favourable", measured.recipe.label_values[favourable])
    is_shown = (table["rows"] > 0) | (table["rows" + THEN].fillna(0) > 0)
    return table[is_shown].reset_index(drop=True)


def _columns(measured: Measured, tally: np.ndarray) -> Columns:
    objective = measured.objective
    if objective.has_classes:
        return of_counts(tally, objective.favourable)
    return objective.by_group(tally) | {"labelled_rows": tally[..., Sum.LABELLED_ROWS].astype(int)}


def of_counts(counts: Counts, favourable: int | None) -> Columns:
    known = counts[..., :-1, :]
    labelled = group_rows(known)
    errors = _rate("error_rate", labelled - known.trace(axis1=-2, axis2=-1), labelled)
    if favourable is None:
        return {"rows": group_rows(counts), "labelled_rows": labelled, **errors}
    approved = given(counts, favourable)
    ratios = Classes.rates_of(counts, approved)
    deserving, rightly = known[..., favourable, :].sum(axis=-1), known[..., favourable, favourable]
    return {
        "rows": group_rows(counts),
        "approved": approved,
        **_rate("approved_rate", approved, group_rows(counts)),
        **{name: ratios[name] for name in ("ratio", "ratio_low", "ratio_high", "flagged")},
        "labelled_rows": labelled,
        **_rate("actual_rate", deserving, labelled),
        **errors,
        **_rate("wrongly_refused_rate", deserving - rightly, deserving),
        **_rate("wrongly_approved_rate", given(known, favourable) - rightly, labelled - deserving),
    }


def _rate(name: str, hits: Counts, rows: Counts) -> Columns:
    low, high = wilson_interval(hits, rows)
    return {name: share(hits, rows), f"{name}_low": low, f"{name}_high": high}
