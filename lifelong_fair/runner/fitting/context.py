"""What all the fits of one stream share: the curves, the loss scale, and the warnings given."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities.data import extract_batch_size
from torch import Tensor, nn
from torchmetrics import Metric

from lifelong_fair.errors import StrategyError, log
from lifelong_fair.runner.fitting.curves import LOG_EVERY, Curves
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.strategy.modes import is_frozen, is_thawed, parts_in_eval
from lifelong_fair.strategy.placement import CPU

# Those that change nothing about a single number of a single batch.
_HARMLESS = {"prog_bar", "batch_size", "rank_zero_only", "add_dataloader_idx"}
_USUAL = {"on_step": True, "on_epoch": False, "logger": True, "sync_dist": False}


class Workshop:
    """Implements `Surroundings`. A strategy can reach it, so it must hold no data.

    Attributes
    ----------
    used_device : bool
        Whether anything has asked for the run's device.
    loss_scales : dict
        The state of 16-bit training's GradScaler, by the class that is fitted.
    borrowed_seconds : float
        The time that other runs spent on the fits that this one took from `shared`.
    """

    def __init__(self, curves: Curves | None = None, shared: SharedFits | None = None) -> None:
        self._shared, self.borrowed_seconds = shared, 0.0
        self.curves, self.device, self.speaks = curves or Curves(), CPU, True
        self.used_device = False
        self.loss_scales: dict[str, dict[str, Any]] = {}
        self._fitted: LightningModule | None = None
        self.warnings: set[str] = set()

    def claim_device(self) -> torch.device:
        self.used_device = True
        return self.device

    def fit_once(
        self, train: Callable[[], None], module: nn.Module, inputs: Iterable[Any], batches: int
    ) -> None:
        # A borrowed fit has no curves, and restores only the CPU's generator.
        if self._shared is None or self.curves.is_read or self.device != CPU:
            train()
        elif earlier := self._shared.fit(module, inputs, train):
            self.claim_device()
            self.curves.position += batches
            self.borrowed_seconds += earlier.seconds

    def warn_once(self, message: str) -> None:
        if self.speaks and message not in self.warnings:
            self.warnings.add(message)
            log.warning("Warning: %s", message)

    def train(self, module: nn.Module, warns: bool = True) -> None:
        """Put it in training mode, unless that would thaw a part which was frozen on its own."""
        parts = dict(parts_in_eval(module, type(module).__name__)) if module.training else {}
        module.train()
        for path, part in ((path, part) for path, part in parts.items() if is_thawed(part)):
            keep = "To keep it in eval mode, override train() in a module that holds it, and call "
            keep += "its eval() there."
            if is_frozen(part):
                raise StrategyError(
                    f"{path} is frozen, and training would take it out of eval mode. {keep} "
                    "Otherwise call its train() first."
                )
            if warns:
                self.warn_once(f"{path} was in eval mode, and is trained with the rest. {keep}")

    @contextmanager
    def fitting(self, module: LightningModule) -> Iterator[None]:
        outer, self._fitted = self._fitted, module
        try:
            yield
        finally:
            self._fitted = outer

    def log_curves(self, values: Mapping[str, Any], batches: int) -> None:
        self.curves.position += batches
        if not self.curves.is_read:
            return
        if self._fitted is None and batches:
            self.curves.note(values)
            if self.curves.position % LOG_EVERY < batches:
                self.curves.mark()
                self.curves.flush()
        elif self._fitted is None:
            self.curves.add(values)
        elif self._fitted.trainer.training:
            self.curves.note(values)

    def log(self, name: str, value: Any, options: dict[str, Any]) -> None:
        if name == "step":
            self.warn_once("self.log('step', ...) is left out: all curves are over train_step.")
        elif (fitted := self._fitted) is None:
            self._log_between_fits(name, value, options)
        elif _is_plain_number(fitted, value, options):
            # Lightning's own bookkeeping costs more than a small network's whole step.
            number = value.detach().clone() if isinstance(value, Tensor) else torch.tensor(value)
            fitted.trainer.callback_metrics[name] = number = number.squeeze()
            self.curves.note({name: number})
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
            self.curves.add({name: value})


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
