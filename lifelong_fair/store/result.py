"""A finished run: in memory, read from its folder, and pooled with other seeds."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lifelong_fair.config import Settings
from lifelong_fair.errors import RecordError, first_line, listed, log
from lifelong_fair.json_values import read_stored
from lifelong_fair.metrics.intervals import Estimate, Pooled, jackknife
from lifelong_fair.metrics.kinds import objective_of
from lifelong_fair.metrics.objective import Objective
from lifelong_fair.options import instantiate
from lifelong_fair.store.identity import IDENTITY, REVISIONS, differences, edited_error, is_edited
from lifelong_fair.store.matrices import dense
from lifelong_fair.store.migrations.records import migrated_record
from lifelong_fair.store.migrations.reweighting import CORRECTED
from lifelong_fair.store.possible import MALFORMED, require_possible

if TYPE_CHECKING:
    from lifelong_fair.strategy.base import Strategy

RESULT_FORMAT = 5
PROTOCOL_VERSION = 1
"""Raise it with any change that alters a run's figures, unless reading can correct them."""
RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.parquet"
GROUPS_FILE = "groups.csv"
LEDGER_FILE = "wandb.json"
_ESSENTIAL = (*IDENTITY, "target", "tasks", "groups", "order", "metrics", "per_task", "steps")
_POOLED_ACROSS = {"seed", "threads", "probes", "devices", "num_nodes", "accelerator"}


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run.

    Attributes
    ----------
    record : dict
        The content of ``result.json``.
    predictions : DataFrame or None
        The content of ``predictions.parquet``; None if that file was not kept.
    folder : Path or None
        Where the run is saved.
    strategy : Strategy or None
        The trained strategy, if this call trained it.
    """

    record: dict[str, Any] = field(repr=False)
    predictions: pd.DataFrame | None = field(default=None, repr=False)
    folder: Path | None = None
    strategy: "Strategy | None" = field(default=None, repr=False)

    @property
    def metrics(self) -> dict[str, Any]:
        """The test figures, as ``scored``. Undefined is None."""
        return dict(self.record["metrics"])

    @property
    def validation_metrics(self) -> dict[str, Any]:
        """Its figures on the validation rows, by which settings are chosen."""
        return dict(self.record["validation_metrics"])

    @property
    def config(self) -> dict[str, Any]:
        """Every setting and option. ``run(config=result.config)`` repeats the run."""
        return deepcopy(dict(self.record["config"]))

    @property
    def order(self) -> list[str]:
        """Task names, as learned."""
        return list(self.record["order"])

    @property
    def per_task(self) -> pd.DataFrame:
        """A row per task in the order learned. With ``scored="seen"``, of all tasks up to it."""
        return pd.DataFrame(self.record["per_task"], dtype=float).T.loc[self.order]

    @property
    def groups(self) -> pd.DataFrame:
        """The content of ``groups.csv``: positive rates or mean predictions, by task and group.

        With more than two classes, it has a row for each class too.
        """
        record, objective = self.record, objective_of(self.record)
        columns = objective.by_group(np.array(record[objective.tally_key]["test"]))
        levels = {"task": record["tasks"], "group": record["groups"]}
        if columns[objective.group_figure].ndim > len(levels):
            levels["class"] = record["classes"]
            columns["rows"] = columns["rows"].repeat(len(record["classes"]))
        index = pd.MultiIndex.from_product(levels.values(), names=levels)
        table = pd.DataFrame({name: values.reshape(-1) for name, values in columns.items()}, index)
        flags = dict.fromkeys(table.select_dtypes(object), "boolean")
        return table.astype(flags).loc[self.order].reset_index()

    def matrix(self, metric: str) -> pd.DataFrame:
        """A metric after each step (rows) on each task (columns, in the order learned)."""
        if self.record.get("compact") and metric not in self.record["matrices"]:
            raise RecordError(f"This record came from an archive, which kept no {metric} matrix.")
        tasks = self.record["tasks"]
        values = dense(self.record["matrices"][metric], len(tasks))
        return pd.DataFrame(values, columns=tasks)[self.order]


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RESULT_FILE
    if not path.is_file():
        raise RecordError(f"{folder} holds no finished run: it has no {RESULT_FILE}.")
    record = read_stored(path, RESULT_FORMAT)
    if lacking := [key for key in _ESSENTIAL if key not in record]:
        raise RecordError(f"{path} is damaged: it has no {lacking[0]!r}.")
    require_possible(record, path)
    try:
        return migrated_record(record)
    except MALFORMED as error:
        raise RecordError(f"{path} is damaged: {first_line(error)}.") from error


def load_result(folder: str | Path) -> Result:
    """Read a finished run's folder."""
    folder = Path(folder)
    record = read_record(folder)
    if CORRECTED in record.get("notices", ()):
        log.warning(CORRECTED)
    path = folder / PREDICTIONS_FILE
    try:
        predictions = pd.read_parquet(path) if path.is_file() else None
    except (OSError, ValueError) as error:
        raise RecordError(f"{path} is damaged: {first_line(error)}.") from error
    return Result(record, predictions, folder)


def pool(
    results: Sequence[Result],
    *,
    part: str = "test",
    budget: float | None = None,
    criterion: str | None = None,
    trust_version: bool = False,
) -> dict[str, Estimate]:
    """Pool runs that differ only in their seed, as a leaderboard does.

    Parameters
    ----------
    part : {"test", "validation"}
    budget, criterion : optional
        Score with these instead of the runs' own.
    trust_version
        Pool them even if the strategy's code was edited between them, under one version.
    """
    records = [result.record for result in results]
    if not records or len({record["seed"] for record in records}) < len(records):
        raise RecordError("Pooling needs one or more runs, each with a seed of its own.")
    for record in records:
        differing = set(differences(records[0], record)) - _POOLED_ACROSS
        if record.get(REVISIONS) != records[0].get(REVISIONS):
            differing.add(REVISIONS)
        if differing:
            raise RecordError(
                f"These runs differ in more than the seed: {listed(sorted(differing))}."
            )
        if is_edited(record, records[0]) and not trust_version:
            raise edited_error(record["strategy"])
    own = records[0]["config"]
    budget = instantiate(Settings, {"budget": own["budget"] if budget is None else budget}).budget
    goal = {"criterion": criterion or own["criterion"], "budget": budget, "approval_rate": None}
    objective = objective_of(records[0] | {"config": own | goal})
    return jackknife(pooled_records(records, part, objective), len(records), budget)


def pooled_records(records: Sequence[dict[str, Any]], part: str, objective: Objective) -> Pooled:
    others = [figures_beyond_tallies(record) if part == "test" else {} for record in records]
    tallies = [np.array(record[objective.tally_key][part]) for record in records]
    return objective.pooled(tallies, others)


def figures_beyond_tallies(record: dict[str, Any]) -> dict[str, float]:
    """Those that hold under any criterion and budget, such as ``auc``. NaN is undefined."""
    return {
        name: np.nan if value is None else value
        for name, value in record["metrics"].items()
        if not (isinstance(value, dict) or name in record.get("validation_metrics", ()))
    }
