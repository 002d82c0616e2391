"""Gathers what modules log into curves, on one axis that runs through the whole stream."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.utilities.data import extract_batch_size
from torch import Tensor
from torchmetrics import Metric

from lifelong_fair.errors import StrategyError
from lifelong_fair.store.curve_files import TRAIN_AXIS, Point
from lifelong_fair.tracking.logger_log import Log

LOG_EVERY = 10
# Options of `self.log` that change nothing about a single number of a single batch.
_HARMLESS = {"prog_bar", "batch_size", "rank_zero_only", "add_dataloader_idx"}
_USUAL = {"on_step": True, "on_epoch": False, "logger": True, "sync_dist": False}


class Curves(Logger):
    """The Lightning logger of every Trainer. It stands for the run's own, which outlive a Trainer.

    Values stay on their device until `flush`, so logging makes no GPU wait.

    Attributes
    ----------
    position : int
        The batches that the stream has trained on so far.
    is_read : bool
        Whether points are made at all.
    """

    def __init__(self, warn: Callable[[str], None]) -> None:
        super().__init__()
        self.position, self.is_read, self._warn = 0, False, warn
        self._logs: Sequence[Log] = ()
        self._logger: Logger = DummyLogger()
        self._fitted: LightningModule | None = None
        self._points: list[Point] = []
        self._latest: dict[str, tuple[int, Any]] = {}
        self._unwritten: dict[str, tuple[int, Any]] = {}
        self._written: dict[str, int] = {}
        self._due: list[tuple[int, str, Any]] = []

    def record(self, logs: Sequence[Log]) -> None:
        """Make points from now on, and send them to `logs`."""
        self.is_read, self._logs = True, logs
        self._logger = next((one.logger for one in logs if one.logger), self._logger)

    def take_points(self) -> list[Point]:
        """Those since the last call."""
        points, self._points = self._points, []
        return points

    @contextmanager
    def fitting(self, module: LightningModule) -> Iterator[None]:
        outer, self._fitted = self._fitted, module
        try:
            yield
        finally:
            self._fitted = outer

    def log_values(self, values: Mapping[str, Any], batches: int) -> None:
        """For ``log_curves``."""
        self.position += batches
        if not self.is_read:
            return
        if self._fitted is None and batches:
            self.note(values)
            if self.position % LOG_EVERY < batches:
                self.mark()
                self.flush()
        elif self._fitted is None:
            self.add(values)
        elif self._fitted.trainer.training:
            self.note(values)

    def log(self, name: str, value: Any, options: dict[str, Any]) -> None:
        """Do what ``self.log`` was asked to, for whichever module is being fitted."""
        if name == "step":
            self._warn("self.log('step', ...) is left out: all curves are over train_step.")
        elif (fitted := self._fitted) is None:
            self._log_between_fits(name, value, options)
        elif _is_plain_number(fitted, value, options):
            # Lightning's own bookkeeping costs more than a small network's whole step.
            number = value.detach().clone() if isinstance(value, Tensor) else torch.tensor(value)
            fitted.trainer.callback_metrics[name] = number = number.squeeze()
            self.note({name: number})
        else:
            # Each process validates on its share, and all must stop or lower the rate together.
            whole = not (fitted.trainer.training or options.get("rank_zero_only"))
            if options.setdefault("sync_dist", whole) and fitted.trainer.world_size > 1:
                options["batch_size"] = _rows_of_all(fitted.trainer, options.get("batch_size"))
            LightningModule.log(fitted, name, value, **options)

    def _log_between_fits(self, name: str, value: Any, options: dict[str, Any]) -> None:
        if options.get("sync_dist") or options.get("on_epoch") or isinstance(value, Metric):
            raise StrategyError(
                f"self.log({name!r}, ...) outside fit takes one finished number. There is no epoch "
                "to reduce over: call a Metric's compute(), and sum_over_devices for sync_dist."
            )
        if options.get("logger") is not False:
            self.add({name: value})

    def note(self, values: Mapping[str, Any]) -> None:
        """Remember each name's latest value, which becomes a point at the next `mark`."""
        if self.is_read:
            self._latest |= {name: (self.position, _as_it_is(v)) for name, v in values.items()}

    def note_unwritten(self, values: Mapping[str, Any]) -> None:
        """Lightning's own values of a batch, in case the fit ends before it writes any more."""
        unwritten = {n: v for n, v in values.items() if self._written.get(n) != self.position}
        self._unwritten = {name: (self.position, value) for name, value in unwritten.items()}

    def mark_the_end(self) -> None:
        self._latest |= self._unwritten
        self._unwritten = {}
        self.mark()

    def mark(self) -> None:
        for name, (position, value) in self._latest.items():
            self._keep(position, name, value)
        self._latest.clear()

    def add(self, values: Mapping[str, Any]) -> None:
        """Points that are all to be kept."""
        for name, value in values.items() if self.is_read else ():
            self._keep(self.position, name, value)

    @torch.no_grad()
    def _keep(self, position: int, name: str, value: Any) -> None:
        self._written[name] = position
        own_name = f"strategy/{name}" if name == TRAIN_AXIS else name
        parts = _parts(own_name, value() if callable(value) else value)
        self._due += [(position, *part) for part in parts]

    def flush(self, *beside: Tensor) -> list[float]:
        """Gives the values of the numbers `beside`, which come from the device in the same wait."""
        due, self._due = sorted(self._due, key=lambda entry: entry[0]), []
        remote = [value for *_, value in due if isinstance(value, Tensor)]
        remote += [value.double() for value in beside]
        fetched = iter(torch.stack(remote).tolist() if remote else ())
        points: list[Point] = []
        for position, name, value in due:
            if not points or points[-1][TRAIN_AXIS] != position or name in points[-1]:
                points.append({TRAIN_AXIS: position})
            points[-1][name] = next(fetched) if isinstance(value, Tensor) else value
        self._points += points
        for one in self._logs if points else ():
            one.trained(points)
        return list(fetched)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Lightning's `step` starts again with each Trainer."""
        self.add(metrics)

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        """Apart from the run's own configuration, which they must not replace."""
        given = params if isinstance(params, Mapping) else vars(params)
        self._logger.log_hyperparams({f"strategy/{name}": value for name, value in given.items()})

    @property
    def name(self) -> str:
        return "curves"

    @property
    def version(self) -> int:
        return 0

    def __getattr__(self, name: str) -> Any:
        """What is particular to the run's logger, such as ``experiment`` and ``log_image``."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._logger, name)


def _as_it_is(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else value


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    """A number, or a vector's by position. Those on a GPU are copied there, and the rest read."""
    try:
        numbers = torch.as_tensor(value, dtype=torch.double).detach()
    except (RuntimeError, TypeError, ValueError):
        raise StrategyError(f"{name!r} cannot be logged: it is a {type(value).__name__}.") from None
    values = numbers.flatten().tolist() if numbers.is_cpu else numbers.flatten().clone().unbind()
    if len(values) == 1:
        return [(name, values[0])]
    return [(f"{name}/{at}", one) for at, one in enumerate(values)]


def _is_plain_number(module: LightningModule, value: Any, options: Mapping[str, Any]) -> bool:
    return (
        module._current_fx_name == "training_step"
        and (value.numel() == 1 if isinstance(value, Tensor) else isinstance(value, Real))
        and all(
            given is None or key in _HARMLESS or given is _USUAL.get(key)
            for key, given in options.items()
            if key != "reduce_fx"
        )
    )


def _rows_of_all(trainer: Trainer, given: int | None) -> int:
    """Lightning averages the processes' counts of rows as integers, which would skew a mean."""
    batch = getattr(trainer._results, "batch", None)
    return trainer.world_size * (given or (1 if batch is None else extract_batch_size(batch)))
