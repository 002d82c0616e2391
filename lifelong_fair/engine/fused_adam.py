"""A fused Adam's update without `Optimizer.step`'s wrappers, which cost more than its sums."""

import torch
from torch.optim import Adam, AdamW, Optimizer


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


def update(optimizer: Optimizer) -> None:
    """Equals ``optimizer.step()`` to the bit."""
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
