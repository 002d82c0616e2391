"""The parts of Lightning that ``fit`` serves. Any other is refused, or warned of, by name."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer, callbacks
from lightning.pytorch.utilities.model_helpers import is_overridden

from lifelong_fair.errors import StrategyError, listed, unknown

TRAINER_OPTIONS = (
    *("max_epochs", "min_epochs", "max_steps", "min_steps"),
    *("gradient_clip_val", "gradient_clip_algorithm", "accumulate_grad_batches"),
    *("limit_train_batches", "limit_val_batches", "val_check_interval"),
    *("check_val_every_n_epoch", "num_sanity_val_steps"),
    *("log_every_n_steps", "detect_anomaly"),
)
_OF_THE_RUN = {
    **{name: f"--{name.replace('_', '-')}" for name in ("accelerator", "devices", "num_nodes")},
    "precision": "--precision",
    "strategy": "--devices",
    "logger": "--wandb or --logger",
    "enable_progress_bar": "--progress",
    "enable_checkpointing": "--out",
    "default_root_dir": "--out",
}
_SAVED_BY_THE_RUN = "the run saves the strategy's attributes after each step"
_SCORED_BY_THE_RUN = "the run scores the strategy itself, through forward"
REFUSED_CALLBACKS = {
    callbacks.Checkpoint: _SAVED_BY_THE_RUN,
    callbacks.ProgressBar: "the run has a bar of its own, --progress",
    callbacks.ModelSummary: "the run prints its own output",
    callbacks.BasePredictionWriter: _SCORED_BY_THE_RUN,
    callbacks.BatchSizeFinder: "the batches are made before the fit",
    callbacks.LearningRateFinder: "it needs checkpoints; declare a search_space",
    callbacks.Timer: "the result would depend on the machine's speed",
}


def _hooks(stages: str) -> list[str]:
    form = rf"on_({stages})_\w+|({stages})_(step|dataloader)"
    return [name for name in dir(LightningModule) if re.fullmatch(form, name)]


_OF_VALIDATION = _hooks("validation")
UNCALLED_HOOKS = {
    "train_dataloader": "fit trains on the batches that it is given",
    **dict.fromkeys(_hooks("test|predict"), _SCORED_BY_THE_RUN),
    **dict.fromkeys(("on_save_checkpoint", "on_load_checkpoint"), _SAVED_BY_THE_RUN),
}


def check_module(module: object) -> None:
    if isinstance(module, LightningModule):
        return
    name = type(module).__name__
    if any(cls.__module__.startswith("pytorch_lightning.") for cls in type(module).__mro__):
        raise StrategyError(
            f"{name} is built on pytorch_lightning, whose classes fit does not take. "
            "Import them from lightning.pytorch."
        )
    raise StrategyError(f"fit trains a LightningModule, such as a Learner, and {name} is not one.")


def check_options(options: Mapping[str, Any]) -> None:
    for name in sorted(options.keys() - set(TRAINER_OPTIONS)):
        if name in _OF_THE_RUN:
            raise StrategyError(
                f"fit does not take {name}: the run sets it, by {_OF_THE_RUN[name]}."
            )
        if name in inspect.signature(Trainer).parameters:
            raise StrategyError(
                f"fit does not take the Trainer's {name}. It takes: {listed(TRAINER_OPTIONS)}."
            )
        raise StrategyError(unknown("option of fit", name, ("validation", *TRAINER_OPTIONS)))


def check_length(options: Mapping[str, Any], per_epoch: int, epochs: int) -> None:
    if epochs > 1 and "max_epochs" in options:
        raise StrategyError(
            f"fit was given max_epochs, and batches of {epochs} epochs. Give only one of them."
        )
    if "max_epochs" in options or ("max_steps" in options and epochs == 1):
        return
    for name, most in (("min_epochs", epochs), ("min_steps", epochs * per_epoch)):
        if (options.get(name) or 0) > most:
            raise StrategyError(
                f"fit was given {name}={options[name]}, and its batches end after {most}. "
                "Give max_epochs too."
            )


def check_callbacks(given: Iterable[object]) -> None:
    for callback in given:
        name = type(callback).__name__
        if not isinstance(callback, Callback):
            raise StrategyError(
                f"fit takes callbacks built on lightning.pytorch.Callback, and {name} is not one."
            )
        for kind, reason in REFUSED_CALLBACKS.items():
            if isinstance(callback, kind):
                raise StrategyError(f"fit does not take the callback {name}: {reason}.")


def check_validation(module: LightningModule, batches: int) -> None:
    name = type(module).__name__
    if not is_overridden("validation_step", module):
        raise StrategyError(f"fit was given validation, and {name} defines no validation_step.")
    if not batches:
        raise StrategyError(
            f"fit was given validation with no rows for {name}. A single row cannot be split."
        )


def idle_hooks(
    module: LightningModule, given: Iterable[Callback], validates: bool
) -> Iterator[str]:
    """A warning for each hook that is defined and will not be called.

    It is no error, since the class may also serve a Trainer of its author's.
    """
    cls, reasons = type(module), dict(UNCALLED_HOOKS)
    if not validates and cls.val_dataloader is LightningModule.val_dataloader:
        reason = "fit was given no validation=. Rows.hold_out() makes some"
        reasons |= dict.fromkeys(_OF_VALIDATION, reason)
    elif validates:
        reasons["val_dataloader"] = "fit validates on what it is given"
    for owner, (hook, reason) in product([cls, *map(type, given)], reasons.items()):
        # Lightning's own callbacks define hooks for every way in which they can be used.
        home = getattr(getattr(owner, hook, None), "__module__", None) or "lightning."
        if not home.startswith("lightning."):
            yield f"{owner.__name__}.{hook} is not called: {reason}."
