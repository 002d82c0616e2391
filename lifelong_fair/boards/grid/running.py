"""``lifelong-fair grid``: plans the runs, does those that are missing, and lists them all."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lifelong_fair.boards.grid.local import run_locally
from lifelong_fair.boards.grid.plan import Plan, plan
from lifelong_fair.boards.grid.slurm import run_on_slurm
from lifelong_fair.boards.grid.suite import GRID_FILE, Execution, GridConfig, grid_config
from lifelong_fair.config import SCENARIO
from lifelong_fair.errors import listed, log
from lifelong_fair.metrics.kinds import objective_for
from lifelong_fair.runner.stopping import Signals
from lifelong_fair.safe_writes import locked, replace_all, require_ours
from lifelong_fair.store.grid_cells import (
    FAILURE_FILE,
    FINISHED,
    INAPPLICABLE,
    Cell,
    require_one_source,
    save_cells,
    status_of,
)
from lifelong_fair.store.identity import EDITED, is_edited
from lifelong_fair.store.kept_archives import held_cells, kept_archives
from lifelong_fair.store.result import figures_beyond_tallies, read_record
from lifelong_fair.store.table_files import first_columns, table_bytes
from lifelong_fair.tracking.progress import tracking

_is_our_table = first_columns("benchmark,labelled,strategy,setting,seed,status,message,folder")


def run_grid(suite: str | Path | Mapping[str, Any] | None = None, **options: Any) -> pd.DataFrame:
    """Run benchmarks x strategies x settings x seeds, and give ``grid.csv``: a row per run.

    `suite` is a packaged suite's name, a YAML file or a mapping. `options` override it, and are the
    flags of ``lifelong-fair grid``, of which ``out`` is required. A benchmark or strategy may be
    anything that `run` takes.
    """
    return execute_grid(grid_config(suite, options))


def execute_grid(config: GridConfig) -> pd.DataFrame:
    planned, goal = plan(config), config.suite.goal
    path = config.execution.out / GRID_FILE
    require_ours({path: _is_our_table}, planned.inputs())
    if not config.shared.trust_version:
        ours, stored = {cell.strategy_id for cell in planned.cells}, held_cells(path.parent)
        require_one_source(planned.cells, [cell for cell in stored if cell.strategy_id in ours])
    with locked(config.execution.out):
        carry_out(planned, config.execution)
        table = pd.DataFrame(row for cell in planned.cells for row in _rows(cell, goal))
        replace_all({path: _is_our_table}, {path: table_bytes(table, path)})
    return table


def carry_out(planned: Plan, execution: Execution) -> int:
    """Gives how many runs failed. Those that failed before are tried again.

    The caller holds the folder's lock.
    """
    replaced = {f"{cell.strategy} on {cell.benchmark}" for cell in save_cells(planned.cells)}
    if replaced:
        log.warning(
            "These have changed, and replace their earlier results: %s. Those runs stay in the "
            "folder. To rank both, give each a title.",
            listed(sorted(replaced), 5),
        )
    for archive in kept_archives(execution.out):
        replace(archive, cells=planned.cells).unpack(execution.out.absolute())
    due = [job for job in planned.jobs if status_of(job.folder)[0] not in (FINISHED, INAPPLICABLE)]
    for job in due:
        (job.folder / FAILURE_FILE).unlink(missing_ok=True)
    total, failures = len(planned.jobs), 0
    if execution.executor == "slurm":
        ending = run_on_slurm(due, execution)
    else:
        ending = run_locally(due, execution.workers, execution.time_limit)
    with (
        Signals().handled(),
        tracking(total, total - len(due), execution.progress) as advance,
        closing(ending),
    ):
        for job in ending:
            status, _ = status_of(job.folder)
            advance(job.name if status == FINISHED else f"{job.name} ({status})")
            failures += status not in (FINISHED, INAPPLICABLE)
    return failures


def _rows(cell: Cell, goal: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Scored by `goal`, whatever the runs themselves were."""
    objective = cell.judged_by(objective_for(cell.target, **goal))
    for candidate, folder in zip(cell.candidates, cell.folders, strict=True):
        status, message = status_of(folder)
        row = {
            "benchmark": cell.benchmark,
            "labelled": str(cell.protocol["labelled"]),
            "strategy": cell.strategy,
            "setting": json.dumps(candidate["setting"]),
            "seed": cell.seed,
            "status": status,
            "message": message,
            "folder": str(folder.relative_to(cell.root)),
        }
        row |= {name: cell.protocol[name] for name in SCENARIO if name in cell.protocol}
        if status == FINISHED:
            record = read_record(folder)
            row["message"] = EDITED * is_edited(record, cell.content)
            tallies = record[objective.tally_key]
            row |= objective.summarise(np.array(tallies["test"])) | figures_beyond_tallies(record)
            validation = objective.summarise(np.array(tallies["validation"]))
            row |= {f"validation_{name}": value for name, value in validation.items()}
            row |= {key: record[key] for key in ("train_seconds", "kept_rows")} | goal
            row |= {key: record[key] for key in ("state_bytes", "row_scoring")}
        yield row
