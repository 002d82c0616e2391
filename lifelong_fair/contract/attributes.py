"""Which attributes of a module are its own state, and not its framework's."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from lightning.fabric.utilities import AttributeDict
from lightning.pytorch import LightningModule
from torch import nn
from torchmetrics import Metric, SumMetric

from lifelong_fair.contract.packing import PLAIN

# The rest of what every Metric has is set by its constructor, or says where it lies.
_METRIC_PROGRESS = {"sum_value", "_update_count", "_computed"}


def own_attributes(root: nn.Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each plain attribute of `root` and its submodules: its path, its holder, its key there."""
    for prefix, module in root.named_modules():
        # The attributes of torch's own layers are their constructor arguments.
        if type(module).__module__.startswith("torch."):
            continue
        foreign = _of_metrics() if isinstance(module, Metric) else _of_modules()
        for name in [name for name in vars(module) if name not in foreign]:
            yield f"{prefix}.{name}".lstrip("."), vars(module), name
        # Learning may change what save_hyperparameters keeps. The constructor makes the rest.
        if isinstance(saved := vars(module).get("_hparams"), AttributeDict):
            for name in [name for name, value in saved.items() if type(value) in PLAIN]:
                yield f"{prefix}.hparams.{name}".lstrip("."), saved, name


@cache
def _of_modules() -> set[str]:
    ours = {"_given_options", "_constructed", "_received", "_is_built"}
    later = {"_hparams", "_hparams_initial", "_hparams_name", "_compiled_call_impl"}
    return {*ours, *later, *vars(LightningModule())}


@cache
def _of_metrics() -> set[str]:
    return {*_of_modules(), *vars(SumMetric())} - _METRIC_PROGRESS - {"nan_strategy"}
