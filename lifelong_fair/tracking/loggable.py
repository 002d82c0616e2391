"""What of a run may leave the machine. It is picked by name, so nothing new slips in."""

import math
import re
from collections.abc import Mapping
from typing import Any

from lifelong_fair.json_values import digest, flattened
from lifelong_fair.store.curve_files import TRAIN_AXIS, Point
from lifelong_fair.store.identity import identity_of
from lifelong_fair.strategy.state import is_declared

AXIS = "stream_step"
_AGGREGATES = (
    *("format_version", "benchmark", "strategy", "seed", "config", "versions", "needs", "target"),
    *("data_fingerprint", "source_fingerprint", "strategy_version", "strategy_id"),
    *("tasks", "groups", "classes", "favourable", "order", "kept_rows"),
    *("state_bytes", "row_scoring"),
    *("metrics", "validation_metrics", "per_task", "matrices", "counts", "sums", "train_seconds"),
    "trained_on",
)
_QUOTING = ("first_task", "task_order", "missing", "not_missing")
_FIGURE = (
    r"(fair_|balanced_)?accuracy|chance|auc|mae|rmse|dp_ratio|(forgetting|forward_transfer|probe)_\w+"
    r"|(dp|eo|tpr|mean|ks|output)_gap(_corrected|_worst_task|_pooled)?"
)
COSTS = ("kept_rows", "state_bytes", "train_seconds")
_PROGRESS = (AXIS, TRAIN_AXIS, *COSTS)
_THE_RUNS_OWN = re.compile(
    rf"(test|final)/.*|(validation/)?({_FIGURE})|{AXIS}|{'|'.join(COSTS)}|order"
)
Record = Mapping[str, Any]


def names_of(header: Record) -> tuple[str, str]:
    """The run's name, and its group's: runs that differ only in their seed."""
    names = (str(header[key]).rpartition(":")[2][-50:] for key in ("benchmark", "strategy"))
    group = "-".join([*names, digest(identity_of(header) | {"seed": None})[:6]])
    return f"{group}-seed{header['seed']}", group


def _config(header: Record) -> dict[str, Any]:
    """Less the options that quote cells, and the names of the tables in a dict of them."""
    own = {k: v for k, v in header["config"]["benchmark"].items() if k not in _QUOTING}
    if isinstance(own.get("data"), dict):
        del own["data"]
    return {**header["config"], "benchmark": own}


def flat_config(header: Record) -> dict[str, Any]:
    names = "sees_group", "data_fingerprint", "source_fingerprint", "strategy_version"
    facts = {name: header[name] for name in names}
    facts["leaderboard"] = header.get("leaderboard", {})
    config = flattened({**_config(header), "needs": header["needs"], **facts})
    return config | {"benchmark.title": header["benchmark"]}


def step_figures(steps: list[dict[str, Any]], index: int) -> dict[str, float]:
    metrics = steps[index]["metrics"]
    return {
        AXIS: index,
        # Most steps of a long stream have none, and NaN would cut the curves into single points.
        **_numbers(metrics if any(v is not None for v in metrics.values()) else {}, "test/"),
        **{key: value for key, value in steps[index].items() if key in (TRAIN_AXIS, "state_bytes")},
        "kept_rows": steps[index]["kept_rows"],
        "train_seconds": sum(step["train_seconds"] for step in steps[: index + 1]),
    }


def curve_point(point: Point) -> Point:
    """What a strategy logs must never be taken for a figure that the run measured."""
    return {f"strategy/{n}" if _THE_RUNS_OWN.fullmatch(n) else n: v for n, v in point.items()}


def without_test(figures: Mapping[str, float]) -> dict[str, float]:
    return {n: v for n, v in figures.items() if n in _PROGRESS or n.startswith("validation/")}


def final_figures(record: Record) -> dict[str, float]:
    return _numbers(record["metrics"]) | _numbers(record["validation_metrics"], "validation/")


def _numbers(metrics: Record, prefix: str = "") -> dict[str, float]:
    """Undefined is NaN here, so that every strategy logs the same names."""
    return {
        prefix + name: math.nan if value is None else value
        for name, value in metrics.items()
        if not isinstance(value, dict)
    }


def aggregates(record: Record) -> dict[str, Any]:
    """Without notices, which can quote cells, and the steps' reports, which a plug-in writes."""
    return {key: record[key] for key in _AGGREGATES if key in record} | {"config": _config(record)}


def weights(state: Record, declared: list[str]) -> dict[str, Any]:
    """Parameters, and the state that the strategy declares free of rows. A buffer may hold some."""
    tensors, attributes = state["tensors"].items(), state["attributes"].items()
    return {
        "tensors": {
            p: v for p, v in tensors if p in state["trainable"] or is_declared(p, declared)
        },
        "attributes": {path: value for path, value in attributes if is_declared(path, declared)},
    }
