"""Logs finished results: one run's folder, or a leaderboard with all its runs."""

import logging
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger

from lifelong_fair.config import Settings
from lifelong_fair.errors import ConfigError, RecordError, first_line
from lifelong_fair.grid.cells import FINISHED, read_cells, status_of
from lifelong_fair.options import instantiate
from lifelong_fair.ranking.folder import TABLE_FILES
from lifelong_fair.ranking.tables import Tables
from lifelong_fair.record.compact import COMPACT
from lifelong_fair.record.result import Result, read_record
from lifelong_fair.report.chart_files import Chart
from lifelong_fair.reporting.logger_log import Log, LoggerLog
from lifelong_fair.reporting.tracking import tracking
from lifelong_fair.reporting.wandb_log import WandbLog, announce, log_media, start_run
from lifelong_fair.runner.devices import speaking
from lifelong_fair.storage import locked

log = logging.getLogger("lifelong_fair")


def log_result(folder: str | Path, *, wandb: str | None = None, logger: Any = None) -> bool:
    """Log a finished run, without its data or code. Gives whether that went well.

    `wandb` and `logger` are as for `run`.
    """
    folder, chosen = Path(folder), instantiate(Settings, {"wandb": wandb, "logger": logger})
    if not (wandb or logger):
        raise ConfigError("Give --wandb PROJECT or --logger NAME.")
    if (folder / "cells").is_dir():
        raise ConfigError(f"{folder} is a grid. Log it with `lifelong-fair leaderboard --no-run`.")
    result = Result(read_record(folder), folder=folder)
    if COMPACT in result.record:
        raise RecordError(f"{folder} came from an archive, which keeps too little of it to log.")
    logs: list[Log] = [WandbLog(wandb, folder)] if wandb else []
    logs += [LoggerLog(chosen.logger, folder)] if logger else []
    with locked(folder), speaking():
        worked = [_replay(one, result) for one in logs]
    return all(worked)


def publish(
    out: Path,
    tables: Tables,
    charts: Sequence[Chart],
    project: str | None,
    logger: Any,
    shown: bool,
) -> None:
    """Every setting's run, since which is chosen depends on the budget; and then the summary.

    A run from an archive is in the summary alone.
    """
    finished = {
        folder: {"leaderboard": {"benchmark": cell.benchmark, "strategy": cell.strategy}}
        for cell in read_cells(out)
        for folder in cell.folders
        if status_of(folder)[0] == FINISHED and COMPACT not in read_record(folder)
    }
    with speaking():
        if isinstance(logger, Logger):
            log.warning("One logger would merge all runs, so none was logged. Give a function.")
        elif logger:
            _replay_all(finished, lambda _: LoggerLog(logger, out), shown)
        if project and _replay_all(finished, lambda run: WandbLog(project, run, out), shown):
            try:
                _log_summary(out, tables, charts, project)
            except Exception as error:
                log.warning("W&B failed, and the summary was not logged: %s", first_line(error))


def _replay_all(
    folders: Mapping[Path, dict[str, Any]], make: Callable[[Path], Log], shown: bool
) -> bool:
    """It stops at the first failure: a server that is down would make each run wait."""
    with tracking(len(folders), 0, shown) as advance:
        for folder, titles in sorted(folders.items()):
            if not _replay(make(folder), Result(read_record(folder) | titles, folder=folder)):
                return False
            advance(f"logged {folder.name}")
    return True


def _replay(observer: Log, result: Result) -> bool:
    try:
        observer.found_finished(result)
    finally:
        observer.close()
    return not observer.has_failed


def _log_summary(out: Path, tables: Tables, charts: Sequence[Chart], project: str) -> None:
    """Without the t-SNE, whose points are rows, and so without the page."""
    import wandb

    config = {"budget": float(tables.table["budget"].iloc[0])}
    run = start_run(project, out, name="leaderboard", job_type="leaderboard", config=config)
    with run:
        frames = {Path(file).stem: getattr(tables, name) for name, file in TABLE_FILES.items()}
        pictures = {c.stem.partition("/")[2]: c.png for c in charts if not c.shows_rows}
        # A note may quote an error, and an error a row.
        notes = ["note", "frontier_note"]
        frames = {name: one.drop(columns=notes, errors="ignore") for name, one in frames.items()}
        log_media(WandbLogger(experiment=run), frames, pictures)
        artifact = wandb.Artifact("leaderboard", type="leaderboard")
        for name, frame in frames.items():
            with artifact.new_file(f"{name}.parquet", "wb") as file:
                file.write(frame.to_parquet(index=False))
        run.log_artifact(artifact)
        announce(run, f"{shlex.quote(str(out / 'wandb'))}/offline-run-*")
