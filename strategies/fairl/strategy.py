"""FaIRL's stream steps and loss."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from lifelong_fair import (
    Batches,
    Encoder,
    Fit,
    Learner,
    Needs,
    Rows,
    Schema,
    Step,
    build_encoder,
    class_balanced_loss,
    mlp,
)

from ..common import cosine_adam
from ..common.adversaries import TaskAdversary, frozen
from ..common.decisions import ANY_CLASSES, predicted
from ..common.memory import KEPT_ROWS, GapMemory, Memory, shed_rows
from ..common.new_classes import NotesClasses
from ..common.pools import PoolsTasks
from ..common.training import log_terms
from .rates import drift_terms, reduction_terms, total

CODE_WIDTH = 8
"""For two classes. Each further one needs a direction of its own."""
HIDDEN_WIDTH = 32
_TERMS = ("label_term", "group_term", "drift_term", "exemplar_group_term")


def _over_codes(code_width: int, outputs: int) -> nn.Sequential:
    hidden = max(HIDDEN_WIDTH, code_width)
    return nn.Sequential(mlp(code_width, hidden), nn.Linear(hidden, outputs))


class Probe(Learner):
    """Classifies a frozen representation."""

    learning_rate = 1e-2

    def __init__(self, code_width: int = CODE_WIDTH, n_scores: int = 1) -> None:
        super().__init__()
        self.network = _over_codes(code_width, n_scores)

    def forward(self, z: Tensor) -> Tensor:
        logits: Tensor = self.network(z)
        return logits.squeeze(1)

    def loss(self, batch: Rows) -> Tensor:
        return class_balanced_loss(self(batch.x), batch.y)


class Fairl(NotesClasses, PoolsTasks):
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
    gap_memory
        The most unlabelled rows kept for the discriminator, spread over tasks and groups. With 0
        it learns from the current task alone, and is not told the task.
    """

    version = 2
    n_classes, code_width = 2, CODE_WIDTH
    needs = Needs(targets=ANY_CLASSES)
    search_space = {"fairness_weight": (1.0, 4.0, 12.0, 24.0)}
    implied_options = {"gap_memory": 0}
    gap_memory = KEPT_ROWS

    def __init__(
        self,
        fairness_weight: NonNegativeFloat = 12.0,
        retention_weight: NonNegativeFloat = 1.0,
        memory: Annotated[int, Field(ge=2)] = KEPT_ROWS,
        encoder: Encoder = mlp,
        first_batches: PositiveInt = 300,
        batches: PositiveInt = 60,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 3e-3,
        gap_memory: NonNegativeInt = KEPT_ROWS,
    ) -> None:
        super().__init__()
        self.fairness_weight, self.retention_weight = fairness_weight, retention_weight
        self.memory, self.first_batches, self.batches = memory, first_batches, batches
        self.batch_size, self.learning_rate = batch_size, learning_rate
        self.encoder: Any = encoder
        self.gap_memory = gap_memory

    def build(self, schema: Schema) -> None:
        self.n_groups, self.n_classes = schema.n_groups, schema.n_classes
        self.code_width = CODE_WIDTH + schema.n_classes - 2
        self.encoder, width = build_encoder(self.encoder, schema)
        self.projection = nn.Linear(width, self.code_width)
        self.probe = Probe(self.code_width, schema.n_scores)
        # Each exemplar's features, followed by its frozen encoding.
        self.exemplars = Memory(schema.n_features + self.code_width, self.memory)
        if self.gap_memory:
            self.unlabelled = GapMemory(schema.n_features, schema.n_groups, self.gap_memory)
            hidden = max(HIDDEN_WIDTH, self.code_width)
            self.discriminator: Any = TaskAdversary(
                mlp(self.code_width, hidden), hidden, self.code_width
            )

    def add_task(self, task: int) -> None:
        if self.gap_memory:
            self.discriminator.heads.grow_to(task + 1)
        else:
            self.discriminator = _over_codes(self.code_width, self.code_width)

    def represent(self, x: Tensor) -> Tensor:
        return normalize(self.projection(self.encoder(x)), dim=1)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.probe(self.represent(x))
        return logits

    def learn(self, step: Step, fit: Fit) -> None:
        step = step.completed()
        self.note_classes(step)
        self.exemplars.make_way_for(step)
        rows, kept = self._with_labels(step), self.exemplars.rows
        count, parted = self.batches if step.index else self.first_batches, rows
        if self.has_new_class:
            # Its subspace must differ from the old classes' too, which the task may not hold.
            count = self.first_batches
            parted = Rows.concat([kept.without_features(self.code_width)[0], rows])
        draws = [
            Batches.balanced(source, by, self.batch_size, count)
            for source, by in ((parted, parted.y), (rows, rows.group), (kept, kept.group))
            if len(source)
        ]
        if self.gap_memory:
            self.discriminator.heads.follow(self.unlabelled.make_pool_for(step.rows))
            self.unlabelled.add(step.rows, self.eval())
            draws[1] = self.unlabelled.batches(count)
        fit(self, Batches.zip(*draws))
        with torch.no_grad():
            with_code = rows.with_features(rows.map(self.eval().represent))
            known = Rows.concat([kept, with_code])
            encoded = replace(
                known, x=known.map(lambda x: self.represent(x[:, : -self.code_width]))
            )
        fit(self.probe, Batches.balanced(encoded, encoded.y, self.batch_size, self.batches))
        self.exemplars.add(with_code)

    def make_room(self, excess: int) -> None:
        shed_rows(self, excess, self)

    @torch.no_grad()
    def _with_labels(self, step: Step) -> Rows:
        """Where a later task has no labels, the model's own stand in."""
        rows = step.rows
        if not step.index:
            return rows.labelled()
        return rows.with_labels(rows.y.where(rows.has_label, predicted(rows.map(self.eval()))))

    def loss(self, batch: Sequence[Rows]) -> Tensor:
        by_label, by_group, *kept = batch
        inputs = [by_label.x, by_group.x, *(rows.x[:, : -self.code_width] for rows in kept)]
        codes = self.represent(torch.cat(inputs)).split_with_sizes([len(x) for x in inputs])
        # One pass serves both players: the encoder gets the discriminator's gradient, reversed.
        reversed_code = torch.lerp(codes[1].detach(), codes[1], -self.fairness_weight)
        told = [by_group.task] if self.gap_memory else []
        seen = normalize(self.discriminator(reversed_code, *told), dim=1)
        terms = [
            reduction_terms(codes[0], by_label.y, self.n_classes).times(-1),
            reduction_terms(seen, by_group.group, self.n_groups).times(-1),
        ]
        for rows, now in zip(kept, codes[2:], strict=True):
            then = rows.x[:, -self.code_width :]
            terms += [drift_terms(now, then, rows.y, self.n_classes).times(self.retention_weight)]
            # With a memory, the second term covers the earlier tasks too.
            if not self.gap_memory:
                seen = normalize(frozen(self.discriminator, now), dim=1)
                terms += [
                    reduction_terms(seen, rows.group, self.n_groups).times(self.fairness_weight)
                ]
        # Each is worked out alone only when its point is written, with its sign and weight.
        log_terms(**{name: partial(total, term) for name, term in zip(_TERMS, terms, strict=False)})
        return total(*terms)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(
            self, self.learning_rate, [self.discriminator], calm=bool(self.gap_memory)
        )
