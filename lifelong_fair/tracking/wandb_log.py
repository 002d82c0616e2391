"""Logs a run to W&B, through Lightning's logger."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakSet

import pandas as pd
import torch
from lightning.pytorch.loggers import WandbLogger

from lifelong_fair.errors import log
from lifelong_fair.json_values import readable_json
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, Checkpoint
from lifelong_fair.store.curve_files import TRAIN_AXIS, Point
from lifelong_fair.store.rare_names import without_rare_names
from lifelong_fair.store.result import RESULT_FILE, Result
from lifelong_fair.store.run_folder import folder_name
from lifelong_fair.store.wandb_ledger import Ledger, LoggedRun
from lifelong_fair.strategy.state import capture_state
from lifelong_fair.tracking import loggable
from lifelong_fair.tracking.logger_log import Log
from lifelong_fair.tracking.observer import Header, Steps
from lifelong_fair.tracking.plotting import rendered
from lifelong_fair.tracking.run_charts import heat_maps, order_and_series
from lifelong_fair.tracking.wandb_runs import announce, start_run, users_settings

WEIGHTS_FORMAT = 1
# Users' own W&B runs that hold a run of ours.
_JOINED: WeakSet[Any] = WeakSet()


class WandbLog(Log):
    """One W&B run per run and project: its folder notes the id, and how much was logged.

    With `directory`, W&B's files go there instead of in `folder`, and nothing is announced.
    With `may_join`, it logs to the user's open run or sweep trial, if there is one.
    """

    service = "W&B"

    def __init__(
        self,
        project: str,
        folder: Path | None,
        directory: Path | None = None,
        may_join: bool = False,
    ) -> None:
        super().__init__(folder)
        self._project, self._directory, self._may_join = project, directory, may_join
        self._ledger = Ledger(None, "", project)
        self._is_ours, self._is_trial = True, False
        self._curves: set[str] = set()

    def open(self, header: Header) -> WandbLogger | None:
        known = users_settings()
        name, group = loggable.names_of(header)
        identity = {"name": name, "group": group, "job_type": "run"}
        run = self._users_run(known, identity) if self._may_join else None
        if not (run := run or self._own_run(known, identity)):
            return None
        self.logger = WandbLogger(experiment=run)
        self._note()
        # Lightning's global_step starts again with each Trainer.
        run.define_metric(TRAIN_AXIS)
        if self._is_ours:
            run.define_metric("*", step_metric=loggable.AXIS)
        else:
            for names in ("test/*", *loggable.COSTS):
                run.define_metric(names, step_metric=loggable.AXIS)
        if self._is_ours and not self._directory:
            announce(run, f"{shlex.quote(str(Path(run.dir).parents[1]))}/offline-run-*-{run.id}")
        return self.logger  # type: ignore[no-any-return]

    def _users_run(self, known: Any, identity: dict[str, str]) -> Any:
        import wandb

        run = wandb.run
        self._is_trial = bool(known.sweep_id or (run and run.sweep_id))
        if run is None:
            # Under an agent, W&B itself gives this the trial's id and project.
            return start_run(self._project, self.folder, **identity) if self._is_trial else None
        if self._is_trial and run in _JOINED:
            raise ValueError(
                "this trial holds a run already. For several seeds, leave out wandb= and log "
                "their pooled validation figure yourself"
            )
        if run in _JOINED or not (self._is_trial or run.project == self._project):
            return None
        _JOINED.add(run)
        self._is_ours = False
        return run

    def _own_run(self, known: Any, identity: dict[str, str]) -> Any:
        ledger = Ledger(self.folder, known.entity or "", self._project)
        earlier = ledger.read() or LoggedRun("")
        if earlier.complete:
            if not self._directory:
                log.warning("This run is logged to the W&B project %s already.", self._project)
            return None
        run = start_run(self._project, self._directory or self.folder, earlier.id, **identity)
        if run.id == earlier.id:
            self.logged_steps, self.logged_points = earlier.steps, earlier.points
        if not run.disabled:
            self._ledger = ledger
        return run

    def log_config(self, config: dict[str, Any]) -> None:
        """The user's own keys keep their values."""
        theirs = {} if self._is_ours else dict(self.logger.experiment.config)
        super().log_config(
            {k if theirs.get(k, v) == v else f"run.{k}": v for k, v in config.items()}
        )

    def log_points(self, points: list[Point]) -> None:
        names = {name for point in points for name in point} - self._curves - {TRAIN_AXIS}
        for name in sorted(names):
            self.logger.experiment.define_metric(name, step_metric=TRAIN_AXIS)
        self._curves |= names
        super().log_points(points)

    def log_step(self, steps: Steps, index: int) -> None:
        figures = loggable.step_figures(steps, index)
        self.logger.log_metrics(
            loggable.without_test(figures) if self._is_trial else figures, index
        )

    def progressed(self) -> None:
        self._note()

    def conclude(self, result: Result) -> None:
        result = replace(result, record=without_rare_names(result.record))
        record, run = result.record, self.logger.experiment
        # A sweep reads its figure from the history, and cannot choose by one that is not there.
        run.log(loggable.without_test(loggable.final_figures(record)))
        if self._is_trial:
            return
        run.summary.update(loggable.final_figures(record) | {"order": result.order})
        tables = {"per_task": result.per_task.reset_index(names="task"), "groups": result.groups}
        drawn = {"steps": heat_maps(record), "order": order_and_series(record)}
        pictures = {name: rendered(figure, "png") for name, figure in drawn.items() if figure}
        log_media(self.logger, tables, pictures)
        with TemporaryDirectory() as scratch:
            files = {"result": Path(scratch, RESULT_FILE), "model": Path(scratch, "weights.pt")}
            files["result"].write_text(readable_json(loggable.aggregates(record)))
            if state := _state_of(result):
                weights = loggable.weights(state, record["needs"]["weights"])
                torch.save({"format_version": WEIGHTS_FORMAT, **weights}, files["model"])
            for kind, file in files.items():
                if file.exists():
                    run.log_artifact(str(file), name=f"{folder_name(record)}-{kind}", type=kind)

    def end(self) -> None:
        if self._is_ours:
            self.logger.experiment.finish(exit_code=int(not self.is_complete))
        self._note(self.is_complete)

    def _note(self, complete: bool = False) -> None:
        run_id = self.logger.experiment.id
        self._ledger.write(LoggedRun(run_id, complete, self.logged_steps, self.logged_points))


def _state_of(result: Result) -> dict[str, Any] | None:
    if result.strategy is not None:
        return capture_state(result.strategy)
    if result.folder and (result.folder / CHECKPOINT_FILE).exists():
        return Checkpoint.load(result.folder / CHECKPOINT_FILE).strategy_state
    return None


def log_media(
    logger: WandbLogger, tables: Mapping[str, pd.DataFrame], pictures: Mapping[str, bytes]
) -> None:
    for name, frame in tables.items():
        # W&B refuses a column of mixed types, and takes None in any.
        cells = frame.astype(object).where(frame.notna(), None)
        logger.log_table(f"tables/{name}", columns=list(frame), data=cells.to_numpy().tolist())
    for name, png in pictures.items():
        with TemporaryDirectory() as scratch:
            (file := Path(scratch, "figure.png")).write_bytes(png)
            logger.log_image(f"figures/{name}", [str(file)])
