"""Error rates need labels. Where there are none, a model that is told the group stands in."""

from functools import partial

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from lifelong_fair import Criterion, Fit, Learner, Rows, Schema, build_encoder, mlp

from .decisions import by_class
from .training import cosine_adam, fit_balanced

WIDTH, BATCH_SIZE, WEIGHT_DECAY = 32, 256, 1.0
EPOCHS, MIN_BATCHES, MAX_BATCHES = 12, 50, 300


class SoftLabels(Learner):
    """P(y | x, s) for every group s, as what to add to a scorer's logits of P(y | x)."""

    learning_rate = 3e-3

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.n_groups, self.n_classes = schema.n_groups, schema.n_classes
        self.encoder, width = build_encoder(partial(mlp, width=WIDTH), schema)
        # The last group is a part that all of them share.
        self.head = nn.Linear(width, (self.n_groups + 1) * self.n_classes)
        self.head.weight.data.zero_()
        self.head.bias.data.zero_()

    def forward(self, x: Tensor, logits: Tensor) -> Tensor:
        """Logits by row, group and class."""
        added: Tensor = self.head(self.encoder(x)).view(len(x), -1, self.n_classes)
        return by_class(logits).unsqueeze(1) + added[:, :-1] + added[:, -1:]

    def learn(self, rows: Rows, logits: Tensor, fit: Fit) -> None:
        """From the `rows` that have a label. The scorer's `logits` should be held-out ones."""
        rows = rows.with_features(by_class(logits)).labelled()
        count = min(MAX_BATCHES, max(MIN_BATCHES, EPOCHS * len(rows) // BATCH_SIZE))
        fit_balanced(fit, self, (rows, rows.group, BATCH_SIZE, count), (self.learning_rate,))

    def loss(self, batch: Rows) -> Tensor:
        logits = self(batch.x[:, : -self.n_classes], batch.x[:, -self.n_classes :])
        return cross_entropy(of_own_group(logits, batch.group), batch.y.long())

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, weight_decay=WEIGHT_DECAY)


def of_own_group(by_group: Tensor, group: Tensor) -> Tensor:
    return by_group[torch.arange(len(group), device=group.device), group]


def in_sets(probabilities: Tensor, criterion: Criterion) -> Tensor:
    """From classes, along the last axis, to the sets of rows that the criterion compares among."""
    return probabilities[..., [label for (label,) in criterion.sets(probabilities.shape[-1])]]


def known_or(probabilities: Tensor, y: Tensor) -> Tensor:
    """A label, where a row has one, in place of its probabilities."""
    known = one_hot(y.nan_to_num().long(), probabilities.shape[1])
    return probabilities.where(y.isnan().unsqueeze(1), known)
