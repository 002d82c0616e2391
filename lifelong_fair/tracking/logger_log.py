"""Logs a run's figures to any Lightning logger."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning_utilities.core.rank_zero import rank_zero_only

from lifelong_fair.errors import ConfigError, first_line, log
from lifelong_fair.importing import import_object
from lifelong_fair.store.result import Result
from lifelong_fair.store.run_folder import folder_name
from lifelong_fair.tracking import outbound
from lifelong_fair.tracking.observer import Header, Observer, Steps

_BUILT_IN = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}


class Log(Observer):
    """The run's own files are the authority, so a failure here only warns."""

    service = "The logger"

    def __init__(self) -> None:
        self.logger: Any = None
        self.has_failed = self.is_complete = False
        self._logged_steps = 0

    def open(self, header: Header) -> Logger | None:
        """None if there is nothing to log."""
        raise NotImplementedError

    def conclude(self, result: Result) -> None:
        figures = {f"final/{name}": v for name, v in outbound.final_figures(result.record).items()}
        self.logger.log_metrics(figures, step=self._logged_steps - 1)

    def end(self) -> None:
        self.logger.finalize("success" if self.is_complete else "failed")

    def found_finished(self, result: Result) -> None:
        self.started(result.record, result.record["steps"])
        self.finished(result)

    def started(self, header: Header, steps: Steps) -> None:
        with self._forgiving():
            self.logger = self.open(header)
            if self.logger:
                self.logger.log_hyperparams(outbound.flat_config(header))
        self.learned(header, steps)

    def learned(self, header: Header, steps: Steps) -> None:
        if self.logger and not self.has_failed:
            with self._forgiving():
                for index in range(self._logged_steps, len(steps)):
                    self.logger.log_metrics(outbound.step_figures(steps, index), step=index)
        self._logged_steps = len(steps)

    def finished(self, result: Result) -> None:
        if self.logger and not self.has_failed:
            with self._forgiving():
                self.conclude(result)
                self.is_complete = True

    def close(self) -> None:
        if self.logger:
            with self._forgiving():
                self.end()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.has_failed = True
            log.warning(
                "%s failed: %s. No result is lost, and the same command logs it later.",
                self.service,
                first_line(error).rstrip("."),
            )


class LoggerLog(Log):
    """`given` is a logger, a function from a run's name to one, its import path, or a name."""

    def __init__(self, given: Any, folder: Path | None) -> None:
        super().__init__()
        is_path = isinstance(given, str) and given not in _BUILT_IN
        self._given, self._folder = import_object(given) if is_path else given, folder

    def open(self, header: Header) -> Logger:
        name, logger = folder_name(header), self._given
        if isinstance(logger, str):
            return _BUILT_IN[logger]((self._folder or Path()) / "logs", name)  # type: ignore[no-any-return]
        logger = logger if isinstance(logger, Logger) else logger(name)
        if not isinstance(logger, Logger):
            raise ConfigError(f"it is a {type(logger).__name__}, not a Lightning logger")
        return logger


@contextmanager
def speaking() -> Iterator[None]:
    """Lightning takes a Slurm task's number for a rank, and would mute its loggers."""
    attributes = vars(rank_zero_only)
    before, attributes["rank"] = attributes["rank"], 0
    try:
        yield
    finally:
        attributes["rank"] = before
