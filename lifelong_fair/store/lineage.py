"""What a run did itself, and what it took over from the saved run that it continues."""

from collections.abc import Mapping, Sequence
from typing import Any

Header = Mapping[str, Any]
Steps = Sequence[Mapping[str, Any]]
WHEN_LEARNED = "when_learned"
"""In a checkpoint's step, by task: the ``tally`` of all its rows, and how many ``labels`` they had.

The last is 0 unless labels were trained on. From format 4 there are also a ``sketch`` of the rows,
a digest of those ``trained`` on, and how many were ``held_out``. No export has these three.
"""
TRIAL = "trial"
"""In a run's last step, from format 4: the model's scores for some made-up rows."""


def earlier_tasks(header: Header) -> list[str]:
    return list(header["continues"]["tasks"]) if header["continues"] else []


def inherited_steps(header: Header) -> int:
    """One for each earlier task, unless some of those were learned again."""
    return int(header.get("inherited_steps", len(earlier_tasks(header))))


def unchecked_tasks(header: Header) -> list[str]:
    """Those whose rows this run did not have, so that none of its figures covers them."""
    again = header.get("learned_again", ())
    return [task for task in earlier_tasks(header) if task not in again]


def pending_tasks(header: Header, steps: Steps) -> set[str]:
    done = (task for step in steps[inherited_steps(header) :] for task in step["tasks"])
    return set(header["tasks"]).difference(unchecked_tasks(header), done)


def lessons(steps: Steps) -> dict[str, list[dict[str, Any]]]:
    """By task, what was noted each time it was learned. An earlier release noted nothing."""
    found: dict[str, list[dict[str, Any]]] = {}
    for step in steps:
        for task in step["tasks"]:
            found.setdefault(task, []).append(step.get(WHEN_LEARNED, {}).get(task, {}))
    return found
