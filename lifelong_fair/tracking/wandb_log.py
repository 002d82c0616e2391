"""Logs a run to W&B, through Lightning's logger."""

import os
import secrets
import shlex
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from lightning.pytorch.loggers import WandbLogger

from lifelong_fair.contract.state import capture_state
from lifelong_fair.errors import log
from lifelong_fair.json_values import read_stored, readable_json, write_stored
from lifelong_fair.store.checkpoint import CHECKPOINT_FILE, Checkpoint
from lifelong_fair.store.result import LEDGER_FILE, RESULT_FILE, Result
from lifelong_fair.store.run_folder import folder_name
from lifelong_fair.tracking import outbound
from lifelong_fair.tracking.logger_log import Log
from lifelong_fair.tracking.observer import Header
from lifelong_fair.tracking.plotting import rendered
from lifelong_fair.tracking.run_charts import heat_maps, order_and_series

LEDGER_FORMAT = WEIGHTS_FORMAT = 1


class WandbLog(Log):
    """One W&B run per run and project: its folder notes the id, and whether all was logged.

    With `directory`, W&B's files go there instead of in `folder`, and nothing is announced.
    """

    service = "W&B"

    def __init__(self, project: str, folder: Path | None, directory: Path | None = None) -> None:
        super().__init__()
        self._project, self._folder, self._directory = project, folder, directory

    def open(self, header: Header) -> WandbLogger | None:
        earlier = self._ledger().get(self._project, {})
        if earlier.get("complete"):
            if not self._directory:
                log.warning("This run is logged to the W&B project %s already.", self._project)
            return None
        name, group = outbound.names_of(header)
        run = start_run(
            self._project,
            self._directory or self._folder,
            id=earlier.get("id") or secrets.token_hex(8),
            name=name,
            group=group,
            job_type="run",
        )
        self.logger = WandbLogger(experiment=run)
        self._note(run.id, complete=False)
        # Lightning's global_step starts again with each Trainer.
        run.define_metric("*", step_metric=outbound.AXIS)
        if not self._directory:
            announce(run, shlex.quote(str(Path(run.dir).parent)))
        return self.logger  # type: ignore[no-any-return]

    def conclude(self, result: Result) -> None:
        record, run = result.record, self.logger.experiment
        run.summary.update(outbound.final_figures(record) | {"order": result.order})
        tables = {"per_task": result.per_task.reset_index(names="task"), "groups": result.groups}
        drawn = {"steps": heat_maps(record), "order": order_and_series(record)}
        pictures = {name: rendered(figure, "png") for name, figure in drawn.items() if figure}
        log_media(self.logger, tables, pictures)
        with TemporaryDirectory() as scratch:
            files = {"result": Path(scratch, RESULT_FILE), "model": Path(scratch, "weights.pt")}
            files["result"].write_text(readable_json(outbound.aggregates(record)))
            if state := _state_of(result):
                weights = outbound.weights(state, record["needs"]["weights"])
                torch.save({"format_version": WEIGHTS_FORMAT, **weights}, files["model"])
            for kind, file in files.items():
                if file.exists():
                    run.log_artifact(str(file), name=f"{folder_name(record)}-{kind}", type=kind)

    def end(self) -> None:
        run = self.logger.experiment
        run.finish(exit_code=int(not self.is_complete))
        self._note(run.id, self.is_complete)

    def _ledger(self) -> dict[str, Any]:
        if self._folder is None or not (self._folder / LEDGER_FILE).exists():
            return {}
        return dict(read_stored(self._folder / LEDGER_FILE, LEDGER_FORMAT)["projects"])

    def _note(self, run_id: str, complete: bool) -> None:
        if self._folder:
            projects = self._ledger() | {self._project: {"id": run_id, "complete": complete}}
            write_stored(self._folder / LEDGER_FILE, LEDGER_FORMAT, {"projects": projects})


def _state_of(result: Result) -> dict[str, Any] | None:
    if result.strategy is not None:
        return capture_state(result.strategy)
    if result.folder and (result.folder / CHECKPOINT_FILE).exists():
        return Checkpoint.load(result.folder / CHECKPOINT_FILE).strategy_state
    return None


def start_run(project: str, directory: Path | None, **identity: Any) -> Any:
    """A run of its own, which records nothing about the machine, the console or the code."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    mode: Any = os.environ.get("WANDB_MODE") or ("online" if _logged_in() else "offline")
    return wandb.init(
        project=project,
        dir=directory,
        mode=mode,
        reinit="create_new",
        resume="allow" if mode == "online" else None,
        settings=wandb.Settings(
            silent=True,
            console="off",
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
        ),
        **identity,
    )


def announce(run: Any, offline_folders: str) -> None:
    if run.offline:
        log.warning("W&B is offline. To upload: wandb login, then wandb sync %s", offline_folders)
    elif run.url:
        log.warning("W&B run: %s", run.url)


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


def _logged_in() -> bool:
    from requests.utils import get_netrc_auth

    server = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    keys = ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE")
    return any(map(os.environ.get, keys)) or get_netrc_auth(server) is not None
