"""The ``fit`` that strategies are handed: one Lightning Trainer per call."""

import faulthandler
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor

from lifelong_fair.contract.batches import Batches
from lifelong_fair.contract.learner import SizedBatches, sum_over_devices
from lifelong_fair.contract.rows import Rows
from lifelong_fair.engine.devices import Devices
from lifelong_fair.engine.quick_loop import QuickLoop, is_plain
from lifelong_fair.engine.stopping import Terminated, handlers, restore
from lifelong_fair.errors import TrainingError

# Reading a loss makes a GPU wait, so it is not done at every batch.
_CHECK_EVERY = 50


@dataclass(frozen=True)
class Fitter:
    """Implements `Fit`. A strategy holds it, so it must hold no data.

    `activity` ends the sentence "The loss became NaN while ...".
    """

    devices: Devices
    activity: str

    def __call__(self, module: LightningModule, batches: SizedBatches) -> None:
        if not len(batches):
            return
        before, guard = set(vars(module)), _Guard(self, module, len(batches))
        trainer = self.devices.new_trainer()
        trainer.callbacks.insert(0, guard)  # type: ignore[attr-defined]
        if is_plain(module, trainer):
            trainer.fit_loop.epoch_loop = QuickLoop(trainer, guard.after_batch)
        own = partial(_shard, rank=self.devices.rank, count=self.devices.count)
        try:
            trainer.fit(module.train(), Batches(len(batches), lambda: map(own, batches)))
        except SIGTERMException:
            raise Terminated from None
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        finally:
            # Lightning resets every signal as it ends, so a later crash would leave no traceback.
            if faulthandler.is_enabled():
                faulthandler.disable()
                faulthandler.enable(2)
        module.trainer = None
        # DDP reroutes these methods through instance attributes, and leaves them behind.
        for name in {"forward", "training_step"} - before:
            vars(module).pop(name, None)


def _shard(batch: Any, rank: int, count: int) -> Any:
    """One process's part of every batch, so all processes take the same number of steps."""
    if count == 1:
        return batch
    if isinstance(batch, Rows) or (isinstance(batch, Tensor) and batch.ndim):
        return batch[rank::count] if len(batch) >= count else batch
    if isinstance(batch, Mapping):
        return {key: _shard(part, rank, count) for key, part in batch.items()}
    if isinstance(batch, list | tuple):
        parts = [_shard(part, rank, count) for part in batch]
        return batch._make(parts) if hasattr(batch, "_make") else type(batch)(parts)
    return batch


class _Guard(Callback):
    """Stops every process together once any has had a signal, or a loss that is not finite."""

    def __init__(self, fitter: Fitter, module: LightningModule, n_batches: int) -> None:
        self._devices, self._activity, self._n_batches = fitter.devices, fitter.activity, n_batches
        self._module = module
        self._losses: list[Tensor] = []
        self._handlers = handlers()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's SIGTERM handler exits with status 0, and can deadlock DDP.
        restore(self._handlers)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self.after_batch(outputs.get("loss") if isinstance(outputs, Mapping) else None, index)

    def after_batch(self, loss: Tensor | None, index: int) -> None:
        self._devices.stop_if_signalled()
        if loss is not None:
            self._losses.append(loss)
        if (index + 1) % _CHECK_EVERY and index + 1 < self._n_batches:
            return
        # The weights too: the last update comes after the last loss.
        values = torch.cat(
            [value.detach().flatten() for value in (*self._losses, *self._module.parameters())]
        )
        self._losses.clear()
        if sum_over_devices((~values.isfinite()).sum()):
            raise TrainingError(
                f"The loss became NaN or infinite while {self._activity}. Try a lower learning "
                "rate or smaller loss weights. (In a strategy of your own, note that y is NaN on "
                "rows without a label.)"
            )
