"""What all the fits of one stream share: devices, curves, the loss scale and the warnings given."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from lifelong_fair.errors import log
from lifelong_fair.runner.devices import Devices
from lifelong_fair.runner.fitting.curves import Curves
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.store.lineage import FITTING
from lifelong_fair.strategy.modes import is_frozen, is_thawed, parts_in_eval
from lifelong_fair.strategy.placement import CPU


class FitContext:
    """A strategy can reach it, so it must hold no data.

    Attributes
    ----------
    loss_scales : dict
        The state of 16-bit training's GradScaler, by the class that is fitted.
    """

    def __init__(self, devices: Devices, shared: SharedFits | None = None) -> None:
        self.devices, self.curves, self._shared = devices, Curves(self.warn_once), shared
        self.loss_scales: dict[str, dict[str, Any]] = {}
        self.warnings: set[str] = set()
        self._used_device, self._borrowed_seconds = False, 0.0

    def claim_device(self) -> torch.device:
        """The run's device, which the step then counts as used."""
        self._used_device = True
        return self.devices.device

    def fit_once(
        self, train: Callable[[], Any], module: nn.Module, inputs: Iterable[Any], batches: int
    ) -> Any:
        """Call `train`, or give `module` what an earlier run got from these very `inputs`."""
        # A borrowed fit has no curves, and restores only the CPU's generator.
        if self._shared is None or self.curves.is_read or self.devices.device != CPU:
            return train()
        value, seconds = self._shared.fit(module, inputs, train)
        if seconds is not None:
            self._used_device |= batches > 0
            self.curves.position += batches
            self._borrowed_seconds += seconds
        return value

    def end_step(self) -> tuple[float, dict[str, Any]]:
        """The time that other runs spent on the step's fits, and what a checkpoint keeps."""
        accelerator = "cpu" if self.devices.device == CPU else "gpu"
        hardware = {"accelerator": accelerator, "precision": self.devices.precision}
        used, seconds = hardware if self._used_device else None, self._borrowed_seconds
        self._used_device, self._borrowed_seconds = False, 0.0
        return seconds, {"loss_scales": dict(self.loss_scales), "hardware": used}

    def resume(self, last_step: dict[str, Any]) -> None:
        self.curves.position = last_step["train_step"]
        self.loss_scales = dict(last_step[FITTING]["loss_scales"])

    def warn_once(self, message: str) -> None:
        if not self.devices.rank and message not in self.warnings:
            self.warnings.add(message)
            log.warning("Warning: %s", message)

    def train(self, module: nn.Module, warns: bool = True) -> None:
        """Put it in training mode, but for any part that was frozen on its own."""
        parts = dict(parts_in_eval(module, type(module).__name__)) if module.training else {}
        module.train()
        for path, part in ((path, part) for path, part in parts.items() if is_thawed(part)):
            if is_frozen(part):
                part.eval()
            elif warns:
                self.warn_once(
                    f"{path} was in eval mode, and is trained with the rest. To keep it in eval "
                    "mode, override train() in a module that holds it, and call its eval() there."
                )
