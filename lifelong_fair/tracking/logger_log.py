"""Logs a run's figures to any Lightning logger."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning_utilities.core.rank_zero import rank_zero_only

from lifelong_fair.errors import ConfigError, first_line, log
from lifelong_fair.importing import import_object
from lifelong_fair.store.curve_files import TRAIN_AXIS, Point, read_curves
from lifelong_fair.store.result import Result
from lifelong_fair.store.run_folder import folder_name
from lifelong_fair.tracking import loggable
from lifelong_fair.tracking.observer import Header, Observer, Steps

_BUILT_IN = {"csv": CSVLogger, "tensorboard": TensorBoardLogger}


class Log(Observer):
    """The run's own files, in `folder`, are the authority, so a failure here only warns.

    Attributes
    ----------
    logged_steps, logged_points : int
        The service has that many steps whole, and that many points of the next one's curves.
    """

    service = "The logger"

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.logger: Any = None
        self.has_failed = self.is_complete = False
        self.logged_steps = self.logged_points = 0
        self._taken_steps = self._offered_points = 0

    def open(self, header: Header) -> Logger | None:
        """None if there is nothing to log."""
        raise NotImplementedError

    def log_config(self, config: dict[str, Any]) -> None:
        self.logger.log_hyperparams(config)

    def log_points(self, points: list[Point]) -> None:
        for point in points:
            self.logger.log_metrics(point, step=int(point[TRAIN_AXIS]))

    def log_step(self, steps: Steps, index: int) -> None:
        self.logger.log_metrics(loggable.step_figures(steps, index), step=index)

    def progressed(self) -> None:
        """`logged_steps` has grown."""
        self.logger.save()

    def conclude(self, result: Result) -> None:
        figures = {f"final/{name}": v for name, v in loggable.final_figures(result.record).items()}
        self.logger.log_metrics(figures, step=self.logged_steps - 1)

    def end(self) -> None:
        self.logger.finalize("success" if self.is_complete else "failed")

    def found_finished(self, result: Result) -> None:
        self.started(result.record, result.record["steps"])
        self.finished(result)

    def started(self, header: Header, steps: Steps) -> None:
        with self._forgiving():
            self.logger = self.open(header)
            if self.logger:
                self.log_config(loggable.flat_config(header))
            for index in range(len(steps) if self.logger else 0):
                self.trained(read_curves(self.folder, index))
                self.learned(header, steps[: index + 1])

    def trained(self, points: list[Point]) -> None:
        """The strategy has logged these, in the step that it is learning."""
        if self.logger and not self.has_failed and self._taken_steps >= self.logged_steps:
            # A step that was interrupted logs its first points again.
            new = points[max(0, self.logged_points - self._offered_points) :]
            self._offered_points += len(points)
            with self._forgiving():
                self.log_points([loggable.curve_point(point) for point in new])
                self.logged_points += len(new)

    def learned(self, header: Header, steps: Steps) -> None:
        self._taken_steps = len(steps)
        if self.logger and not self.has_failed:
            with self._forgiving():
                # A run that cannot resume takes its steps again.
                if len(steps) > self.logged_steps:
                    self.log_step(steps, len(steps) - 1)
                    self.logged_steps, self.logged_points, self._offered_points = len(steps), 0, 0
                    self.progressed()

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
    """`given` is a logger, a function from a run's name to one, its import path, or a name.

    The built-in ones write under `directory`, or else under `folder`.
    """

    def __init__(self, given: Any, folder: Path | None, directory: Path | None = None) -> None:
        super().__init__(folder)
        is_path = isinstance(given, str) and given not in _BUILT_IN
        self._given = import_object(given) if is_path else given
        self._directory = directory or folder or Path()

    def open(self, header: Header) -> Logger:
        name, logger = folder_name(header), self._given
        if isinstance(logger, str):
            return _BUILT_IN[logger](self._directory / "logs", name)  # type: ignore[no-any-return]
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
