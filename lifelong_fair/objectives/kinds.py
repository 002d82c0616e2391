"""The objective for each kind of label."""

from lifelong_fair.objectives.base import Objective, Record
from lifelong_fair.objectives.binary import Binary
from lifelong_fair.objectives.criteria import DEFAULT_BUDGET, PARITY, criterion_named
from lifelong_fair.objectives.numeric import Numeric

KINDS: dict[str, type[Objective]] = {kind.target: kind for kind in (Binary, Numeric)}


def objective_for(
    target: str, criterion: str = PARITY.name, budget: float = DEFAULT_BUDGET
) -> Objective:
    return KINDS[target](criterion_named(criterion), budget)


def objective_of(record: Record) -> Objective:
    """The one that a run was scored by. Its header will do."""
    config = record["config"]
    return objective_for(record["target"], config.get("criterion", PARITY.name), config["budget"])
