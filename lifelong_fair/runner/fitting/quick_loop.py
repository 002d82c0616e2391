"""Lightning's training loop, without the hooks that a plain module does not use.

Calling them costs as much as a small network's whole step. This builds on Lightning's private
loop, which is why its version is held; a test compares the two bit for bit.
"""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.loops.training_epoch_loop import _TrainingEpochLoop
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer

from lifelong_fair.runner.fitting.guard import Guard
from lifelong_fair.strategy.learner import Learner

_SIGNATURES = (["batch", "batch_index"], ["batch", "batch_idx"])
_BATCH_HOOKS = (
    "backward",
    "configure_callbacks",
    "configure_gradient_clipping",
    "lr_scheduler_step",
    "on_after_backward",
    "on_after_batch_transfer",
    "on_before_backward",
    "on_before_batch_transfer",
    "on_before_optimizer_step",
    "on_before_zero_grad",
    "on_train_batch_end",
    "on_train_batch_start",
    "optimizer_step",
    "optimizer_zero_grad",
    "transfer_batch_to_device",
)


def is_plain(module: LightningModule, trainer: Trainer) -> bool:
    """Whether a batch is no more than a loss, its gradient and one optimizer's step."""
    return (
        isinstance(module, Learner)
        and module.automatic_optimization
        and list(inspect.signature(module.training_step).parameters) in _SIGNATURES
        and (trainer.world_size, trainer.precision) == (1, "32-true")
        # Other packages can add callbacks to every Trainer.
        and len(trainer.callbacks) == 1  # type: ignore[attr-defined]
        and all(
            getattr(getattr(module, hook), "__func__", None) is getattr(LightningModule, hook)
            for hook in _BATCH_HOOKS
        )
    )


class EpochLoop(_TrainingEpochLoop):
    """Lightning's own, without the question about signals that makes a GPU wait at each batch."""

    def __init__(self, trainer: Trainer, guard: Guard) -> None:
        replaced = trainer.fit_loop.epoch_loop
        super().__init__(trainer, replaced.min_steps, replaced.max_steps)
        self._guard = guard

    def advance(self, data_fetcher: Any) -> None:
        super().advance(data_fetcher)
        if self._results:
            self._guard.after_lightnings_logging()

    def _broadcast_sigterm_tensor(self) -> None:
        """The `Guard` asks."""


class QuickLoop(EpochLoop):
    """Takes an epoch's batches but the last, which Lightning's own loop takes and so ends it."""

    def advance(self, data_fetcher: Any) -> None:
        trainer, module = self.trainer, self.trainer.lightning_module
        configs = [one for one in trainer.lr_scheduler_configs if one.interval == "step"]
        is_simple = all(one.frequency == 1 and not one.reduce_on_plateau for one in configs)
        # Asked again, because a module can change its Trainer in `setup`.
        settings = trainer.gradient_clip_val, trainer.accumulate_grad_batches, trainer.max_steps
        is_simple = is_simple and settings == (None, 1, -1) and not trainer.should_stop
        if not (is_simple and is_plain(module, trainer)):
            super().advance(data_fetcher)
            return
        (optimizer,) = trainer.optimizers
        steps = self.automatic_optimization.optim_progress.optimizer.step
        (batches,) = data_fetcher.iterator._iterator.iterators
        is_fused = is_fused_adam(optimizer)
        parameters = [one for group in optimizer.param_groups for one in group["params"]]
        on_cpu, logs = module.device.type == "cpu", trainer._logger_connector
        last_loss: list[Tensor | None] = []
        # For `self.log`, which asks.
        module._current_fx_name = "training_step"

        def closure(batch: Any, index: int) -> Tensor | None:
            output = module.training_step(batch, index)
            loss = output.get("loss") if isinstance(output, Mapping) else output
            if is_fused:
                for parameter in parameters:
                    parameter.grad = None
            else:
                optimizer.zero_grad()
            if loss is not None:
                loss.backward()
            last_loss[:] = [loss if loss is None else loss.detach()]
            return loss

        for index in range(self.batch_idx + 1, int(trainer.num_training_batches) - 1):
            if trainer.should_stop:
                break
            batch = next(batches)
            data_fetcher.fetched += 1
            batch = batch if on_cpu else trainer.strategy.batch_to_device(batch)
            logs.on_batch_start(batch)
            self._guard.before_batch()
            if is_fused:
                closure(batch, index)
                _fused_step(optimizer)
            else:
                optimizer.step(partial(closure, batch, index))
            for config in configs:
                config.scheduler.step()
            steps.increment_completed()
            self.batch_progress.increment_by(1)
            self._guard.after_batch(*last_loss)
            if self._results:
                logs.on_batch_end()
                logs.update_train_step_metrics()
            self._batches_that_stepped += 1
        if not trainer.should_stop:
            super().advance(data_fetcher)


def is_fused_adam(optimizer: Optimizer) -> bool:
    """Whether its step is the CPU kernel and nothing else."""
    return (
        type(optimizer) in (Adam, AdamW)
        and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
        and all(
            group["fused"]
            and not group["amsgrad"]
            and all(type(number) is float for number in (group["lr"], *group["betas"]))
            and all(p.is_cpu and p.dtype == torch.float32 for p in group["params"])
            for group in optimizer.param_groups
        )
    )


def _fused_step(optimizer: Optimizer) -> None:
    """``optimizer.step()`` to the bit, without the wrappers that cost more than its sums."""
    due = [[p for p in group["params"] if p.grad is not None] for group in optimizer.param_groups]
    states = [[optimizer.state[parameter] for parameter in group] for group in due]
    # A parameter's first step makes its state, and tells a scheduler that steps have begun.
    if not any(due) or not all(map(all, states)):
        optimizer.step()
        return
    for group, parameters, own in zip(optimizer.param_groups, due, states, strict=True):
        if not parameters:
            continue
        means, squares, steps = ([s[key] for s in own] for key in ("exp_avg", "exp_avg_sq", "step"))
        decoupled = group.get("decoupled_weight_decay", type(optimizer) is AdamW)
        with torch.no_grad():
            torch._foreach_add_(steps, 1)
            (torch._fused_adamw_ if decoupled else torch._fused_adam_)(
                parameters,
                [parameter.grad for parameter in parameters],
                means,
                squares,
                [],
                steps,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                **{key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")},
            )
