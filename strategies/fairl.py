"""FaIRL (Chowdhury and Chaturvedi 2023): fair incremental learning by rate reduction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import normalize, one_hot

from lifelong_fair import (
    Batches,
    Encoder,
    Fit,
    Learner,
    Rows,
    Schema,
    Step,
    Strategy,
    build_encoder,
    class_balanced_loss,
    mlp,
    sum_over_devices,
)

from .common import cosine_adam, spread

DISTORTION = 0.5
CODE_WIDTH = 8
HIDDEN_WIDTH = 32


def second_moments(z: Tensor, classes: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """Each class's Z^T Z and number of rows, from which every coding rate follows."""
    membership = one_hot(classes.long(), n_classes).to(z.dtype).T
    grams = (membership.unsqueeze(2) * z).mT @ z
    return sum_over_devices(grams), sum_over_devices(membership.sum(1))


def coding_rate(gram: Tensor, rows: Tensor) -> Tensor:
    """R(Z) = 1/2 log det(I + d / (0.5 n) Z^T Z); 0 for no rows."""
    width = gram.shape[-1]
    scale = width / (DISTORTION * rows.clamp(min=1))
    return (torch.eye(width, device=gram.device) + scale[..., None, None] * gram).logdet() / 2


def rate_reduction(z: Tensor, classes: Tensor, n_classes: int) -> Tensor:
    """D(Z; c) = R(Z) - sum_k n_k / n R(Z_k): large when the classes span different subspaces."""
    grams, rows = second_moments(z, classes, n_classes)
    return coding_rate(grams.sum(0), rows.sum()) - (rows / rows.sum()) @ coding_rate(grams, rows)


def drift(now: Tensor, then: Tensor, y: Tensor) -> Tensor:
    """K: how far each class's subspace has moved from its frozen encoding."""
    (ours, rows), (theirs, _) = second_moments(now, y, 2), second_moments(then, y, 2)
    apart = (coding_rate(ours, rows) + coding_rate(theirs, rows)) / 2
    return (coding_rate(ours + theirs, 2 * rows) - apart).sum()


class Probe(Learner):
    """Classifies a frozen representation."""

    learning_rate = 1e-2

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(mlp(CODE_WIDTH, HIDDEN_WIDTH), nn.Linear(HIDDEN_WIDTH, 1))

    def forward(self, z: Tensor) -> Tensor:
        logits: Tensor = self.network(z)
        return logits.squeeze(1)

    def loss(self, batch: Rows) -> Tensor:
        return class_balanced_loss(self(batch.x), batch.y)


class Fairl(Strategy):
    """Gives the labels separate subspaces and the groups one, and holds exemplars in place.

    Parameters
    ----------
    fairness_weight
        Weight of the discriminator's rate reduction, on the task and on the exemplars.
    retention_weight
        Weight of the exemplars' drift from their frozen encoding.
    memory
        The most exemplars kept.
    encoder
        Maps features to what is projected to the representation.
    first_batches
        Batches for the first task.
    batches
        Batches for each later task, and for the probe.
    batch_size
        Rows per batch from the task, and as many again from the exemplars.
    learning_rate
        Adam's step size at the start of each task's cosine schedule.
    """

    search_space = {"fairness_weight": (1.0, 3.0, 10.0, 30.0)}

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 10.0,
        retention_weight: NonNegativeFloat = 1.0,
        memory: Annotated[int, Field(ge=2)] = 8000,
        encoder: Encoder = mlp,
        first_batches: PositiveInt = 300,
        batches: PositiveInt = 60,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 3e-3,
    ) -> None:
        super().__init__()
        self.fairness_weight, self.retention_weight = fairness_weight, retention_weight
        self.memory, self.first_batches, self.batches = memory, first_batches, batches
        self.batch_size, self.learning_rate = batch_size, learning_rate
        self.encoder: Any = encoder

    def build(self, schema: Schema) -> None:
        self.n_groups = schema.n_groups
        self.encoder, width = build_encoder(self.encoder, schema.n_features)
        self.projection = nn.Linear(width, CODE_WIDTH)
        self.probe = Probe()
        # Each exemplar's features, followed by its frozen encoding.
        self.exemplars = Rows.empty(schema.n_features + CODE_WIDTH)

    def add_task(self, task: int) -> None:
        self.discriminator = nn.Sequential(
            mlp(CODE_WIDTH, HIDDEN_WIDTH), nn.Linear(HIDDEN_WIDTH, CODE_WIDTH)
        )

    def represent(self, x: Tensor) -> Tensor:
        return normalize(self.projection(self.encoder(x)), dim=1)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.probe(self.represent(x))
        return logits

    def learn(self, step: Step, fit: Fit) -> None:
        rows = self._with_labels(step)
        count = self.batches if step.index else self.first_batches
        draws = [
            Batches.balanced(source, by, self.batch_size, count)
            for source, by in (
                (rows, rows.y),
                (rows, rows.group),
                (self.exemplars, self.exemplars.group),
            )
            if len(source)
        ]
        fit(self, Batches.zip(*draws))
        with torch.no_grad():
            frozen = torch.cat([rows.x, self.eval().represent(rows.x)], dim=1)
            known = Rows.concat([self.exemplars, replace(rows, x=frozen)])
            encoded = replace(known, x=self.represent(known.x[:, :-CODE_WIDTH]))
        fit(self.probe, Batches.balanced(encoded, encoded.y, self.batch_size, self.batches))
        self.exemplars = known[spread(torch.arange(len(known)), known.task, self.memory)]

    @torch.no_grad()
    def _with_labels(self, step: Step) -> Rows:
        """Where a later task has no labels, the model's own stand in."""
        rows = step.rows
        if not step.index:
            return rows.labelled()
        return replace(rows, y=rows.y.where(rows.has_label, (self.eval()(rows.x) > 0).float()))

    def loss(self, batch: Sequence[Rows]) -> Tensor:
        by_label, by_group, *kept = batch
        loss = -rate_reduction(self.represent(by_label.x), by_label.y, 2)
        z = self.represent(by_group.x)
        exposure = self._exposure(z, by_group.group, frozen=True)
        for exemplars in kept:
            now = self.represent(exemplars.x[:, :-CODE_WIDTH])
            then = exemplars.x[:, -CODE_WIDTH:]
            loss = loss + self.retention_weight * drift(now, then, exemplars.y)
            exposure = exposure + self._exposure(now, exemplars.group, frozen=True)
        discriminator_loss = -self._exposure(z.detach(), by_group.group, frozen=False)
        return loss + self.fairness_weight * exposure + discriminator_loss

    def _exposure(self, z: Tensor, group: Tensor, frozen: bool) -> Tensor:
        weights = {n: p.detach() if frozen else p for n, p in self.discriminator.named_parameters()}
        seen = normalize(functional_call(self.discriminator, weights, z), dim=1)
        return rate_reduction(seen, group, self.n_groups)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, [self.discriminator])
