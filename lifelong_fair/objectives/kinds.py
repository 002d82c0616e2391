"""The objective for each kind of label."""

from collections.abc import Sequence

from lifelong_fair.objectives.base import Objective, Record
from lifelong_fair.objectives.binary import Binary
from lifelong_fair.objectives.classes import Classes
from lifelong_fair.objectives.criteria import DEFAULT_BUDGET, PARITY, criterion_named
from lifelong_fair.objectives.numeric import Numeric

KINDS: dict[str, type[Objective]] = {kind.target: kind for kind in (Binary, Numeric, Classes)}


def objective_for(
    target: str,
    criterion: str = PARITY.name,
    budget: float = DEFAULT_BUDGET,
    classes: Sequence[str] = (),
) -> Objective:
    return KINDS[target](criterion_named(criterion), budget, tuple(classes))


def objective_of(record: Record) -> Objective:
    """The one that a run was scored by. Its header will do."""
    goal = record["config"].get("criterion", PARITY.name), record["config"]["budget"]
    return objective_for(record["target"], *goal, record.get("classes", ()))
