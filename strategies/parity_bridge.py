"""Follows a drift from each task to the nearest next one, and then closes the gap."""

from functools import partial
from typing import Annotated, Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeInt
from scipy.stats import chi2_contingency, mannwhitneyu
from sklearn.metrics import recall_score
from torch import Tensor
from torch.nn.functional import one_hot

from lifelong_fair import (
    Batches,
    ConfigError,
    Fit,
    Lookahead,
    NextTask,
    Report,
    Rows,
    Schema,
    Step,
    thumbnails,
)

from .common import cosine_adam
from .common.decisions import by_class, margin, predicted, top_share
from .common.memory import KEPT_ROWS, Memory, RetainedSet
from .common.neighbours import distances_to, looks, nearest, propagated
from .common.training import noised
from .corrections.base import Share
from .corrections.blind_shift import BlindShift
from .corrections.calibration import log_prior
from .corrections.scoring import State
from .faruli.divergence import DomainNetworks
from .faruli.hedge import DEFAULT_BETA
from .faruli.ordering import Survey, nearest_first
from .faruli.strategy import DEPTH, DOMAIN_BATCHES, HEDGE_FLOOR, REFRESH_BATCHES

RELABEL_EVERY = 15
WITNESSES = 500
MAX_ADAPTING_ROWS = 8000
SIGNIFICANCE = 0.01
MAX_NUDGE = 2.0
# How much more often than the scorer the neighbours may be wrong, and still be asked.
NEIGHBOUR_SLACK = 0.02
_NUDGING_STEPS = 30


def nudges(logits: Tensor, rates: Tensor) -> Tensor:
    """What to add to each class's logit for it to be predicted at its rate.

    No two differ by more than `MAX_NUDGE`, so rows that are plain to the model keep their class.
    """
    added = torch.zeros_like(rates)
    for _ in range(_NUDGING_STEPS):
        found = (2 * (logits + added)).softmax(1).mean(0).clamp(min=1e-6)
        added = (added + (rates / found).log() / 2).clamp(-MAX_NUDGE / 2, MAX_NUDGE / 2)
    return added


def _balanced_error(classes: Tensor, y: Tensor) -> float:
    return 1 - float(recall_score(y, classes, labels=y.unique().tolist(), average="macro"))


