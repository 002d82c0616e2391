"""The objective for each kind of label."""

from collections.abc import Sequence

from lifelong_fair.metrics.classes import Binary, Classes
from lifelong_fair.metrics.criteria import DEFAULT_BUDGET, PARITY, criterion_named
from lifelong_fair.metrics.numeric import Numeric
from lifelong_fair.metrics.objective import Objective, Record

KINDS: dict[str, type[Objective]] = {kind.target: kind for kind in (Binary, Numeric, Classes)}


def objective_for(
    target: str,
    criterion: str = PARITY.name,
    budget: float = DEFAULT_BUDGET,
    classes: Sequence[str] = (),
    favourable: int | None = None,
    approval_rate: float | None = None,
) -> Objective:
    about = criterion_named(criterion).about(favourable)
    return KINDS[target](about, budget, tuple(classes), approval_rate)


def objective_of(record: Record) -> Objective:
    """The one that a run was scored by. Its header will do."""
    config = record["config"]
    goal = config["criterion"], config["budget"]
    outcome = record["favourable"], config["approval_rate"]
    objective = objective_for(record["target"], *goal, record.get("classes", ()), *outcome)
    return objective.of_run(config["scored"], record["needs"])


def named_outcome(record: Record) -> str:
    """The label's value that ``--favourable`` named; empty if it was not given."""
    favourable = record["favourable"]
    return "" if favourable is None else str(record["label_values"][favourable])
