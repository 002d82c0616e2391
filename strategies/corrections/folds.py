"""Cross-fitting: a row is judged by a model that never saw it, as a new row will be."""

from functools import partial
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from lifelong_fair import Fit, Learner, Rows, Schema, build_encoder, mlp

from ..common import cosine_adam
from ..common.pools import MOST_UNPOOLED
from ..common.soft_labels import of_own_group
from ..common.training import fit_balanced

# Of more, a softmax along the last axis is several times faster. It rounds differently, so the
# published streams, of two groups, go without.
_FEW_KINDS = 2 * MOST_UNPOOLED


def dealt(rows: Rows, folds: int) -> Tensor:
    """A fold for each row. Each gets its share of every label and group."""
    order = torch.randperm(len(rows))
    for key in (rows.group, rows.y.nan_to_num(-1)):
        order = order[key[order].argsort(stable=True)]
    return order.argsort() % folds


class GroupModel(Learner):
    """Logits of a row's group, or of any other kind, with the kinds made equally likely.

    It is a small network for each fold, side by side, which never sees that fold. Their mean
    answers for a new row. On pixels they share their convolutions. With one fold, it sees all.
    """

    def __init__(
        self,
        schema: Schema,
        learning_rate: float,
        weight_decay: float,
        folds: int = 1,
        width: int = 32,
    ) -> None:
        super().__init__()
        self.learning_rate, self.weight_decay, self.folds = learning_rate, weight_decay, folds
        encoder, width = build_encoder(partial(mlp, width=width * folds), schema)
        self.network: Any = nn.Sequential(encoder, nn.Linear(width, schema.n_groups))

    def resize(self, kinds: int) -> None:
        """A new kind starts as the mean of the others."""
        head = self.network[1]
        for name, values in list(head.named_parameters()):
            new = values.mean(0, keepdim=True).expand(kinds, *values.shape[1:])
            setattr(head, name, nn.Parameter(torch.cat([values, new])[:kinds].detach()))

    def mix(self, shares: Tensor) -> None:
        """Each new kind starts as its line of `shares` of the present ones."""
        head = self.network[1]
        for name, values in list(head.named_parameters()):
            setattr(head, name, nn.Parameter(shares @ values.detach()))

    def by_fold(self, x: Tensor) -> Tensor:
        """Logits by row, fold and kind. Their mean over folds is ``network(x)``."""
        encoder, head = self.network
        hidden, weight = (part.unflatten(1, (self.folds, -1)) for part in (encoder(x), head.weight))
        logits: Tensor = self.folds * torch.einsum("rfw,kfw->rfk", hidden, weight) + head.bias
        return logits

    def held_out(self, rows: Rows, fold: Tensor) -> Tensor:
        with torch.no_grad():
            return of_own_group(rows.map(self.eval().by_fold), fold)

    def learn(
        self, rows: Rows, kind: Tensor, fold: Tensor, size: int, count: int, fit: Fit
    ) -> None:
        # How often a batch with equal rows per group draws each kind.
        drawn = kind.bincount(1 / rows.group.bincount()[rows.group])
        self._drawn = pad(drawn, (0, len(self.network[1].bias) - len(drawn))).clamp(min=1e-9).log()
        # A batch carries the kind as its label, and the fold as its task.
        lessons = Rows(rows.held, kind.float(), rows.group, fold)
        options = self.learning_rate, self.weight_decay, self.folds
        fit_balanced(fit, self, (lessons, rows.group, size, count), options)

    def loss(self, batch: Rows) -> Tensor:
        logits, kind = self.by_fold(batch.x) + self._drawn, batch.y.long()
        kinds = kind.unsqueeze(1).expand(-1, self.folds)
        if logits.shape[2] > _FEW_KINDS:
            by_fold = logits.transpose(0, 1).log_softmax(2).transpose(0, 1)
            errors = -by_fold.gather(2, kinds.unsqueeze(2)).squeeze(2)
        else:
            errors = cross_entropy(logits.mT, kinds, reduction="none")
        if self.folds > 1:
            errors = errors.scatter(1, batch.task.unsqueeze(1), 0)
        return errors.mean()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, weight_decay=self.weight_decay)
