"""Logs a run's figures to W&B, through Lightning's logger."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from lifelong_fair.errors import first_line
from lifelong_fair.record.json_values import flattened
from lifelong_fair.record.result import Result
from lifelong_fair.reporting.observer import Header, Observer, Steps

log = logging.getLogger("lifelong_fair")
AXIS = "stream_step"


class WandbLog(Observer):
    """One W&B run per run. The run's own files are the authority, so a failure here only warns."""

    def __init__(self, project: str, folder: Path | None) -> None:
        self._project, self._folder = project, folder
        self._logger: WandbLogger | None = None
        self._logged_steps = 0
        self._exit_code = 1

    def found_finished(self, result: Result) -> None:
        log.warning("Nothing was logged to W&B, because the run was already finished.")

    def started(self, header: Header, steps: Steps) -> None:
        with self._forgiving():
            self._logger = WandbLogger(experiment=self._start_run(header))
        self.learned(header, steps)

    def _start_run(self, header: Header) -> Any:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        mode: Any = os.environ.get("WANDB_MODE") or ("online" if _logged_in() else "offline")
        group = f"{header['benchmark']}-{header['strategy']}"
        run = wandb.init(
            project=self._project,
            name=f"{group}-seed{header['seed']}",
            group=group[:128],
            job_type="run",
            config=flattened(header["config"]),
            dir=self._folder,
            mode=mode,
            reinit="create_new",
            settings=wandb.Settings(
                silent=True,
                console="off",
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_save_requirements=False,
            ),
        )
        # Lightning's global_step starts again with each Trainer.
        run.define_metric("*", step_metric=AXIS)
        if run.offline:
            log.warning("W&B is offline. To upload: wandb sync %s", Path(run.dir).parent)
        elif run.url:
            log.warning("W&B run: %s", run.url)
        return run

    def learned(self, header: Header, steps: Steps) -> None:
        if self._logger is None:
            return
        with self._forgiving():
            for index, step in list(enumerate(steps))[self._logged_steps :]:
                figures = {
                    AXIS: index,
                    **flattened(
                        {"test": {k: v for k, v in step["metrics"].items() if v is not None}}, "/"
                    ),
                    "kept_rows": step["kept_rows"],
                    "train_seconds": sum(done["train_seconds"] for done in steps[: index + 1]),
                }
                self._logger.log_metrics(figures)
        self._logged_steps = len(steps)

    def finished(self, result: Result) -> None:
        self._exit_code = 0
        if self._logger is not None:
            with self._forgiving():
                final = {k: v for k, v in result.metrics.items() if not isinstance(v, dict)}
                self._logger.experiment.summary.update(final | {"order": result.order})

    def close(self) -> None:
        if self._logger is not None:
            with self._forgiving():
                self._logger.experiment.finish(exit_code=self._exit_code)

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("W&B failed, and the run goes on without it: %s", first_line(error))


def _logged_in() -> bool:
    from requests.utils import get_netrc_auth

    server = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    keys = ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE")
    return any(map(os.environ.get, keys)) or get_netrc_auth(server) is not None
