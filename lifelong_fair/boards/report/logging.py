"""Logs a leaderboard and all its runs to W&B or another logger."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger

from lifelong_fair.boards.grid.suite import GridConfig
from lifelong_fair.boards.ranking.columns import TABLE_FILES
from lifelong_fair.boards.ranking.named_rows import Focus
from lifelong_fair.boards.ranking.sorting import Track
from lifelong_fair.boards.ranking.tables import Tables
from lifelong_fair.boards.report.chart_files import Chart
from lifelong_fair.boards.report.paper_sheet import few_of
from lifelong_fair.boards.report.wandb_rows import log_rows
from lifelong_fair.errors import first_line, log
from lifelong_fair.store.compact import COMPACT
from lifelong_fair.store.grid_cells import FINISHED, read_cells, status_of
from lifelong_fair.store.rare_names import rare_names
from lifelong_fair.store.result import Result, read_record
from lifelong_fair.tracking.finished_runs import replay
from lifelong_fair.tracking.logger_log import Log, LoggerLog, speaking
from lifelong_fair.tracking.progress import tracking
from lifelong_fair.tracking.wandb_log import WandbLog, log_media
from lifelong_fair.tracking.wandb_runs import announce, start_run


def publish(
    config: GridConfig,
    tracks: Sequence[Track],
    tables: Tables,
    focus: Focus,
    charts: Sequence[Chart],
) -> None:
    """Every setting's run, since which is chosen depends on the budget; some rows; the summary.

    A run from an archive is in the last two alone.
    """
    out, shown = config.execution.out, config.execution.progress
    project, logger = config.extra.wandb, config.extra.logger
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
            _replay_all(finished, lambda run: LoggerLog(logger, run, out), shown)
        if project and _replay_all(finished, lambda run: WandbLog(project, run, out), shown):
            has_rare_names = any(rare_names(read_record(folder)) for folder in finished)
            if has_rare_names:
                log.warning(
                    "The leaderboard's summary was not logged, since it would name a task, group "
                    "or class of only a few people. Its runs were logged without those names."
                )
            try:
                for track in tracks:
                    log_rows(track, few_of(track, focus), project, out)
                if not has_rare_names:
                    _log_summary(out, tables, charts, project)
            except Exception as error:
                log.warning("W&B failed, and the summary was not logged: %s", first_line(error))


def _replay_all(
    folders: Mapping[Path, dict[str, Any]], make: Callable[[Path], Log], shown: bool
) -> bool:
    """It stops at the first failure: a server that is down would make each run wait."""
    with tracking(len(folders), 0, shown) as advance:
        for folder, titles in sorted(folders.items()):
            if not replay(make(folder), Result(read_record(folder) | titles, folder=folder)):
                return False
            advance(f"logged {folder.name}")
    return True


def _log_summary(out: Path, tables: Tables, charts: Sequence[Chart], project: str) -> None:
    """Without the t-SNE, whose points are rows, and so without the page."""
    import wandb

    config = tables.table[["budget", "criterion"]].iloc[0].to_dict()
    run = start_run(project, out, name="leaderboard", job_type="leaderboard", config=config)
    with run:
        frames = {Path(file).stem: getattr(tables, name) for name, file in TABLE_FILES.items()}
        frames |= {"parts": tables.parts} if len(tables.parts) else {}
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
