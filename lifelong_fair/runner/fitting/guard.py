"""Watches a fit: for a loss that is not finite, for a signal, and for points that are due."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn

from lifelong_fair.errors import TrainingError
from lifelong_fair.runner.devices import Devices
from lifelong_fair.runner.fitting.curves import Curves
from lifelong_fair.runner.fitting.fit_checks import check_callbacks
from lifelong_fair.runner.stopping import handlers, restore
from lifelong_fair.strategy.learner import sum_over_devices

# Reading a loss makes a GPU wait, so it is not done at every batch.
CHECK_EVERY = 50


class Guard(Callback):
    """Stops every process together once any has had a signal, or a loss that is not finite.

    `activity` ends the sentence "The loss became NaN while ...".
    """

    def __init__(self, devices: Devices, curves: Curves, activity: str) -> None:
        self._devices, self._curves, self._activity = devices, curves, activity
        self._losses: list[Tensor] = []
        self._batches = 0
        self._handlers = handlers()
        # Asking the other processes would make a GPU wait too.
        self._asks_often = devices.count == 1 or devices.device.type == "cpu"

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self._trainer = trainer
        if module.configure_callbacks.__func__ is not LightningModule.configure_callbacks:  # type: ignore[attr-defined]
            check_callbacks(trainer.callbacks)  # type: ignore[attr-defined]

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.gradient_clip_val:
            for optimizer in trainer.optimizers:
                # Under mixed precision, Lightning will not clip for one that unscales by itself.
                vars(optimizer)["_step_supports_amp_scaling"] = False

    def on_sanity_check_start(self, trainer: Trainer, module: LightningModule) -> None:
        restore(self._handlers)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's SIGTERM handler exits with status 0, and can deadlock DDP.
        restore(self._handlers)

    def on_train_batch_start(self, *_: Any) -> None:
        self.before_batch()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self.after_batch(outputs.get("loss") if isinstance(outputs, Mapping) else None)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.log_every_n_steps:  # type: ignore[attr-defined]
            self._curves.mark_the_end()
        self._check()

    def before_batch(self) -> None:
        self._batches += 1
        self._curves.position += 1

    def after_batch(self, loss: Tensor | None) -> None:
        if self._asks_often:
            self._devices.stop_if_signalled()
        if loss is not None:
            self._losses.append(loss)
        if self._curves.is_read and self._is_logged():
            self._curves.note({"epoch": self._trainer.current_epoch})
            self._curves.mark()
        if self._batches % CHECK_EVERY == 0:
            self._check()

    def after_lightnings_logging(self) -> None:
        if self._curves.is_read:
            self._curves.note_unwritten(self._trainer._logger_connector.metrics["log"])

    def _is_logged(self) -> bool:
        trainer = self._trainer
        every = trainer.log_every_n_steps * trainer.accumulate_grad_batches  # type: ignore[attr-defined]
        return bool(every) and self._batches % every == 0

    def _check(self) -> None:
        # The weights too: the last update comes after the last loss.
        weights = [
            p for p in self._trainer.lightning_module.parameters() if not nn.parameter.is_lazy(p)
        ]
        values = torch.cat([value.detach().flatten() for value in (*self._losses, *weights)])
        self._losses.clear()
        (faults,) = self._curves.flush(sum_over_devices((~values.isfinite()).sum()))
        if not self._asks_often:
            self._devices.stop_if_signalled()
        if faults:
            raise TrainingError(
                f"The loss became NaN or infinite while {self._activity}. Try a lower learning "
                "rate or smaller loss weights. (In a strategy of your own, note that y is NaN on "
                "rows without a label.)"
            )
