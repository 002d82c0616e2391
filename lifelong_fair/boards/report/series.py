"""A row's accuracy and gap through time, over its seeds. NaN stands for undefined."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lifelong_fair.boards.ranking.row import BoardRow
from lifelong_fair.metrics.figures import (
    Counts,
    Floats,
    PairGaps,
    balanced_accuracies,
    mean_over_seeds,
    per_task,
    share,
)
from lifelong_fair.store.possible import ALONG_THE_STREAM

_BAND = "A line is the chosen setting's mean over seeds, with a band of one standard error."


class Band(NamedTuple):
    """By step. One seed gives no `low` and no `high`."""

    low: Floats
    mean: Floats
    high: Floats


@dataclass(frozen=True)
class Series:
    """`steps` count the tasks so far, from 1. `tasks` name them, if all seeds had one order."""

    steps: list[int]
    tasks: list[str]
    accuracy: Band
    gap: Band


class Words(NamedTuple):
    """For the axes, and for under them."""

    steps: str
    accuracy: str
    gap: str
    caption: str


def series_of(row: BoardRow) -> Series | None:
    """None if no run finished."""
    if not (records := list(row.records.values())):
        return None
    if (scored := _scored(row)) == "end":
        bands = [_band(_by_step(records, name)) for name in ("balanced_accuracy", "dp_gap")]
    else:
        bands = _as_scored(_counts(records), row)
    # A live run's first task came with its labels.
    first, orders = int(scored == "live"), {tuple(one["order"]) for one in records}
    accuracy, gap = (Band(*band[:, first:].clip(0, 1)) for band in bands)
    steps = list(range(first + 1, first + 1 + len(gap.mean)))
    return Series(steps, list(min(orders)[first:]) if len(orders) == 1 else [], accuracy, gap)


def curves_of(row: BoardRow) -> dict[str, Floats]:
    """Every figure that even an archive has, by the name that a run logs it under.

    Each is the mean over seeds at the steps of `series_of`, and the ranked gap is pooled.
    """
    if not (series := series_of(row)):
        return {}
    records = list(row.records.values())
    if _scored(row) == "end":
        return {name: mean_over_seeds(_by_step(records, name)) for name in ALONG_THE_STREAM}
    by_seed = per_task(_counts(records)[:, series.steps[0] - 1 :], row.criterion)
    means = {name: mean_over_seeds(values) for name, values in by_seed.items()}
    return means | {row.criterion.corrected: series.gap.mean}


def words_of(row: BoardRow) -> Words:
    """They are the same for every row of a board."""
    corrected = f"corrected {row.criterion.words}"
    steps, gap, what = {
        "end": ("tasks learned", "parity gap, uncorrected", "all tasks, learned or not"),
        "live": ("task", corrected, "its own task, before any label of that is known"),
        "seen": ("tasks learned", corrected, "the tasks so far, taken as one"),
    }[_scored(row)]
    return Words(steps, "balanced accuracy", gap, f"Each step is scored on {what}. {_BAND}")


def _scored(row: BoardRow) -> str:
    return str(row.cell.protocol.get("scored", "end"))


def _by_step(records: list[dict[str, Any]], name: str) -> Floats:
    """A step of several tasks, such as an upper bound's only one, stands for each of them."""
    by_seed = [[s["metrics"][name] for s in one["steps"] for _ in s["tasks"]] for one in records]
    is_known = np.isfinite(values := np.array(by_seed, dtype=float))
    # Earlier releases scored more of a long stream's steps. A mean of fewer seeds would zigzag.
    return np.where(is_known[is_known.any(axis=1)].all(axis=0), values, np.nan)


def _counts(records: list[dict[str, Any]]) -> Counts:
    """By seed, and then in the order in which its tasks came."""
    by_task = (dict(zip(one["tasks"], one["counts"]["test"], strict=True)) for one in records)
    pairs = zip(by_task, records, strict=True)
    return np.array([[own[task] for task in one["order"]] for own, one in pairs])


def _as_scored(counts: Counts, row: BoardRow) -> list[Floats]:
    # Each task alone. As on a board, seeds are pooled before any root or largest is taken.
    gaps = PairGaps.from_counts(counts[:, :, None], row.criterion)
    squared = _band(gaps.largest_squared(row.budget))
    squared += gaps.pooled(slice(None)).largest_squared(row.budget) - squared[1]
    return [_band(balanced_accuracies(counts)), np.sqrt(squared.clip(0))]


def _band(by_seed: Floats) -> Floats:
    """The mean, between itself less and plus its standard error."""
    mean, freedom = mean_over_seeds(by_seed), np.isfinite(by_seed).sum(axis=0) - 1
    error = np.sqrt(share(mean_over_seeds((by_seed - mean) ** 2), freedom))
    return np.array([mean - error, mean, mean + error])
