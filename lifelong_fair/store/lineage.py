"""What a run did itself, and what it took over from the saved run that it continues."""

from collections.abc import Mapping, Sequence
from typing import Any

Header = Mapping[str, Any]
Steps = Sequence[Mapping[str, Any]]
FITTING = "workshop"
"""In a checkpoint's step: the ``hardware`` that it trained on, and its ``loss_scales``."""
WHEN_LEARNED = "when_learned"
"""In a checkpoint's step, by task: the ``tally`` of all its rows, and how many ``labels`` they had.

The last is 0 unless labels were trained on. There may also be a ``sketch`` of the rows, a digest
of those ``trained`` on, and how many were ``held_out``. What was not noted is absent.
"""
TRIAL = "trial"
"""In a run's last step, if it was noted: the model's scores for some made-up rows."""
LATE = "late_labels"
"""In a step under a label delay, by task: how many labels came for it."""
CALLS = "calls"
"""In such a step of a checkpoint: the task numbers of each call of ``learn``."""
APPROVED = "approved"
"""In a checkpoint's step, if labels depend on it: a bit for each training row, in hexadecimal."""
EVALUATED = "evaluated"
"""In a checkpoint's step: the task numbers that its ``per_task`` is about, unless that is all."""
BEFORE = "before"
"""In a checkpoint's step, if the one before scored one task: its task's number and figures then."""
SCORED = "scored"
"""In a checkpoint's step, unless the last model is scored: what counts for each of its tasks.

That is the ``tallies`` by part, the test rows' ``figures``, and any ``scores`` of those rows.
"""
ALONE, READS_OTHER_ROWS, CHANGES_STATE = "alone", "reads_other_rows", "changes_state"
NOT_ALONE = {
    READS_OTHER_ROWS: "its scores depend on the other rows of their batch",
    CHANGES_STATE: "its state changes as it scores a batch",
}
"""A record's ``row_scoring`` is `ALONE`, one of these, or None if its release did not try."""


def earlier_tasks(header: Header) -> list[str]:
    return list(header["continues"]["tasks"]) if header["continues"] else []


def inherited_steps(header: Header) -> int:
    """One for each earlier task, unless some of those were learned again."""
    return int(header["inherited_steps"]) if header["continues"] else 0


def unchecked_tasks(header: Header) -> list[str]:
    """Those whose rows this run did not have, so that none of its figures covers them."""
    return [task for task in earlier_tasks(header) if task not in header["learned_again"]]


def pending_tasks(header: Header, steps: Steps) -> set[str]:
    done = (task for step in steps[inherited_steps(header) :] for task in step["tasks"])
    return set(header["tasks"]).difference(unchecked_tasks(header), done)


def lessons(steps: Steps) -> dict[str, list[dict[str, Any]]]:
    """By task, what was noted each time it was learned, which may be nothing."""
    found: dict[str, list[dict[str, Any]]] = {}
    for step in steps:
        for task in (*step.get(LATE, ()), *step["tasks"]):
            found.setdefault(task, []).append(step.get(WHEN_LEARNED, {}).get(task, {}))
    return found
