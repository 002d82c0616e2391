"""When a task that has been learned may come again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lifelong_fair.contract.rows import Rows
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.engine.sketches import share_found
from lifelong_fair.errors import ConfigError, NeedsError, listed

NEARLY_ALL = 0.9
# A share that is approved of fewer rows than this could be out by over 5 points.
_WHOLE = 0.95


class Met(NamedTuple):
    """What was noted of a task when it was last learned. What is not known is 0 or empty.

    `labels` is 0 unless they were trained on. `groups` and `classes` have the rows of each.
    """

    rows: int
    labels: int
    groups: Sequence[int] = ()
    sketch: Sequence[int] = ()
    classes: Sequence[int] = ()


def check_own_rows(tasks: Mapping[str, Rows], before: Mapping[str, Met], flag: str) -> None:
    """Rows that come again replace the task's, and its rule is set afresh from them."""
    for task, rows in tasks.items():
        met = before[task]
        shared, both = _shared_rows(met, rows), (met.rows, len(rows))
        if shared >= NEARLY_ALL * max(both) and min(both) >= _WHOLE * max(both):
            continue
        if len(rows) < met.rows and shared > len(rows) / 2:
            raise ConfigError(
                f"{task!r} had {met.rows:,} rows, and these are only {len(rows):,} of them. A "
                "part, such as the approved, would set its rates wrongly. Give all its rows, with "
                f"the label blank where it is not known. If these are a random sample, add {flag}."
            )
        why = f"only about {shared / len(rows):.0%} of these rows were in it"
        raise ConfigError(
            f"The model has learned a task {task!r}, and "
            f"{why if met.sketch else 'cannot tell that these are its rows'}. If they are a new "
            f"task's, give it another name. If they stand for all of {task!r}, add {flag}."
        )


def _shared_rows(met: Met, rows: Rows) -> float:
    """With no sketch, the sizes must be just the same."""
    if met.sketch:
        return min(len(rows), met.rows * share_found(met.sketch, rows))
    groups = rows.group.bincount(minlength=len(met.groups)).tolist() if met.groups else []
    return met.rows * (len(rows) == met.rows and groups == list(met.groups))


def check_late_labels(
    name: str, strategy: Strategy, tasks: Mapping[str, Rows], before: Mapping[str, Met]
) -> None:
    """`tasks` has all rows of each task that comes again."""
    labels = {task: rows.y.numpy() for task, rows in tasks.items()}
    known = {task: y[~np.isnan(y)] for task, y in labels.items()}
    if stale := [task for task in labels if len(known[task]) <= before[task].labels]:
        raise ConfigError(
            f"The model has already learned: {listed(stale)}. A task may come again only with more "
            "labels than it had: give all its rows, with every label known so far. If these are "
            "a new task's rows, give it another name."
        )
    if labels and not _takes_them(strategy):
        raise NeedsError(f"{name} learns labels in its first step only, so late ones are no use.")
    whole = [task for task, y in labels.items() if len(known[task]) >= NEARLY_ALL * len(y)]
    if alike := [task for task in whole if len(np.unique(known[task])) < 2]:
        raise ConfigError(
            f"Nearly every row of {listed(alike)} has the same label, which would teach nothing "
            "true. Give all its rows, with the label blank where it is not known."
        )


def _takes_them(strategy: Strategy | None) -> bool:
    if strategy is None:
        return True
    return strategy.needs.later_labels != "unused" and _takes_them(strategy._wrapped())
