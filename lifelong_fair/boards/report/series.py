"""A row's accuracy and gap through time, over its seeds. NaN stands for undefined."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from lifelong_fair.boards.ranking.row import BoardRow
from lifelong_fair.metrics.figures import (
    Floats,
    PairGaps,
    balanced_accuracies,
    mean_over_seeds,
    share,
)
from lifelong_fair.metrics.intervals import LEVEL

_BAND = "A line is the setting that validation rows chose; its band is a 95% interval over seeds."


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
    scored = _scored(row)
    bands = _after_each_step(records) if scored == "end" else _as_scored(records, row)
    # A live run's first task came with its labels.
    first, orders = int(scored == "live"), {tuple(one["order"]) for one in records}
    accuracy, gap = (Band(*band[:, first:].clip(0, 1)) for band in bands)
    steps = list(range(first + 1, first + 1 + len(gap.mean)))
    return Series(steps, list(min(orders)[first:]) if len(orders) == 1 else [], accuracy, gap)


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


def _after_each_step(records: list[dict[str, Any]]) -> list[Floats]:
    """A step of several tasks, such as an upper bound's only one, stands for each of them."""
    steps = [[step for step in one["steps"] for _ in step["tasks"]] for one in records]
    return [
        _band(np.array([[step["metrics"][name] for step in own] for own in steps], dtype=float))
        for name in ("balanced_accuracy", "dp_gap")
    ]


def _as_scored(records: list[dict[str, Any]], row: BoardRow) -> list[Floats]:
    counts = np.array(
        [
            np.take(one["counts"]["test"], [*map(one["tasks"].index, one["order"])], axis=0)
            for one in records
        ]
    )
    # Each task alone. As on a board, seeds are pooled before any root or largest is taken.
    gaps = PairGaps.from_counts(counts[:, :, None], row.criterion)
    squared = _band(gaps.largest_squared(row.budget))
    squared += gaps.pooled(slice(None)).largest_squared(row.budget) - squared[1]
    return [_band(balanced_accuracies(counts)), np.sqrt(squared.clip(0))]


def _band(by_seed: Floats) -> Floats:
    """The ends of Student's interval, with the mean between them."""
    mean, freedom = mean_over_seeds(by_seed), np.isfinite(by_seed).sum(axis=0) - 1
    error = np.sqrt(share(mean_over_seeds((by_seed - mean) ** 2), freedom))
    half = stdtrit(freedom, 1 - LEVEL / 2) * error
    return np.array([mean - half, mean, mean + half])
