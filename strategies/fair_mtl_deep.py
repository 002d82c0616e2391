"""The offline upper bound: one network for all tasks, with each task's gap closed."""

from functools import partial
from typing import Annotated

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from lifelong_fair import (
    Batches,
    Encoder,
    Fit,
    Needs,
    Rows,
    Schema,
    Step,
    build_encoder,
    mlp,
    sum_over_devices,
)

from .common import Supervised, cosine_adam
from .common.classifier import ANY_LABEL, LABEL_SCALE, SMALL_TASK_ROWS
from .common.decisions import errors
from .common.gaps import correctable_groups
from .common.task_heads import TaskHeads
from .common.training import log_terms
from .corrections.calibration import ABSENT_CLASS, expected_gain
from .corrections.solver import mean_multipliers, proportional_multipliers

Share = Annotated[float, Field(ge=0, le=1)]
GROUP_WIDTH = 32


class FairMtlDeep(Supervised):
    """A shared nonlinear representation and a head per task, each with its parity gap closed.

    Parameters
    ----------
    fairness_weight
        The share of each task's gap to close in its decisions; for a numeric label, in its mean.
    tolerance
        The gap in decision rates that may remain, counting the correction's sampling error.
    mean_weight
        Weight of the first-moment constraint: each task's squared difference of the groups' mean
        representations.
    head_penalty
        How firmly each task's heads are held to the shared ones.
    batches
        The most batches.
    epochs
        The most passes over all tasks' rows.
    learning_rate
        Adam's step size at the start of a cosine schedule.
    weight_decay
        AdamW's weight decay.
    """

    version = 1
    needs = Needs(
        offline=True,
        task_at_prediction=True,
        targets=ANY_LABEL,
        weights=("label_heads", "group_heads", "label_levels", "rules", *LABEL_SCALE),
    )
    n_scores = 1
    # All inside the default budget: on small data, validation noise would choose an unfair one.
    search_space = {"fairness_weight": (1.0,), "tolerance": (0.01, 0.02, 0.03, 0.04)}

    def __init__(
        self,
        fairness_weight: Share = 1.0,
        tolerance: Share = 0.03,
        mean_weight: NonNegativeFloat = 0.1,
        head_penalty: NonNegativeFloat = 10.0,
        encoder: Encoder = mlp,
        batches: PositiveInt = 1000,
        epochs: PositiveInt = 20,
        batch_size: PositiveInt = 512,
        learning_rate: PositiveFloat = 3e-3,
        weight_decay: NonNegativeFloat = 0.1,
        small_task_rows: NonNegativeInt = SMALL_TASK_ROWS,
    ) -> None:
        super().__init__(encoder, epochs, batch_size, learning_rate, small_task_rows)
        self.fairness_weight, self.tolerance = fairness_weight, tolerance
        self.mean_weight, self.head_penalty = mean_weight, head_penalty
        self.batches, self.weight_decay = batches, weight_decay

    def build(self, schema: Schema) -> None:
        super().build(schema)
        self.n_groups, self.n_scores = schema.n_groups, schema.n_scores
        self.label_heads = TaskHeads(self.head.in_features, schema.n_scores)
        del self.head
        # A network of its own, so that the representation is free to forget the group.
        self.group_encoder, _ = build_encoder(partial(mlp, width=GROUP_WIDTH), schema)
        self.group_heads = TaskHeads(GROUP_WIDTH, schema.n_groups)
        self.rules: dict[int, dict[str, Tensor]] = {}

    def add_task(self, task: int) -> None:
        self.label_heads.grow_to(task + 1)
        self.group_heads.grow_to(task + 1)

    def learn(self, step: Step, fit: Fit) -> None:
        step = step.completed()
        rows, self.n_rows = step.rows, len(step.rows)
        self.fit_label_scale(step)
        tasks = [rows[rows.task == task] for task in sorted(step.tasks)]
        # Each head starts from its task's own rates. Half a row of each kind keeps them finite.
        sizes = torch.stack([own.group.bincount(minlength=self.n_groups) + 0.5 for own in tasks])
        self.group_heads.own_bias = (sizes / sizes.sum(1, keepdim=True)).log()
        self.label_levels = torch.stack([self._label_level(own.labelled().y) for own in tasks])
        if self.n_scores > 1:
            self.label_heads.own_bias = self.label_levels.log()
        else:
            start = self.label_levels if self.numeric else self.label_levels.logit()
            self.label_heads.own_bias = start.unsqueeze(1)

        count = min(self.batches, self.batches_for(len(rows), is_first=not step.index))
        fit(self, Batches.balanced(rows, torch.zeros_like(rows.task), self.batch_size, count))
        self.eval()
        self.rules = {task: self._rule(own) for task, own in enumerate(tasks)}

    def _label_level(self, y: Tensor) -> Tensor:
        if self.numeric:
            return (y.mean() - self.label_mean) / self.label_scale
        if self.n_scores > 1:
            sizes = y.long().bincount(minlength=self.n_scores)
            # A class that the task lacks is all but ruled out there.
            return (sizes / len(y)).clamp(min=ABSENT_CLASS)
        return (y.sum() + 0.5) / (len(y) + 1)

    def loss(self, batch: Rows) -> Tensor:
        z, known = self.encoder(batch.x), batch.has_label
        outputs, y = self.label_heads(z, batch.task).squeeze(1), batch.y.nan_to_num()
        if self.numeric:
            losses = (outputs - (y - self.label_mean) / self.label_scale).square()
        else:
            losses = errors(outputs, y)
        apart = sum(h.own_weight.square().sum() for h in (self.label_heads, self.group_heads))
        label_loss = (losses * known).mean()
        loss = label_loss + self.head_penalty * apart / self.n_rows
        group_loss = cross_entropy(self._group_logits(batch.x, batch.task), batch.group)
        means = self._mean_differences(z, batch)
        log_terms(label_loss=label_loss, group_loss=group_loss, mean_differences=means)
        total: Tensor = loss + group_loss + self.mean_weight * means
        return total

    def _mean_differences(self, z: Tensor, batch: Rows) -> Tensor:
        """The share of the representation's variance that lies between a task's groups."""
        # In half precision a count would stop at 256.
        z, cell = z.float(), batch.task * self.n_groups + batch.group
        terms = torch.cat([torch.ones_like(z[:, :1]), z], dim=1)
        empty = z.new_zeros(len(self.label_levels) * self.n_groups, terms.shape[1])
        sums = sum_over_devices(empty.index_add(0, cell, terms))
        by_group = sums.view(-1, self.n_groups, terms.shape[1])
        by_group_squares, by_task_squares, overall = (
            (part[:, 1:].square() / part[:, :1].clamp(min=1)).sum()
            for part in (sums, by_group.sum(1), sums.sum(0, keepdim=True))
        )
        total = sum_over_devices(z.square().sum()) - overall
        return (by_group_squares - by_task_squares) / total.clamp(min=1e-6)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, weight_decay=self.weight_decay)

    @torch.no_grad()
    def _rule(self, rows: Rows) -> dict[str, Tensor]:
        """The shift that closes one task's gap on its training rows."""
        groups = torch.tensor(correctable_groups(rows))
        if not len(groups):
            return {}
        members = (rows.group == groups.unsqueeze(1)).float()
        rule = {"groups": groups, "shares": members.sum(1) / members.sum()}
        task = rows.task[0]
        gain = rows.map(lambda x: self._gain(x, task.expand(len(x))))
        leaning = rows.map(lambda x: self._leanings(rule, x, task.expand(len(x))))
        if self.numeric:
            shift = mean_multipliers(gain, leaning, members, self.fairness_weight)
        else:
            aim = self.tolerance, self.fairness_weight
            shift = proportional_multipliers(gain, leaning, members, *aim)
        return rule | {"multipliers": shift}

    def _gain(self, x: Tensor, task: Tensor) -> Tensor:
        outputs: Tensor = self.label_heads(self.encoder(x), task).squeeze(1)
        if self.numeric:
            return outputs
        levels = self.label_levels[task]
        if self.n_scores == 1:
            return expected_gain(outputs.sigmoid(), levels)
        # What predicting each class is expected to add to the sum of the task's recalls.
        return torch.where(levels > ABSENT_CLASS, outputs.softmax(1) / levels, -1)

    def _group_logits(self, x: Tensor, task: Tensor) -> Tensor:
        logits: Tensor = self.group_heads(self.group_encoder(x), task)
        return logits

    def _leanings(self, rule: dict[str, Tensor], x: Tensor, task: Tensor) -> Tensor:
        """What a row adds to each group's rate, less the mean of those."""
        ratios = self._group_logits(x, task)[:, rule["groups"]].softmax(1) / rule["shares"]
        return ratios - ratios.mean(1, keepdim=True)

    def forward(self, x: Tensor, task: Tensor) -> Tensor:  # type: ignore[override]
        scores = self._gain(x, task)
        for number in task.unique().tolist():
            if rule := self.rules[number]:
                mine = task == number
                scores[mine] -= self._leanings(rule, x[mine], task[mine]) @ rule["multipliers"]
        return scores * self.label_scale + self.label_mean
