"""When a task that has been learned may come again, and what its user should then be told."""

from collections.abc import Mapping

import numpy as np

from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.errors import ConfigError, NeedsError, listed

_NEARLY_ALL = 0.9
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
    if alike := [task for task in labels if len(np.unique(known[task])) < 2]:
        raise ConfigError(
            f"The labels of {listed(alike)} all have one value, which would teach nothing true. "
            "Wait until the other outcomes are known."
        )
    notices = []
    for task, y in labels.items():
        if len(y) < _NEARLY_ALL * before[task][0]:
            notices.append(
                f"Warning: {task!r} had {before[task][0]:,} rows, and these {len(y):,} now stand "
                "for all of it. If they are not a random sample, its rates and gap will be set "
                "wrongly. Give all its rows, with the label blank where it is not known."
            )
        if len(known[task]) < _NEARLY_ALL * len(y):
            notices.append(
                f"Warning: {len(known[task]):,} of the {len(y):,} rows of {task!r} have a label, "
                "and are taken for a random sample. If they are few, or one outcome is known "
                "sooner, or only the approved have one, the model's rates can move a long way."
            )
    return notices


def _takes_them(strategy: Strategy | None) -> bool:
    if strategy is None:
        return True
    return strategy.needs.later_labels != "unused" and _takes_them(strategy._wrapped())
