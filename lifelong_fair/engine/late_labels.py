"""When a task that has been learned may come again, and what its user should then be told."""

from collections.abc import Mapping

import numpy as np

from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.errors import ConfigError, NeedsError, listed

NEARLY_ALL = 0.9
Counted = tuple[int, int]
"""How many rows a task had, and how many labels if they were trained on; 0 if not known."""


def check_late_labels(
    name: str, strategy: Strategy, labels: Mapping[str, np.ndarray], before: Mapping[str, Counted]
) -> list[str]:
    """Refuses, or gives notices. `labels` are those of all rows of each task that comes again."""
    known = {task: y[~np.isnan(y)] for task, y in labels.items()}
    if stale := [task for task in labels if len(known[task]) <= before[task][1]]:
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
    notices = []
    for task, y in labels.items():
        if len(y) < NEARLY_ALL * before[task][0]:
            notices.append(
                f"Warning: {task!r} had {before[task][0]:,} rows, and these {len(y):,} now stand "
                "for all of it. If they are not a random sample, its rates and gap will be set "
                "wrongly. Give all its rows, with the label blank where it is not known."
            )
    return notices


def _takes_them(strategy: Strategy | None) -> bool:
    if strategy is None:
        return True
    return strategy.needs.later_labels != "unused" and _takes_them(strategy._wrapped())
