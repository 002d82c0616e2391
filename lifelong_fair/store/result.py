"""A finished run: in memory, read from its folder, and pooled with other seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lifelong_fair.errors import RecordError, first_line, listed
from lifelong_fair.objectives.estimates import Estimate, Pooled, jackknife
from lifelong_fair.objectives.pooling import pooled_counts, pooled_sums
from lifelong_fair.store.group_table import group_table
from lifelong_fair.store.json_values import flattened, read_stored

if TYPE_CHECKING:
    from lifelong_fair.contract.strategy import Strategy

RESULT_FORMAT = 1
PROTOCOL_VERSION = 1
"""Raise it with any change to the library that alters a run's figures."""
RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.parquet"
GROUPS_FILE = "groups.csv"
LEDGER_FILE = "wandb.json"
IDENTITY = ("config", "data_fingerprint", "source_fingerprint", "protocol_version", "continues")
_ESSENTIAL = (*IDENTITY, "target", "tasks", "groups", "order", "metrics", "per_task", "steps")
# The fingerprint says whether the data is the same, wherever it lies.
_DATA_PATHS = ("config.benchmark.data", "config.benchmark.folder")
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
        """The final model's test figures. Undefined is None."""
        return dict(self.record["metrics"])

    @property
    def order(self) -> list[str]:
        """Task names, as learned."""
        return list(self.record["order"])

    @property
    def per_task(self) -> pd.DataFrame:
        """The final model's figures, a row per task in the order learned."""
        return pd.DataFrame(self.record["per_task"], dtype=float).T.loc[self.order]

    @property
    def groups(self) -> pd.DataFrame:
        """The content of ``groups.csv``: positive rates or mean predictions, by task and group."""
        return group_table(self.record)

    def matrix(self, metric: str) -> pd.DataFrame:
        """A metric after each step (rows) on each task (columns, in the order learned)."""
        if self.record.get("compact") and metric not in self.record["matrices"]:
            raise RecordError(f"This record came from an archive, which kept no {metric} matrix.")
        values = self.record["matrices"][metric]
        return pd.DataFrame(values, columns=self.record["tasks"], dtype=float)[self.order]


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RESULT_FILE
    if not path.is_file():
        raise RecordError(f"{folder} holds no finished run: it has no {RESULT_FILE}.")
    record = read_stored(path, RESULT_FORMAT)
    if lacking := [key for key in _ESSENTIAL if key not in record]:
        raise RecordError(f"{path} is damaged: it has no {lacking[0]!r}.")
    return record


def load_result(folder: str | Path) -> Result:
    """Read a finished run's folder."""
    folder = Path(folder)
    record = read_record(folder)
    path = folder / PREDICTIONS_FILE
    try:
        predictions = pd.read_parquet(path) if path.is_file() else None
    except (OSError, ValueError) as error:
        raise RecordError(f"{path} is damaged: {first_line(error)}.") from error
    return Result(record, predictions, folder)


def identity_of(header: dict[str, Any]) -> dict[str, Any]:
    """Everything that makes a run this run, by flat name."""
    flat = flattened({key: header.get(key) for key in IDENTITY})
    for key in flat.keys() & {"config.benchmark.name", "config.strategy.name"}:
        flat[key] = flat[key].rpartition("/")[2]  # The same goes for a plug-in's file.
    return {k.removeprefix("config."): v for k, v in flat.items() if k not in _DATA_PATHS}


def differences(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """The names of the settings and fingerprints in which two runs differ."""
    a, b = identity_of(one), identity_of(other)
    return [name for name in a | b if a.get(name) != b.get(name)]


def pool(
    results: Sequence[Result], *, part: str = "test", budget: float | None = None
) -> dict[str, Estimate]:
    """Pool runs that differ only in their seed, as a leaderboard does.

    Parameters
    ----------
    part : {"test", "validation"}
    budget : float, optional
        Score with this budget instead of the runs' own.
    """
    records = [result.record for result in results]
    if not records or len({record["seed"] for record in records}) < len(records):
        raise RecordError("Pooling needs one or more runs, each with a seed of its own.")
    for record in records:
        differing = set(differences(records[0], record)) - _POOLED_ACROSS
        if differing:
            raise RecordError(
                f"These runs differ in more than the seed: {listed(sorted(differing))}."
            )
    budget = budget or records[0]["config"]["budget"]
    return jackknife(pooled_records(records, part, budget), len(records), budget)


def pooled_records(records: Sequence[dict[str, Any]], part: str, budget: float) -> Pooled:
    others = [
        {
            name: np.nan if value is None else value
            for name, value in record["metrics"].items()
            if part == "test" and not isinstance(value, dict)
        }
        for record in records
    ]
    if records[0]["target"] == "numeric":
        return pooled_sums([np.array(record["sums"][part]) for record in records], others)
    counts = [np.array(record["counts"][part]) for record in records]
    return pooled_counts(counts, budget, others)
