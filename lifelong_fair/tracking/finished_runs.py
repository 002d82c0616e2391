"""Logs a run that has finished, from its folder."""

from contextlib import closing
from pathlib import Path
from typing import Any

from lifelong_fair.config import Settings
from lifelong_fair.errors import ConfigError, RecordError
from lifelong_fair.options import instantiate
from lifelong_fair.safe_writes import locked
from lifelong_fair.store.compact import COMPACT
from lifelong_fair.store.result import Result, read_record
from lifelong_fair.tracking.logger_log import Log, LoggerLog, speaking
from lifelong_fair.tracking.wandb_log import WandbLog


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
        worked = [replay(one, result) for one in logs]
    return all(worked)


def replay(observer: Log, result: Result) -> bool:
    with closing(observer):
        observer.found_finished(result)
    return not observer.has_failed
