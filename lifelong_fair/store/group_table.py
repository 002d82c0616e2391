"""The task x group table: who is accepted how often, and how sure that is."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lifelong_fair.objectives import regression
from lifelong_fair.objectives.figures import (
    MIN_GROUP_ROWS,
    Counts,
    Floats,
    extremes,
    group_rows,
    positive_rates,
    share,
)
from lifelong_fair.objectives.intervals import ratio_interval, wilson_interval
from lifelong_fair.objectives.regression import Sum

FOUR_FIFTHS = 0.8


def group_table(record: dict[str, Any]) -> pd.DataFrame:
    """A row per task and group, on test rows."""
    if record["target"] == "numeric":
        return _by_task_and_group(_mean_columns(np.array(record["sums"]["test"])), record)
    table = _by_task_and_group(_rate_columns(np.array(record["counts"]["test"])), record)
    table["flagged"] = (table["ratio"] < FOUR_FIFTHS).astype("boolean").mask(table["ratio"].isna())
    return table


def _rate_columns(counts: Counts) -> dict[str, np.ndarray]:
    """Each ratio is to the task's highest rate."""
    rows, positives, rates = group_rows(counts), counts[..., 1].sum(axis=2), positive_rates(counts)
    counted = rows >= MIN_GROUP_ROWS
    best = np.where(counted, rates, -1).argmax(axis=1, keepdims=True)
    best_positives, best_rows = (np.take_along_axis(a, best, axis=1) for a in (positives, rows))
    comparable = counted & (counted.sum(axis=1, keepdims=True) >= 2) & (best_positives > 0)
    # In whole numbers, so that a ratio of exactly 0.8 is not flagged by rounding.
    ratio = np.where(comparable, share(positives * best_rows, rows * best_positives), np.nan)
    is_other = comparable & (np.arange(rows.shape[1]) != best)
    ratio_ends = ratio_interval(positives, rows, best_positives, best_rows)
    rate_ends = wilson_interval(positives, rows)
    return {
        "rows": rows,
        "positives": positives,
        "positive_rate": rates,
        "rate_low": rate_ends[0],
        "rate_high": rate_ends[1],
        "ratio": ratio,
        "ratio_low": np.where(is_other, ratio_ends[0], np.nan),
        "ratio_high": np.where(is_other, ratio_ends[1], np.nan),
    }


def _mean_columns(sums: Floats) -> dict[str, np.ndarray]:
    rows, means = regression.group_rows(sums), regression.group_means(sums)
    half = stdtrit(rows - 1, 0.975) * np.sqrt(regression.variances_of_means(sums))
    _, highest = extremes(means, rows >= MIN_GROUP_ROWS)
    return {
        "rows": rows,
        "mean_prediction": means,
        "mean_low": means - half,
        "mean_high": means + half,
        "difference": np.where(rows >= MIN_GROUP_ROWS, means - highest[:, None], np.nan),
        "mae": share(sums[..., Sum.ABSOLUTE_ERRORS], sums[..., Sum.LABELLED_ROWS]),
    }


def _by_task_and_group(columns: dict[str, np.ndarray], record: dict[str, Any]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([record["tasks"], record["groups"]], names=["task", "group"])
    table = pd.DataFrame({name: values.reshape(-1) for name, values in columns.items()}, index)
    return table.loc[record["order"]].reset_index()
