"""The ``fit`` that strategies are handed: one Lightning Trainer per call."""

import faulthandler
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lifelong_fair.errors import StrategyError, first_line
from lifelong_fair.runner.fitting import fit_checks
from lifelong_fair.runner.fitting.context import FitContext
from lifelong_fair.runner.fitting.curves import LOG_EVERY
from lifelong_fair.runner.fitting.feeding import Feed, InOrder
from lifelong_fair.runner.fitting.guard import Guard
from lifelong_fair.runner.fitting.quick_loop import EpochLoop, QuickLoop, is_plain
from lifelong_fair.runner.stopping import Terminated
from lifelong_fair.strategy.learner import SizedBatches
from lifelong_fair.strategy.modes import single_rows_allowed
from lifelong_fair.strategy.placement import Mover, moved
from lifelong_fair.strategy.rows import Rows

# DDP and torch.compile reroute these methods through instance attributes, and leave them behind.
_REROUTED = {"forward", "training_step", "validation_step", "test_step", "predict_step"}


@dataclass(frozen=True)
class Fitter:
    """Implements `Fit`. A strategy holds it, so it must hold no data.

    `activity` ends the sentence "The loss became NaN while ...".
    """

    context: FitContext
    activity: str

    def __call__(
        self,
        module: LightningModule,
        batches: SizedBatches,
        *,
        validation: Rows | SizedBatches | None = None,
        callbacks: Callback | Sequence[Callback] = (),
        **options: Any,
    ) -> None:
        given, module = module, getattr(module, "_orig_mod", module)
        callbacks = list(callbacks) if isinstance(callbacks, Sequence) else [callbacks]
        fit_checks.check_module(module)
        fit_checks.check_options(options)
        fit_checks.check_callbacks(callbacks)
        if not len(batches):
            return
        for warning in fit_checks.idle_hooks(module, callbacks, validation is not None):
            self.context.warn_once(warning)
        mover, devices = Mover(self.context.claim_device()), self.context.devices
        training, validating = Feed(batches, mover, devices), None
        if validation is not None:
            validation = InOrder(validation, mover) if isinstance(validation, Rows) else validation
            fit_checks.check_validation(module, len(validation))
            validating = Feed(validation, mover, devices)
        with (
            _told_plainly(),
            _left_as_found(module),
            moved(module, mover),
            single_rows_allowed(module),
            self.context.curves.fitting(module),
        ):
            trainer = self._trainer(module, training, callbacks, options)
            with self._one_loss_scale(trainer, type(module).__qualname__):
                self.context.train(given)
                trainer.fit(given, training, validating)
        # A Trainer is in a cycle, and holds rows and an optimizer. Once it has grown old, it waits
        # for a full collection, which takes long and may be a hundred fits away.
        del trainer
        gc.collect(generation=1)

    def _trainer(
        self,
        module: LightningModule,
        feed: Feed,
        callbacks: list[Callback],
        options: dict[str, Any],
    ) -> Trainer:
        epochs = feed.epochs
        fit_checks.check_length(options, len(feed), epochs)
        trainer = self.context.devices.new_trainer(options)
        guard = Guard(self.context.devices, self.context.curves, self.activity)
        trainer.callbacks[:0] = [guard, *callbacks]  # type: ignore[attr-defined]
        trainer.loggers = [self.context.curves]
        if "log_every_n_steps" not in options:
            trainer.log_every_n_steps = LOG_EVERY  # type: ignore[attr-defined]
        if "max_epochs" not in options:
            is_endless = epochs == 1 and options.get("max_steps", -1) != -1
            trainer.fit_loop.max_epochs = -1 if is_endless else epochs
        is_quick = not options.keys() - {"max_epochs"} and is_plain(module, trainer)
        trainer.fit_loop.epoch_loop = (QuickLoop if is_quick else EpochLoop)(trainer, guard)
        return trainer

    @contextmanager
    def _one_loss_scale(self, trainer: Trainer, name: str) -> Iterator[None]:
        """A new GradScaler starts too high, and skips steps until it has found its level."""
        scaler, scales = (
            getattr(trainer.precision_plugin, "scaler", None),
            self.context.loss_scales,
        )
        if scaler and name in scales:
            scaler.load_state_dict(scales[name])
        yield
        if scaler:
            scales[name] = scaler.state_dict()


@contextmanager
def _left_as_found(module: LightningModule) -> Iterator[None]:
    before = {name: vars(module)[name] for name in _REROUTED & vars(module).keys()}
    try:
        yield
    finally:
        module.trainer = None
        # They would count as memory, though neither a resumed run nor a shared fit has them.
        module.zero_grad()
        for name in _REROUTED:
            vars(module).pop(name, None)
        # Lightning remembers metrics by their ids, which no copy or later task shares.
        vars(module).update(before, _compiler_ctx=None, _metric_attributes=None)


@contextmanager
def _told_plainly() -> Iterator[None]:
    """Lightning's ways of ending, as the runner's."""
    try:
        yield
    except MisconfigurationException as error:
        raise StrategyError(f"Lightning refused the fit: {first_line(error)}") from error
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
