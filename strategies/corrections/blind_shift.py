"""The best rule that sees x alone: `parity_shift`, with a guess at the task in its place."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from lifelong_fair import ConfigError, Fit, Report, Rows, Schema, Step

from ..common.decisions import ANY_CLASSES
from ..common.gaps import BUDGET_SHARE, MIN_GROUP_ROWS, GapMeter
from ..common.memory import KEPT_ROWS, GapMemory
from ..common.pools import POOLS, PoolsTasks
from .base import Corrected, Rule, gain_by
from .calibration import ABSENT_CLASS, TILT, gains
from .folds import GroupModel, dealt
from .quota import HeldRate
from .solver import cheapest_multipliers, shift

CELL_MODEL_WIDTH = 48
# The kept rows cannot show a gap much smaller, and pressing for one only costs accuracy.
PARITY_SHARE = 0.9
_LEAST = 1e-30


class BlindShift(Corrected, PoolsTasks):
    """Shifts each score by the row's likely task and group, until all tasks' gaps close together.

    Parameters
    ----------
    memory
        The most rows kept, without their labels, spread over tasks and groups.
    cell_batches
        Batches at each task for the model of a row's task and group.
    budget_share
        The gap to aim for on new rows, in budgets. The default is 0.9 for parity. For the other
        criteria it is 0.6, which leaves room for the error of soft labels.
    """

    version = 1
    needs = replace(
        Corrected.needs,
        task_at_prediction=False,
        targets=ANY_CLASSES,
        weights=(
            *("scorers", "rules", "cells", "prior", "scales", "multipliers", "cuts"),
            "unlabelled.pooled",
        ),
    )
    implied_options = {}
    has_late_class = False

    def __init__(
        self,
        memory: Annotated[int, Field(ge=2 * MIN_GROUP_ROWS)] = KEPT_ROWS,
        cell_batches: PositiveInt = 100,
        budget_share: NonNegativeFloat | None = None,
        **kwargs: Any,
    ) -> None:
        share = BUDGET_SHARE if budget_share is None else budget_share
        super().__init__(budget_share=share, **kwargs)
        self.budget_share = budget_share  # type: ignore[assignment]
        self.memory, self.cell_batches = memory, cell_batches

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.n_features = schema.n_features
        # A kept row ends with its fold, and with how its held-out log-odds differ from the usual.
        self.unlabelled = GapMemory(self.n_features + 1 + self.n_scores, self.n_groups, self.memory)
        training = self.learning_rate, self.weight_decay
        self.cell_model = GroupModel(schema, *training, self.folds, CELL_MODEL_WIDTH)
        # The task and the group of each cell that has rows enough.
        self.cells = torch.empty(0, 2, dtype=torch.long)
        self.multipliers: Tensor | None = None
        # By cell and set of rows: its task's size over its own.
        self.scales = torch.empty(0)
        # By cell, what an approval rate takes off the gain. It is the same for all of a task's.
        self.cuts: Tensor | None = None

    def share_of_budget(self) -> float:
        default = BUDGET_SHARE if self.criterion.needs_labels else PARITY_SHARE
        return default if self.budget_share is None else self.budget_share

    def learn(self, step: Step, fit: Fit) -> Report:
        step = step.completed()
        rule, logits = self.rule_for(step, fit)
        self.has_late_class |= self.has_new_class
        with torch.no_grad():
            surprise = logits - step.rows.map(partial(self.eval().log_odds, rule=rule))
        rows = step.rows.with_features(torch.column_stack([dealt(step.rows, self.folds), surprise]))
        rows = rows[rows.group.bincount()[rows.group] >= MIN_GROUP_ROWS]
        if len(rows):
            self._meet(rows, fit)
        if len(self.cells):
            self._close()
        elif self.quota:
            rule["cut"] = self.quota.cut_for(gain_by(rule, logits))
        self._hold_rate(step.rows, rule, logits)
        return {"threshold": rule["threshold"], "corrects": self.multipliers is not None}

    def _meet(self, rows: Rows, fit: Fit) -> None:
        """Teach the cell model a task's cells, and keep some of their rows."""
        # Where each task's scorer knows classes of its own, none can stand for another.
        most = len(self.cells) + 2 if self.has_late_class else POOLS
        if (pools := self.unlabelled.make_pool_for(rows, most)) is not None:
            self._follow(pools)
        own = self.unlabelled.numbered(rows)
        new = torch.column_stack([own.task, own.group]).unique(dim=0)
        new = new[~(new[:, None] == self.cells).all(2).any(1)]
        self.cells = torch.cat([self.cells, new])
        if (least := MIN_GROUP_ROWS * len(self.cells)) > self.memory:
            raise ConfigError(
                f"A memory of {self.memory} rows cannot hold {MIN_GROUP_ROWS} of each group of "
                f"each task: that takes {least} by now. Raise --strategy.memory."
            )
        sizes = self.unlabelled.clear_cells_of(own)[self.cells.unbind(1)]
        taught = Rows.concat([self.unlabelled.rows, own])
        taught, fold, _ = self._unpacked(taught)
        self.cell_model.resize(len(self.cells))
        count = min(self.cell_batches, self.batches_for(len(taught), len(self.rules) == 1))
        cell = self._cell_of(taught)
        if self.has_late_class:
            # The task tells the class, so batches draw on a small one as much as on any.
            taught = Rows(taught.held, taught.y, cell, taught.task)
        self.cell_model.learn(taught, cell, fold, self.batch_size, count, fit)

        self.prior = (sizes / sizes.sum()).log()
        if self.multipliers is not None:
            self.multipliers, self.scales = (
                _with_zeros(values, len(new)) for values in (self.multipliers, self.scales)
            )
        self.cuts = None
        self.eval()
        self.unlabelled.add(rows, self.scores_of_kept)

    def _follow(self, pools: Tensor) -> None:
        """Tasks have gone to these `pools`. Each goes by the rule of its latest task."""
        self.rules = {task: self.rules[task] for task in self.unlabelled.pooled}
        while self._shed_an_unused_scorer():
            pass
        if not len(self.cells):
            return
        task, group = self.cells.unbind(1)
        self.cells, joined = torch.column_stack([pools[task], group]).unique(
            dim=0, return_inverse=True
        )
        shares = normalize(one_hot(joined).T * self.prior.exp(), p=1)
        self.cell_model.mix(shares)
        if self.multipliers is not None:
            self.multipliers, self.scales = (
                torch.tensordot(shares, values, dims=1)
                for values in (self.multipliers, self.scales)
            )

    def scores_of_kept(self, x: Tensor) -> Tensor:
        scores: Tensor = self(x[:, : self.n_features])
        return scores

    def refit_to_scorers(self) -> None:
        if len(self.cells):
            self.eval()._close()

    def _unpacked(self, kept: Rows) -> tuple[Rows, Tensor, Tensor]:
        rows, more = kept.without_features(1 + self.n_scores)
        return rows, more[:, 0].long(), more[:, 1:].squeeze(1)

    def _cell_of(self, rows: Rows) -> Tensor:
        numbers = self.cells[:, 0] * self.n_groups + self.cells[:, 1]
        order = numbers.argsort()
        return order[torch.searchsorted(numbers[order], self.unlabelled.cells(rows))]

    @torch.no_grad()
    def _close(self) -> None:
        """Fit every task's multipliers afresh, on the kept rows as if they were new."""
        rows, fold, surprise = self._unpacked(self.unlabelled.rows)
        posterior = (self.cell_model.held_out(rows, fold) + self.prior).softmax(1)
        extra = torch.column_stack([posterior, surprise])
        parts = rows.with_features(extra).map(self._held_out_terms)
        gain, likely = parts[:, : self.n_scores].squeeze(1), parts[:, self.n_scores :]
        likely, cell = likely.view(len(rows), len(self.cells), -1), self._cell_of(rows)
        sets = likely[torch.arange(len(rows)), cell]
        sizes = self.unlabelled.sizes, self.unlabelled.effective_sizes()
        meter = GapMeter(rows, sets, *sizes, self.criterion.compares_recalls(self.n_classes))
        task, group = self.cells.unbind(1)
        self.scales = meter.sizes.sum((1, 2))[task, None] / meter.sizes[task, group].clamp(min=1)
        shares = (self.prior.exp() / cell.bincount())[cell]
        leanings = posterior.unsqueeze(2) * likely * self.scales
        held = HeldRate(self.quota, shares) if self.quota else None
        if held:
            held.settle(gain)
        self.multipliers = cheapest_multipliers(
            gain, shares, leanings, self.cells, meter, self.aim, self.fairness_weight, held
        )
        if held:
            # A new row gets the mean of the folds' guesses at its group, which is less extreme.
            as_new = rows.with_features(surprise.view(len(rows), -1)).map(self._as_new)
            self.cuts = torch.stack([held.quota.cut_for(as_new, shares)] * len(self.cells))

    def _as_new(self, packed: Tensor) -> Tensor:
        x, surprise = packed.split([self.n_features, self.n_scores], 1)
        return self._scores(x, surprise.squeeze(1))

    def _held_out_terms(self, packed: Tensor) -> Tensor:
        x, posterior, surprise = packed.split([self.n_features, len(self.cells), self.n_scores], 1)
        gain, likely = self._terms(x, posterior, surprise.squeeze(1))
        return torch.column_stack([gain, likely.flatten(1)])

    def _terms(
        self, x: Tensor, posterior: Tensor, surprise: Tensor | float = 0
    ) -> tuple[Tensor, Tensor]:
        """The expected gain, and by cell the probability of each set of rows."""
        gain, likely, taught = x.new_zeros(len(x), self.n_scores), [], []
        for rule, own, logits in self._by_task(x):
            share = posterior[:, own].sum(1, keepdim=True)
            gain = gain + share * gain_by(rule, logits + surprise).view(gain.shape)
            likely.append(self.set_probabilities(x, rule, logits + surprise)[:, self.cells[own, 1]])
            if self.has_late_class and rule.get("labelled", True):
                rates = rule["threshold"].where(rule["threshold"] > ABSENT_CLASS, 0)
                size = self.prior[own].exp().sum()
                taught.append((share * (logits + surprise).softmax(1), size * rates))
        if len(taught) > 1:
            # Each scorer knows only its task's classes. Together they are one that knows all.
            joint, rates = (torch.stack(parts).sum(0) for parts in zip(*taught, strict=True))
            gain = gains(joint.clamp(min=_LEAST).log(), rates / rates.sum() + _LEAST, TILT)
        return gain.squeeze(1), torch.cat(likely, dim=1)

    def _by_task(self, x: Tensor) -> Iterator[tuple[Rule, slice, Tensor]]:
        """Each task's rule, its cells, and the log-odds that it would give."""
        start, scorer, logits, pooled = 0, None, x, self.unlabelled.pooled
        tasks, counts = self.cells[:, 0].unique_consecutive(return_counts=True)
        for task, count in zip(tasks.tolist(), counts.tolist(), strict=True):
            rule = self.rules[pooled[task] if pooled else task]
            if rule["scorer"] != scorer:
                scorer, logits = rule["scorer"], self.frozen_log_odds(x, rule["scorer"])
            yield rule, slice(start, start := start + count), logits + rule["offset"]

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if not len(self.cells):
            rule = next(iter(self.rules.values()))
            return gain_by(rule, self.log_odds(x, rule))
        return self._scores(x)

    def _scores(self, x: Tensor, surprise: Tensor | float = 0) -> Tensor:
        posterior = (self.cell_model.network(x) + self.prior).softmax(1)
        gain, likely = self._terms(x, posterior, surprise)
        if self.cuts is not None:
            gain = gain - posterior @ self.cuts
        if self.multipliers is None:
            return gain
        return gain - shift(posterior.unsqueeze(2) * likely * self.scales, self.multipliers)


def _with_zeros(values: Tensor, count: int) -> Tensor:
    return torch.cat([values, values.new_zeros(count, *values.shape[1:])])
