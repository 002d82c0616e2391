"""One step of an Avalanche strategy: what it is handed, and what it carries to the next."""

import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.models import FeatureExtractorModel, NCMClassifier
from avalanche.training import ReservoirSamplingBuffer, StreamingLDA
from torch import Tensor, nn
from torch.nn.functional import pad

from lifelong_fair import Rows, StrategyError, as_experience, log_curves, state_bytes

from .datasets import cut_loose, read_whole_batches
from .mends import IcarlOnAnyStream
from .networks import Network

_LAST_BATCH = "batch_logits", "mb_buffer_x", "mb_buffer_y", "mb_buffer_tid", "mb_buffer_out"


def experience_of(
    rows: Rows, classes_by_step: Sequence[list[int]], n_classes: int, task_labels: bool
) -> Any:
    """The last of those steps, with what Avalanche's own benchmarks say of the stream's classes.

    What is yet to come is not known, so the classes not met so far stand as one more step.
    """
    experience = as_experience(rows, len(classes_by_step) - 1, task_labels)
    *earlier, present = classes_by_step
    experience.previous_classes = sorted(set().union(*earlier))
    experience.classes_seen_so_far = sorted({*experience.previous_classes, *present})
    experience.future_classes = sorted({*range(n_classes)} - {*experience.classes_seen_so_far})
    steps = [*classes_by_step, experience.future_classes]
    experience.benchmark = SimpleNamespace(
        n_classes=n_classes,
        n_classes_per_exp=[len(classes) for classes in steps],
        classes_order=[label for classes in steps for label in classes],
    )
    return experience


class Feeding:
    """A plugin for Avalanche, which calls whichever of its events one defines."""

    def before_training_exp(self, learner: Any, **_: Any) -> None:
        read_whole_batches(learner.dataloader)

    def after_training_iteration(self, learner: Any, **_: Any) -> None:
        log_curves({"train/loss": learner.loss}, batches=1)


@contextmanager
def plugged_in(learner: Any, plugin: Any, first: bool = False) -> Iterator[None]:
    learner.plugins.insert(0 if first else len(learner.plugins), plugin)
    try:
        yield
    finally:
        learner.plugins.remove(plugin)


@contextmanager
def explained(advice: str) -> Iterator[None]:
    """Avalanche's warnings are dropped, and a failure inside it becomes one message."""
    # Recorded, since it forces its own deprecation warnings past any filter.
    with warnings.catch_warnings(record=True):
        try:
            yield
        except (
            AssertionError,
            AttributeError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            frames = traceback.extract_tb(error.__traceback__)
            *_, last = (one for one in frames if "torch" not in Path(one.filename).parts)
            if "avalanche" not in Path(last.filename).parts:
                raise
            what = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(" .:")
            where = f"{Path(last.filename).name}, line {last.lineno}"
            raise StrategyError(f"Avalanche failed in {where}. {what}. {advice}") from error


@torch.no_grad()
def take_model(strategy: Any) -> None:
    """Give `strategy` the layers that its learner now predicts with."""
    learner = strategy.learner
    if isinstance(model := learner.model, Network):  # GDumb trains a copy.
        strategy.encoder, strategy.head = model.feature_extractor, model.classifier
    if isinstance(nearest := getattr(model, "eval_classifier", None), NCMClassifier):
        means = nearest.class_means
        means = pad(means, (0, 0, 0, strategy.head.out_features - len(means)))
        strategy.class_means = nn.Parameter(means, requires_grad=False)
    if isinstance(learner, StreamingLDA):  # Its rule is linear.
        width = learner.input_size
        strategy.head.bias.copy_(learner.predict(torch.zeros(1, width))[0])
        strategy.head.weight.copy_((learner.predict(torch.eye(width)) - strategy.head.bias).T)


def _reachable(learner: Any) -> list[Any]:
    """The objects that it and its plugins hold, less what is inside their networks and datasets."""
    closed = AvalancheDataset, nn.Module, torch.optim.Optimizer, Tensor, ModuleType, type
    found, pending = {}, [learner]
    while pending:
        if id(value := pending.pop()) not in found:
            found[id(value)] = value
            if not isinstance(value, closed):
                inner = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
                pending.extend(value if isinstance(value, list | tuple) else inner.values())
    return list(found.values())


def shed(learner: Any, with_optimizer: bool = False) -> None:
    """Drop what the next step does not need: gradients, the last batch, the buffers' sources."""
    if with_optimizer and learner.optimizer:
        learner.optimizer.state.clear()
    for name in vars(learner).keys() & _LAST_BATCH:
        setattr(learner, name, None)
    for value in _reachable(learner):
        if isinstance(value, AvalancheDataset):
            cut_loose(value)
        elif isinstance(value, ReservoirSamplingBuffer):
            value._buffer_weights = value._buffer_weights.clone()
        elif isinstance(value, nn.Module):
            value.zero_grad()
            if isinstance(value, FeatureExtractorModel):
                value.features = None


def shrink_buffers(learner: Any, excess: int) -> None:
    """By about that many bytes, and for good. Each keeps its own rule for which rows go."""
    held = _reachable(learner)
    stores = [one for one in held if isinstance(one, AvalancheDataset)]
    stores += [plugin.x_memory for plugin in learner.plugins if hasattr(plugin, "x_memory")]
    if (share := 1 - excess / max(1, state_bytes(stores))) <= 0:
        return
    for policy in {owner.storage_policy for owner in held if hasattr(owner, "storage_policy")}:
        policy.resize(learner, max(1, int(share * len(policy.buffer))))
    for mend in (one for one in learner.plugins if isinstance(one, IcarlOnAnyStream)):
        mend.shrink(learner, share)
    shed(learner)


def rows_kept(learner: Any) -> int:
    """Those in any dataset, and those that GEM, iCaRL and GSS hold as tensors."""
    kept = sum(len(one) for one in _reachable(learner) if isinstance(one, AvalancheDataset))
    for plugin in learner.plugins:
        kept += sum(map(len, getattr(plugin, "memory_x", {}).values()))
        kept += sum(map(len, getattr(plugin, "x_memory", ())))
        kept += getattr(plugin, "ext_mem_list_current_index", 0)
    return kept
