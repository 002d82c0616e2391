"""The class-incremental recipe of Park, Kim and Whang (2024), with a memory and as a bound.

Unlike theirs, its loss weighs a task's classes equally, as every baseline's here does.
"""

import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from lifelong_fair import (
    Batches,
    Encoder,
    Fit,
    Needs,
    Report,
    Rows,
    Schema,
    Step,
    Strategy,
    build_encoder,
    state_bytes,
    sum_over_devices,
)

from .common.classifier import SMALL_TASK_ROWS
from .common.decisions import ANY_CLASSES, errors
from .common.memory import spread
from .common.perceptron import perceptron

CELL_ROWS = 32
MOMENTUM = 0.9
# Finite, as every score must be, even in half precision.
UNSEEN = -1e4
Batch = tuple[Tensor, Tensor, Tensor]


class Recipe(Strategy):
    """Trains by SGD on each task's labelled rows, and predicts only the classes that it has met.

    Parameters
    ----------
    encoder
        Maps features to the representation. The default is two hidden layers of 256 units.
    epochs
        Passes over a task.
    batch_size
        Rows per batch.
    learning_rate
        The step size of SGD, which has a momentum of 0.9.
    small_task_rows
        A task with fewer labelled training rows is trained as long as one with this many.
    """

    needs = Needs(later_labels="required", targets=ANY_CLASSES, weights=("seen",))
    seen: Tensor

    def __init__(
        self,
        encoder: Encoder = perceptron,
        epochs: PositiveInt = 15,
        batch_size: PositiveInt = 64,
        learning_rate: PositiveFloat = 1e-3,
        small_task_rows: NonNegativeInt = SMALL_TASK_ROWS,
    ) -> None:
        super().__init__()
        self.encoder: Any = encoder
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.small_task_rows = small_task_rows

    def build(self, schema: Schema) -> None:
        self.encoder, width = build_encoder(self.encoder, schema)
        self.head = nn.Linear(width, schema.n_scores)
        self.register_buffer("seen", torch.zeros(schema.n_classes, dtype=torch.bool))

    def represent(self, x: Tensor) -> Tensor:
        features: Tensor = self.encoder(x)
        return features

    def logits_from(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(features)
        return logits.squeeze(1) if logits.shape[1] == 1 else logits.where(self.seen, UNSEEN)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits_from(self.encoder(x))

    def learn(self, step: Step, fit: Fit) -> Report | None:
        rows = step.completed().rows.labelled()
        self.seen[rows.y.long()] = True
        report = self.train_on(rows, fit) if len(rows) else None
        self.zero_grad()
        return report

    def train_on(self, rows: Rows, fit: Fit) -> Report | None:
        fit(self, self.batches(rows, class_weights(rows), self.epochs * self.passes(rows)))
        return None

    def passes(self, rows: Rows) -> int:
        """How many make an epoch: more than one over a small task."""
        wanted, own = (math.ceil(n / self.batch_size) for n in (self.small_task_rows, len(rows)))
        return max(1, round(wanted / own))

    def batches(self, rows: Rows, weights: Tensor, passes: int) -> Batches:
        """Each is x, y, and every row's part in the loss."""

        def unpacked(batch: Rows) -> Batch:
            own, weight = batch.without_features(1)
            return own.x, own.y, weight.squeeze(1) * self.shares(own)

        weighted = rows.with_features(weights.unsqueeze(1))
        return Batches.shuffled(weighted, self.batch_size, passes).map(unpacked)

    def shares(self, batch: Rows) -> Tensor:
        """Each row's part in the mean over its batch."""
        return torch.full_like(batch.y, 1 / len(batch))

    def loss(self, batch: Batch) -> Tensor:
        x, y, weights = batch
        return sum_over_devices((errors(self(x), y) * weights).sum())

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.SGD(self.parameters(), self.learning_rate, MOMENTUM, fused=True)


class Joint(Recipe):
    """Trains memory_replay's network on all tasks at once, with nothing against unfairness."""

    version = 1
    needs = replace(Recipe.needs, offline=True, later_labels="optional")
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"epochs": (2, 5, 10, 15)}

    # With no memory's loss to add to each step, the others' rate leaves rare rows unlearned.
    def __init__(self, learning_rate: PositiveFloat = 1e-2, **options: Any) -> None:
        super().__init__(learning_rate=learning_rate, **options)


class MemoryReplay(Recipe):
    """Adds to each batch one from a memory that has as many rows of each class and group.

    Parameters
    ----------
    cell_rows
        The most rows kept of each class and group: 32, or with --memory as many as fit.
    replay_weight
        What the memory's batch counts for, where the new task's counts for 1.
    """

    version = 1
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"replay_weight": (1.0, 2.0, 5.0, 10.0)}

    def __init__(
        self,
        cell_rows: PositiveInt | None = None,
        replay_weight: NonNegativeFloat = 5.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.cell_rows, self.replay_weight = cell_rows, replay_weight

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.n_groups, self.kept = schema.n_groups, Rows.empty(schema.n_features)
        # With a limit, `make_room` finds how many fit.
        self.room = self.cell_rows or schema.memory or CELL_ROWS

    def cells(self, rows: Rows) -> Tensor:
        return rows.y.long() * self.n_groups + rows.group

    def learn(self, step: Step, fit: Fit) -> Report | None:
        step = step.completed()
        if step.again:
            self.kept = self.kept[self.kept.task != step.task]
        report = super().learn(step, fit)
        self.keep(Rows.concat([self.kept, step.rows.labelled()]))
        return report

    def keep(self, rows: Rows) -> None:
        """A cell that recurs shares its room among its tasks."""
        cells = self.cells(rows)
        staying = [spread(torch.where(cells == c)[0], rows.task, self.room) for c in cells.unique()]
        self.kept = rows[torch.cat(staying)] if staying else rows

    def make_room(self, excess: int) -> None:
        sizes = self.cells(self.kept).bincount(minlength=1)
        fitting = len(self.kept) * (1 - excess / max(1, state_bytes(self.kept)))
        rooms = range(1, int(sizes.max()))
        self.room = max(1, bisect(rooms, fitting, key=lambda n: int(sizes.clamp(max=n).sum())))
        self.keep(self.kept)

    def batches(self, rows: Rows, weights: Tensor, passes: int) -> Batches:
        new = super().batches(rows, weights, passes)
        if not len(self.kept):
            return new
        replayed = self.replay_weight * class_weights(self.kept)
        old = super().batches(self.kept, replayed, len(new) + 1)
        # One pass over both costs less than one over each.
        return Batches.zip(new, old).map(lambda two: tuple(map(torch.cat, zip(*two, strict=True))))


class BalancedReplay(MemoryReplay):
    """memory_replay, with each class's part of a batch split equally among its groups."""

    version = 1

    def shares(self, batch: Rows) -> Tensor:
        cells, classes = self.cells(batch), batch.y.long()
        counts = batch.y.new_zeros(len(self.seen) * self.n_groups)
        counts = counts.index_add(0, cells, torch.ones_like(batch.y)).view(-1, self.n_groups)
        each = counts.sum(1) / (counts > 0).sum(1) / len(batch)
        return each.take(classes) / counts.take(cells)


def class_weights(rows: Rows) -> Tensor:
    """One for each row, with a mean of 1, by which every class weighs the same."""
    counts = rows.y.long().bincount()
    return len(rows) / (counts.count_nonzero() * counts[rows.y.long()])
