"""A board's rows as W&B runs, so that a user's curves can be laid over the published ones."""

from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np

from lifelong_fair.boards.ranking.row import BoardRow
from lifelong_fair.boards.ranking.sorting import Track
from lifelong_fair.boards.report.series import curves_of, series_of
from lifelong_fair.json_values import digest, to_json
from lifelong_fair.store.compact import COMPACT
from lifelong_fair.store.wandb_ledger import Ledger, LoggedRun
from lifelong_fair.tracking.loggable import AXIS
from lifelong_fair.tracking.wandb_runs import start_run, users_settings


def log_rows(track: Track, titles: Container[str], project: str, out: Path) -> None:
    """Each once for a project, until its figures change. No task, group or class is named."""
    for board in track.boards:
        for row in (row for row in board.rows if row.title in titles and row.is_comparable):
            config = {
                "benchmark.title": row.cell.benchmark,
                "leaderboard.benchmark": board.benchmark,
                "leaderboard.strategy": row.title,
                "leaderboard.track": track.title,
                "leaderboard.kind": row.kind,
                "seeds": len(row.records),
                "archived": all(COMPACT in record for record in row.records.values()),
                **row.objective.goal,
            }
            name = f"{board.benchmark}-{row.title}-mean-of-{len(row.records)}"
            _log(name, config, _history(row), project, out)


def _history(row: BoardRow) -> list[dict[str, float]]:
    """As a run logs its steps and its final figures, less what is undefined."""
    series, curves = series_of(row), curves_of(row)
    steps = [
        {AXIS: step - 1} | {f"test/{name}": values[at] for name, values in curves.items()}
        for at, step in enumerate(series.steps if series else ())
    ]
    final = {name: estimate.ends[0] for name, estimate in row.estimates.items()}
    return [{k: v for k, v in one.items() if not np.isnan(v)} for one in (*steps, final)]


def _log(
    name: str, config: dict[str, Any], history: list[dict[str, float]], project: str, out: Path
) -> None:
    folder = out / "wandb" / "rows" / digest(to_json([config, history]))[:16]
    ledger = Ledger(folder, users_settings().entity or "", project)
    if ledger.read():
        return
    with start_run(project, out, name=name, group=name, job_type="row", config=config) as run:
        run.define_metric("test/*", step_metric=AXIS)
        for figures in history[:-1]:
            run.log(figures)
        run.summary.update(history[-1])
        logged = None if run.disabled else LoggedRun(run.id, complete=True)
    if logged:
        ledger.write(logged)
