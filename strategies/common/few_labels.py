"""A penalty needs many batches, and in as many a network would memorise a few labels."""

import math
from copy import deepcopy
from functools import partial
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch.func import functional_call

from lifelong_fair import (
    Batches,
    Fit,
    Learner,
    Rows,
    Schema,
    Step,
    class_balanced_loss,
    copy_of,
    own_generator,
)

from .classifier import SMALL_TASK_ROWS
from .decisions import by_class
from .memory import stores_of
from .rehearsal import Rehearsing

ROUND_BATCHES, HELD_OUT_EVERY = 20, 5
# A smaller fall in the loss on so few rows may be luck, and the earlier model transfers better.
CLEARLY_LESS = 0.95


class Teacher(Learner):
    """A strategy's network, without its penalty."""

    def __init__(self, model: Rehearsing) -> None:
        super().__init__()
        self.model, self.learning_rate = model, model.learning_rate

    def forward(self, x: Tensor) -> Tensor:
        return self.model.logits(x)

    def loss(self, batch: Rows) -> Tensor:
        return class_balanced_loss(self(batch.x), batch.y)

    def best_weights(self, known: Rows, fit: Fit) -> dict[str, Tensor]:
        """Learns in rounds. Gives its weights after the last that clearly helped held-out rows."""
        is_held = torch.zeros(len(known), dtype=torch.bool)
        for label in known.y.unique():
            is_held[(known.y == label).nonzero()[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]] = True
        taught, held = known[~is_held], known[is_held] if is_held.any() else known
        least, best = math.inf, {}
        for _ in range(math.ceil(self.model.first_batches / ROUND_BATCHES)):
            fit(self, Batches.balanced(taught, taught.y, self.model.batch_size, ROUND_BATCHES))
            with torch.no_grad():
                loss = float(class_balanced_loss(held.map(self.eval()), held.y))
            if loss < CLEARLY_LESS * least:
                least, best = loss, deepcopy(dict(self.state_dict()))
        return best


class Penalised(Rehearsing):
    """While it has few labels, a copy that is stopped early learns them, and labels every row.

    Parameters
    ----------
    small_task_rows
        After a first task with fewer labelled training rows, that lasts until it has this many.

    Attributes
    ----------
    teacher : dict
        The copy's weights. It is empty if there are labels enough.
    """

    implied_options: ClassVar[dict[str, Any]] = {"small_task_rows": 0}

    def __init__(self, small_task_rows: NonNegativeInt = SMALL_TASK_ROWS, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.small_task_rows = small_task_rows

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.n_features = schema.n_features
        self.teacher: dict[str, Tensor] = {}

    def study(self, known: Rows, step: Step, fit: Fit) -> None:
        if len(known) >= self.small_task_rows:
            self.teacher = {}
        elif not step.index or (self.teacher and step.rows.has_label.any()):
            self.teacher = Teacher(copy_of(self)).best_weights(known, fit)

    def lessons(self, known: Rows, step: Step, count: int) -> Batches:
        if not self.teacher:
            return super().lessons(known, step, count)
        # Unlabelled rows too: away from the few labelled ones, nothing would resist the penalty.
        rows = Rows.concat([step.rows, *(self._bare(store.rows) for store in stores_of(self))])
        with torch.no_grad():
            logits = rows.map(partial(functional_call, Teacher(self).eval(), self.teacher))
        return drawn_labels(rows, by_class(logits).softmax(1), self.batch_size, count)

    def _bare(self, kept: Rows) -> Rows:
        return kept.without_features(kept[:1].x.shape[1] - self.n_features)[0]


def drawn_labels(rows: Rows, probabilities: Tensor, batch_size: int, count: int) -> Batches:
    """Random rows, with labels that are drawn afresh for each batch, so that none is memorised."""
    random, bounds = own_generator(), probabilities.cumsum(1)[:, :-1]

    def labelled(batch: Rows) -> Rows:
        batch, own = batch.without_features(bounds.shape[1])
        draws = torch.rand(len(batch), 1, generator=random).to(batch.device, non_blocking=True)
        return batch.with_labels((draws >= own).sum(1).float())

    anyhow = torch.zeros_like(rows.task)
    return Batches.balanced(rows.with_features(bounds), anyhow, batch_size, count).map(labelled)
