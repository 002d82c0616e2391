"""The study's tables, from its rows by benchmark and method."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from lifelong_fair.boards.ranking import noise_tests
from lifelong_fair.boards.ranking.columns import OVERALL, with_interval
from lifelong_fair.boards.ranking.row import BoardRow
from lifelong_fair.metrics.intervals import SCORE, Estimate, jackknife, mean_of_independent

from .paper import CLAIMED, FAIR_MTL, FARULI, LAW_SCHOOL, LAW_SCHOOL_ORDER, METRICS, RIVALS, UNFAIRL

BoardRows = Mapping[str, Mapping[str, BoardRow]]
Row = dict[str, Any]
ALONG_THE_STREAM = ("accuracy", "dp_gap", "balanced_accuracy")
_VERDICTS = {
    noise_tests.BETTER: "holds",
    noise_tests.WORSE: "reversed",
    noise_tests.NOISE: "within noise",
}


def results(rows: BoardRows) -> pd.DataFrame:
    """The final models' figures."""
    lines = []
    for benchmark, board in rows.items():
        for method, row in board.items():
            line: Row = {"benchmark": benchmark, "method": method, "seeds": len(row.records)}
            for metric in METRICS:
                line |= with_interval(metric, row.estimates[metric], 0)
            lines.append(line)
    return pd.DataFrame(lines)


def trends(rows: BoardRows) -> pd.DataFrame:
    """Over all tasks after each step, as means over seeds. An offline method has the last alone."""
    lines = []
    for benchmark, board in rows.items():
        for method, row in board.items():
            for record in row.records.values():
                learned = np.cumsum([len(step["tasks"]) for step in record["steps"]])
                for count, step in zip(learned, record["steps"], strict=True):
                    figures = {name: step["metrics"][name] for name in ALONG_THE_STREAM}
                    lines.append(
                        {"benchmark": benchmark, "method": method, "tasks": count} | figures
                    )
    table = pd.DataFrame(lines).astype(dict.fromkeys(ALONG_THE_STREAM, float))
    return table.groupby(["benchmark", "method", "tasks"], sort=False).mean().reset_index()


def differences(rows: BoardRows, apart: Collection[str] = ()) -> pd.DataFrame:
    """FaRULi less each rival, paired by seed. A verdict is on FaRULi.

    The mean leaves out the benchmarks that are `apart`.
    """
    lines = []
    for rival in RIVALS:
        boards = {name: board for name, board in rows.items() if rival in board}
        for metric, sign in METRICS.items():
            found = {name: _difference(b[FARULI], b[rival], metric) for name, b in boards.items()}
            if counted := [estimate for name, estimate in found.items() if name not in apart]:
                found[OVERALL] = mean_of_independent(counted)
            for benchmark, estimate in found.items():
                case = {"rival": rival, "metric": metric, "benchmark": benchmark}
                verdict = {"verdict": _verdict(estimate, sign)}
                lines.append(case | with_interval("difference", estimate) | verdict)
    return pd.DataFrame(lines)


def _difference(one: BoardRow, other: BoardRow, metric: str) -> Estimate:
    if metric == SCORE:
        return noise_tests.difference(one, other)
    seeds = sorted(one.records.keys() & other.records.keys())
    ours, theirs = (
        np.array([row.records[seed]["metrics"][metric] for seed in seeds], dtype=float)
        for row in (one, other)
    )
    by_seed = ours - theirs
    return jackknife(lambda kept: {metric: fmean(by_seed[list(kept)])}, len(seeds))[metric]


def _verdict(estimate: Estimate, sign: int) -> str:
    value, *ends = sign * np.array(estimate.ends)
    return noise_tests.verdict(Estimate.of(value, np.nan, *sorted(ends)))


def claims(differences: pd.DataFrame) -> pd.DataFrame:
    """The rows that bear on the supplement. Only those that it asserts have a ``claim``."""
    overall = differences["benchmark"] == OVERALL
    on_law_school = (differences["benchmark"] == LAW_SCHOOL) & differences["rival"].isin(
        [UNFAIRL, FAIR_MTL]
    )
    table = pd.concat([differences[overall], differences[on_law_school]], ignore_index=True)
    has_size = (table["benchmark"] == OVERALL) & (table["rival"] == UNFAIRL)
    table["claimed"] = table["metric"].map(CLAIMED).astype(float).where(has_size)
    inside = table["claimed"].between(table["difference_low"], table["difference_high"])
    is_tested = table["claimed"].notna() & table["difference_low"].notna()
    table["claimed_is_inside"] = inside.astype("boolean").where(is_tested)
    is_own = table["metric"].isin(list(CLAIMED)) & (has_size | (table["benchmark"] == LAW_SCHOOL))
    table["claim"] = table["verdict"].replace(_VERDICTS).where(is_own, "")
    return table


def reordering(differences: pd.DataFrame) -> pd.DataFrame:
    """What taking the nearest task first is worth on each stream, against the given order."""
    is_shown = (differences["rival"] == UNFAIRL) & (differences["benchmark"] != OVERALL)
    return differences[is_shown].drop(columns="rival").reset_index(drop=True)


def orders(rows: BoardRows) -> pd.DataFrame:
    """The order that each re-ordering run took; on Law School, beside the claimed one."""
    lines = [
        {"benchmark": benchmark, "method": method, "seed": seed, "order": " > ".join(order)}
        | {"agreement": _agreement(order) if benchmark == LAW_SCHOOL else np.nan}
        for benchmark, board in rows.items()
        for method, row in board.items()
        if row.cell.needs["reorders"]
        for seed, order in ((seed, record["order"]) for seed, record in row.records.items())
    ]
    return pd.DataFrame(lines)


def _agreement(order: Sequence[str]) -> float:
    """Kendall's tau after the first task: 1 is the claimed order, and -1 its reverse."""
    if sorted(order) != sorted(LAW_SCHOOL_ORDER):
        return np.nan
    return float(kendalltau(range(5), [LAW_SCHOOL_ORDER.index(task) for task in order[1:]])[0])


def distances(rows: BoardRows) -> pd.DataFrame:
    """Each task's divergence from the labelled one, as FaRULi estimates it for its first choice."""
    return pd.DataFrame(
        list(_distances(rows)), columns=["benchmark", "task", "divergence", "sd", "chosen"]
    )


def _distances(rows: BoardRows) -> Iterator[tuple[Any, ...]]:
    for benchmark, board in rows.items():
        choices = [
            step for record in board[FARULI].records.values() for step in record["steps"][1:2]
        ]
        values = pd.DataFrame([step["divergences"] for step in choices], dtype=float)
        for task, mean in values.mean().sort_values().items():
            chosen = sum(step["tasks"] == [task] for step in choices)
            yield benchmark, task, mean, values[task].std(), chosen
