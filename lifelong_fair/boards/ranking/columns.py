"""The figures that a leaderboard's tables hold, and how each becomes columns."""

import math
from typing import Any

from lifelong_fair.metrics.criteria import Criterion
from lifelong_fair.metrics.intervals import SCORE, Estimate

Row = dict[str, Any]
TABLE_FILES = {
    "table": "leaderboard.csv",
    "overall": "overall.csv",
    "comparisons": "comparisons.csv",
    "frontiers": "frontiers.csv",
}
HIGHER, LOWER, NEITHER = 1, -1, 0
METRICS = {
    SCORE: HIGHER,
    "balanced_accuracy": HIGHER,
    "dp_gap_corrected": LOWER,
    "dp_gap": LOWER,
    "dp_gap_worst_task": LOWER,
    "dp_gap_pooled": LOWER,
    "dp_ratio": HIGHER,
    "eo_gap": LOWER,
    "accuracy": HIGHER,
    "auc": HIGHER,
    "probe_auc": LOWER,
    "probe_auc_linear": LOWER,
    "probe_auc_nonlinear": LOWER,
}
"""Each with the direction that is better."""
SIGNED_METRICS = {
    f"{kind}_{of}": direction
    for kind, direction in (("forgetting", LOWER), ("forward_transfer", HIGHER))
    for of in ("balanced_accuracy", "dp_gap")
}
FORGETTING, PLAIN_FORGETTING = "forgetting_balanced_accuracy", "forgetting_accuracy"
"""Only a run that is scored on the tasks so far has the second."""
OVERALL = "(all)"
"""The ``benchmark`` of a comparison over a whole track."""


def gaps_of(criterion: Criterion) -> dict[str, int]:
    return dict.fromkeys((criterion.corrected, criterion.gap, criterion.worst), LOWER)


def with_interval(name: str, estimate: Estimate, least: float = -1, most: float = 1) -> Row:
    value, low, high = estimate.ends
    low, high = (end if math.isnan(end) else min(max(end, least), most) for end in (low, high))
    error = math.nan if estimate.standard_error is None else estimate.standard_error
    return {name: value, f"{name}_low": low, f"{name}_high": high, f"{name}_se": error}


def part_label(name: str) -> str:
    """The ``benchmark`` of a comparison over one part of a suite."""
    return f"({name})"