class ParityBridge(BlindShift):
    """Learns the nearest task next, teaches itself where that has moved, then shifts blindly.

    Parameters
    ----------
    adapt_batches
        Batches of self-training on a task that has moved.
    trust_share
        The share of each group and predicted class, the most confident, that it learns from.
    max_error
        It re-orders and adapts only if its balanced error on held-out labelled rows is at most
        this. Where classes overlap, its own labels would teach it nothing.
    retained_limit
        The most rows kept with a label, true or its own.
    weight_decay
        AdamW's weight decay on labelled tasks. Self-training has none.
    """

    version = 1

    def __init__(
        self,
        adapt_batches: NonNegativeInt = 300,
        trust_share: Annotated[float, Field(gt=0, le=1)] = 0.9,
        max_error: Share = 0.12,
        retained_limit: Annotated[int, Field(ge=4)] = KEPT_ROWS,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.inner is not None:
            raise ConfigError(
                "parity_bridge adapts its scorer by gradient, so that must be a module. "
                "blind_shift corrects a strategy or a scikit-learn classifier."
            )
        if self.folds < 2:
            raise ConfigError("parity_bridge needs 2 folds or more: held-out rows show it a drift.")
        self.adapt_batches, self.trust_share = adapt_batches, trust_share
        self.max_error, self.retained_limit = max_error, retained_limit

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.image_shape = schema.image_shape
        # Labelled rows that the network never trains on. There are some only while it may adapt.
        self.witnesses = Memory(schema.n_features, min(WITNESSES, self.retained_limit // 2))
        self.retained = RetainedSet(schema.n_features, self.retained_limit - self.witnesses.limit)

    def choose_next(self, lookahead: Lookahead, fit: Fit) -> NextTask:
        if not len(self.witnesses.rows):
            return super().choose_next(lookahead, fit)

        def inputs_of(rows: Rows) -> Tensor:
            return rows.map(lambda x: thumbnails(x, self.image_shape))

        def networks(count: int) -> DomainNetworks:
            return DomainNetworks(count, known.shape[1], DEPTH, DEFAULT_BETA, HEDGE_FLOOR)

        known = inputs_of(self.retained.rows)
        survey = Survey(known, networks, False, DOMAIN_BATCHES, REFRESH_BATCHES, inputs_of)
        estimates = survey.estimates(lookahead, fit)
        return NextTask(nearest_first(estimates)[0], estimates)

    def learn(self, step: Step, fit: Fit) -> Report:
        self.evidence: dict[str, Any] = {"adapted": False}
        self.retained.make_way_for(step)
        return {**super().learn(step, fit), **self.evidence}

    def train_members(self, step: Step, fold: Tensor, fit: Fit) -> list[State]:
        self.unseen = (fold == self.folds - 1) & step.rows.has_label
        return super().train_members(step, fold, fit)

    def learn_scorer(self, step: Step, fit: Fit) -> Tensor:
        self.unseen = torch.zeros(0, dtype=torch.bool)
        older, is_late = self.retained.rows, step.again and len(self.retained.rows)
        before = self.scores_of(older, self.logits) if is_late else None
        logits, rows, known = super().learn_scorer(step, fit), step.rows, step.rows.has_label
        if before is not None and self.was_taught:
            # Or its next self-training, which rehearses them, would undo the late labels.
            self.retained.drop_overruled(before, self.scores_of(older, self.logits))
        if not self.unseen.any():
            return logits
        classes = predicted(logits - log_prior(self.scorers[-1]["base_rate"]))
        error = _balanced_error(classes[known], rows.y[known])
        self.evidence["error"] = self.error_when_taught = error
        self.witnesses.keep(torch.arange(0))
        if error <= self.max_error and self.is_trainable:
            unseen = self.unseen.nonzero().squeeze(1)
            chosen = unseen[self.witnesses.add(rows[unseen])]
            self.retained.add(rows[known.index_fill(0, chosen, False)], truly_labelled=True)
        return logits

    def adapt(self, step: Step, fit: Fit) -> bool:
        # Its own labels must not stand in for a new class, nor for true ones that came late.
        if not len(self.witnesses.rows) or self.has_new_class or (step.again and step.labelled):
            return False
        rows = step.rows[torch.randperm(len(step.rows))[:MAX_ADAPTING_ROWS]]
        labelled = self.retained.rows[self.retained.truly_labelled]
        if not self._has_moved(rows, labelled) or not self.adapt_batches:
            return False
        self.evidence["adapted"] = True
        trusted = partial(self._trusted, rows, labelled, self._neighbours(rows, labelled))
        for count in torch.arange(self.adapt_batches).split(RELABEL_EVERY):
            fit(self, noised(self._lessons(trusted(), len(count))))
        self.retained.add(trusted(), truly_labelled=False)
        return True

    def _looks(self, rows: Rows) -> Tensor:
        return rows.map(lambda x: looks(x, self.image_shape))

    def _has_moved(self, rows: Rows, labelled: Rows) -> bool:
        """Whether they lie nearer to the boundary than the witnesses, or where no label is.

        The second sees a drift that leaves the model sure, and wrong. Many a drift of that kind
        is harmless, so it counts only once predictions have changed too.
        """
        kept = self._looks(labelled)
        signs = (
            [-margin(self.scores_of(own, self.logits)), distances_to(kept, self._looks(own))]
            for own in (rows, self.witnesses.rows)
        )
        test = mannwhitneyu(*map(torch.column_stack, signs), alternative="greater")
        self.evidence["drift"] = float(test.statistic.max()) / len(rows) / len(self.witnesses.rows)
        is_less_sure, is_far = test.pvalue <= SIGNIFICANCE / 2
        has_adapted = not self.retained.truly_labelled.all()
        return bool(
            is_less_sure or (is_far and (has_adapted or self._rates_differ(rows, labelled)))
        )

    def _rates_differ(self, *parts: Rows) -> bool:
        classes = (predicted(self.scores_of(rows, self.logits)).long() for rows in parts)
        counts = torch.stack([own.bincount(minlength=self.n_classes) for own in classes])
        return bool(chi2_contingency(counts[:, counts.any(0)].numpy()).pvalue <= SIGNIFICANCE)

    def _neighbours(self, rows: Rows, labelled: Rows) -> Tensor:
        """Each row is its own, if labelled rows show that neighbours would mislead."""
        truth = one_hot(labelled.y.long(), self.n_classes).float()
        votes = truth[nearest(self._looks(labelled))].sum(1).argmax(1)
        self.evidence["neighbour_error"] = error = _balanced_error(votes, labelled.y)
        if error > self.error_when_taught + NEIGHBOUR_SLACK:
            return torch.arange(len(rows)).unsqueeze(1)
        return nearest(self._looks(rows))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Under weight decay its own labels get worse with every task. The noise is enough."""
        decay = 0.0 if self.evidence["adapted"] else self.weight_decay
        return cosine_adam(self, self.learning_rate, weight_decay=decay)

    def _lessons(self, trusted: Rows, count: int) -> Batches:
        """Half of each batch is retained rows, and half the task's."""
        sources = [rows for rows in (self.retained.rows, trusted) if len(rows)]
        size = self.batch_size // len(sources)
        parts = Batches.zip(*(Batches.balanced(rows, rows.y, size, count) for rows in sources))
        return parts.map(Rows.concat)

    def _trusted(self, rows: Rows, labelled: Rows, neighbours: Tensor) -> Rows:
        """Under its own labels, which are nudged toward each group's rates in the labelled rows."""
        logits = propagated(by_class(self.scores_of(rows, self.logits)), neighbours)
        for group in rows.group.unique():
            known = labelled.y[labelled.group == group].long()
            counts = known.bincount(minlength=self.n_classes) + 0.5
            mine = rows.group == group
            logits[mine] += nudges(logits[mine], counts / counts.sum())
        rows = rows.with_labels(predicted(logits))
        cell = self.n_classes * rows.group + rows.y
        return rows[top_share(margin(logits), cell, self.trust_share)]
