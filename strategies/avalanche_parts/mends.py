"""Mends the places where Avalanche 0.6 would skip a method's own work, or ignore some labels."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from typing import Any

import torch
from avalanche.benchmarks.utils.flat_data import ConstantSequence
from avalanche.training import DER, ER_ACE, ER_AML, ACECriterion, FeatureReplay, ICaRLLossPlugin
from avalanche.training.plugins import MIRPlugin, SynapticIntelligencePlugin
from avalanche.training.supervised.icarl import _ICaRLPlugin
from torch import Tensor
from torch.nn.functional import cross_entropy

from .datasets import bare_rows, endless_batches, floats_of, held_like


def _plugins(learner: Any, kind: type) -> Iterator[Any]:
    return (plugin for plugin in learner.plugins if isinstance(plugin, kind))


class AlwaysReplay:
    """Gives the methods that draw their own batches from a buffer all of it, however small.

    With less than a batch in it, DER and ER-ACE replay nothing, and ER-AML and FeatureReplay can
    loop for ever. MIR leaves out the classes of the last batch that it saw, which is all of them
    where tasks share their classes.
    """

    def _owners(self, learner: Any) -> list[Any]:
        # A subclass may draw its batches in a way of its own.
        kinds = DER, ER_ACE, ER_AML, FeatureReplay, MIRPlugin
        return [owner for owner in (learner, *learner.plugins) if type(owner) in kinds]

    def before_training_exp(self, learner: Any, **_: Any) -> None:
        for owner in self._owners(learner):
            policy = owner.storage_policy
            if learner.experience.current_experience and len(buffer := policy.buffer):
                size = getattr(owner, "subsample", owner.batch_size_mem)
                owner.replay_loader = endless_batches(buffer, size)
            if isinstance(owner, ER_AML):
                classes = filter(len, policy.buffer_datasets)
                owner.pos_neg_loaders = [endless_batches(c, owner.train_mb_size) for c in classes]

    def after_training(self, learner: Any, **_: Any) -> None:
        for owner in self._owners(learner):
            owner.replay_loader = None
            vars(owner).pop("pos_neg_loaders", None)


class CopyOldWeights:
    """On a CPU, Synaptic Intelligence's old weights are the live ones, so no weight ever moves."""

    def before_training_exp(self, learner: Any, **_: Any) -> None:
        for plugin in _plugins(learner, SynapticIntelligencePlugin):
            for weights in plugin.ewc_data[0].values():
                weights.data = weights.data.clone()

    def before_training_iteration(self, learner: Any, **_: Any) -> None:
        for plugin in _plugins(learner, SynapticIntelligencePlugin):
            for weights in plugin.syn_data["old_theta"].values():
                weights.data = weights.data.clone()


class FiniteAce:
    """ER-ACE's loss takes the log of a softmax, which is NaN once two logits are 104 apart."""

    def before_training(self, learner: Any, **_: Any) -> None:
        if type(getattr(learner, "ace_criterion", None)) is ACECriterion:
            learner.ace_criterion = ace_loss


def ace_loss(logits: Tensor, y: Tensor, kept_logits: Tensor, kept_y: Tensor) -> Tensor:
    present, place = y.unique(return_inverse=True)
    return (cross_entropy(kept_logits, kept_y) + cross_entropy(logits[:, present], place)) / 2


class IcarlOnAnyStream:
    """iCaRL takes each class to come once, rounds its memory up, and keeps pixels as floats.

    Here a class that comes again is learned from its labels, and its mean is of all its exemplars.
    """

    _memory = 0

    def before_training(self, learner: Any, **_: Any) -> None:
        for plugin in _plugins(learner, _ICaRLPlugin):
            plugin.x_memory = [
                floats_of(bare_rows(x, torch.zeros(len(x)))) for x in plugin.x_memory
            ]

    def before_train_dataset_adaptation(self, learner: Any, **_: Any) -> None:
        # Its exemplars' task labels are of this kind, which Avalanche cannot append to a list.
        if any(_plugins(learner, _ICaRLPlugin)):
            data = learner.experience.dataset
            zeros = ConstantSequence(0, len(data))
            learner.experience.dataset = data.update_data_attribute("targets_task_labels", zeros)

    def before_training_exp(self, learner: Any, **_: Any) -> None:
        present = learner.experience.classes_in_this_experience
        for loss in _plugins(learner, ICaRLLossPlugin):
            loss.old_classes = sorted(set(loss.old_classes) - set(present))
        for plugin in _plugins(learner, _ICaRLPlugin):
            self._memory, sets = self._memory or plugin.memory_size, len(plugin.observed_classes)
            if plugin.fixed_memory:
                plugin.memory_size = max(1, self._memory // sets) * sets

    def after_training_exp(self, learner: Any, **_: Any) -> None:
        for plugin in _plugins(learner, _ICaRLPlugin):
            by_class = defaultdict(list)
            for x, y in zip(plugin.x_memory, plugin.y_memory, strict=True):
                by_class[y[0]].append(x)
            if len(by_class) < len(plugin.x_memory):
                merged = copy(plugin)
                merged.x_memory = [torch.cat(sets) for sets in by_class.values()]
                merged.y_memory = [[label] for label in by_class]
                learner.model.eval()
                merged.compute_class_means(learner)
                learner.model.train()
            plugin.x_memory = [held_like(x, learner.experience.rows.held) for x in plugin.x_memory]

    def shrink(self, learner: Any, share: float) -> None:
        """Keep that share of the exemplars: of each set, those that were chosen first."""
        for plugin in _plugins(learner, _ICaRLPlugin):
            self._memory = max(1, int(share * sum(map(len, plugin.x_memory))))
            most = max(1, self._memory // len(plugin.x_memory))
            stay = [order <= most for order in plugin.order]
            plugin.x_memory = [x[own] for x, own in zip(plugin.x_memory, stay, strict=True)]
            plugin.order = [order[own] for order, own in zip(plugin.order, stay, strict=True)]
            plugin.y_memory = [y[:most] for y in plugin.y_memory]


MENDS = AlwaysReplay, CopyOldWeights, FiniteAce, IcarlOnAnyStream
