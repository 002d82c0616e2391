"""Trains the scorer under a correction, and keeps it as it was after each step that changed it."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from sklearn.base import BaseEstimator
from torch import Tensor, nn
from torch.func import functional_call

from lifelong_fair import (
    Batches,
    ConfigError,
    Fit,
    Needs,
    Rows,
    Schema,
    Step,
    Strategy,
    build_scorer,
    copy_of,
    mlp,
    rolled_back,
    snapshot,
)

from ..common import Classifier, cosine_adam
from ..common.classifier import SMALL_TASK_ROWS
from ..common.decisions import predicted
from ..common.soft_labels import of_own_group
from ..common.training import fit_balanced
from ..scikit_learn.strategy import ScikitLearn
from .calibration import calibrated, class_rates, log_prior
from .folds import dealt

FOLDS = 3
State = dict[str, Any]
_NETWORK = ("encoder", "head")


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: value.detach().clone() for name, value in module.state_dict().items()}


class Scoring(Classifier):
    """The half of a correction that knows nothing of fairness.

    Parameters
    ----------
    scorer
        What is corrected, in place of the encoder and its head: a strategy, a scikit-learn
        classifier, or a module that gives logits. Give a name, an import path, an object, or
        {"name": ..., option: value}.
    folds
        The correction is fitted to scores from models that were each trained without one of this
        many parts of the rows. With 1, it is fitted to the rows that its models were trained on.
    batches
        The most batches for a network on one task. Like the options that follow, it does not reach
        a scorer that is a strategy or a scikit-learn classifier, which has options of its own.
    epochs
        The most passes over a task.
    learning_rate
        Adam's step size at the start of a cosine schedule.
    weight_decay
        AdamW's weight decay.

    Attributes
    ----------
    scorers : list of dict
        The scorer after each step that changed it: the states whose scores are averaged, the
        classes' rates, and its calibration.
    """

    version = 2
    implied_options: ClassVar[dict[str, Any]] = Classifier.implied_options | {
        "scorer": None,
        "folds": 1,
    }
    batches: int
    weight_decay: float
    folds, is_contradicted = FOLDS, False

    def use_scorer(self, given: Any) -> None:
        if given is not None and self.encoder is not mlp:
            raise ConfigError("Give a scorer or an encoder: a scorer replaces the whole network.")
        if isinstance(scorer := build_scorer(given), BaseEstimator):
            scorer = ScikitLearn(given)
        self.inner: Strategy | None = scorer if isinstance(scorer, Strategy) else None
        self.has_head = scorer is None
        if self.inner is not None:
            vars(self)["needs"] = _needs_over(self.needs, self.inner)
        elif scorer is not None:
            self.encoder = _as_logits(scorer)

    def wrapped_strategy(self) -> Strategy | None:
        return self.inner

    def exportable_state(self, state: Mapping[str, Any]) -> dict[str, Any]:
        kept = super().exportable_state(state)
        if self.inner is None:
            return kept
        own = {p.removeprefix("inner."): v for p, v in state.items() if p.startswith("inner.")}
        kept |= {f"inner.{path}": value for path, value in self.inner.exportable_state(own).items()}
        kept["scorers"] = [
            scorer | {"members": list(map(self.inner.exportable_state, scorer["members"]))}
            for scorer in state["scorers"]
        ]
        return kept

    def build(self, schema: Schema) -> None:
        self.n_classes, self.n_scores = schema.n_classes, schema.n_scores
        self.scorers: list[dict[str, Any]] = []
        if self.inner is not None:
            # For one that sizes itself beforehand: the correction needs room too.
            schema = replace(schema, memory=schema.memory and schema.memory // 2)
            self.inner.build(schema if self.inner.needs.objective else schema.without_goal())
            return
        # Two encoders of a user's may look alike and train differently.
        self._shares_fits = self.encoder is mlp
        super().build(schema)
        if not self.has_head:
            if self.head.in_features != schema.n_scores:
                raise ConfigError(
                    f"The scorer gives {self.head.in_features} numbers for a row, and the label "
                    f"needs {schema.n_scores}. A module that gives features is an encoder."
                )
            self.head = nn.Identity()  # type: ignore[assignment]

    def add_task(self, task: int) -> None:
        if self.inner is not None:
            self.inner.add_task(task)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return cosine_adam(self, self.learning_rate, weight_decay=self.weight_decay)

    def batch_count(self, rows: Rows) -> int:
        # A small task's few batches would take several tasks to turn a wrong scorer round.
        counted = max(len(rows), SMALL_TASK_ROWS * self.is_contradicted)
        return min(self.batches, self.batches_for(counted, is_first=not self.scorers))

    def _is_worse_than_chance(self, rows: Rows) -> bool:
        logits = self.scores_of(rows, partial(self.frozen_log_odds, scorer=-1))
        is_right = predicted(logits - log_prior(self.scorers[-1]["base_rate"])) == rows.y
        return sum(float(is_right[rows.y == label].float().mean()) for label in rows.y.unique()) < 1

    def learn_scorer(self, step: Step, fit: Fit) -> Tensor:
        """Gives the log-odds of the step's rows. Labelled ones get theirs from the other folds."""
        rows, known = step.rows, step.rows.has_label
        classes = rows.y[known].unique(return_counts=True)[1]
        self.was_taught = len(classes) > 1
        if not self.was_taught:
            if self.adapt(step, fit):
                last = self.scorers[-1]
                kept = {key: last[key] for key in ("base_rate", "calibration") if key in last}
                self.scorers.append(deepcopy(kept) | {"members": [self._state_of(self.inner)]})
            return self.scores_of(rows, partial(self.frozen_log_odds, scorer=-1))
        is_late = step.again and self.inner is None
        self.is_contradicted = is_late and self._is_worse_than_chance(rows.labelled())
        # Every fold must leave two classes to learn from.
        folds = self.folds if classes.topk(2).values[1] >= self.folds else 1
        fold = dealt(rows, folds)
        members = self.train_members(step, fold, fit) if folds > 1 else []
        if self.inner is not None or not members:
            self._teach(self.inner, step, fit)
        members = members or [self._state_of(self.inner)]
        by_member = self.scores_of(rows, partial(self._raw_scores, members=members))
        scores = by_member.mean(1)
        scores[known] = of_own_group(by_member, fold)[known]
        scorer: State = {
            "members": members,
            "base_rate": class_rates(rows.y[known], self.n_classes),
        }
        if folds > 1 or not self.has_head:
            scorer["calibration"] = calibrated(scores[known], rows.y[known], scorer["base_rate"])
        self.scorers.append(scorer)
        return self._calibrated(scores, -1)

    def adapt(self, step: Step, fit: Fit) -> bool:
        """Show the scorer a task that has no two labels. Gives whether that changed its scores."""
        if self.inner is None:
            return False
        before = self.scores_of(step.rows, self.inner)
        self._teach(self.inner, step, fit)
        return not torch.equal(before, self.scores_of(step.rows, self.inner))

    @property
    def is_trainable(self) -> bool:
        return any(p.requires_grad for part in (self.encoder, self.head) for p in part.parameters())

    def _teach(self, inner: Strategy | None, step: Step, fit: Fit) -> None:
        if inner is not None:
            hides = step.index and inner.needs.later_labels == "unused"
            rows = step.rows.without_labels() if hides else step.rows
            inner.train().learn(replace(step, rows=rows.clone()), fit)
        elif self.is_trainable:
            rows = step.rows.labelled()
            drawn = rows, rows.y, self.batch_size, self.batch_count(rows)
            if self._shares_fits:
                network = nn.Sequential(self.encoder, self.head)
                fit_balanced(fit, self, drawn, (self.learning_rate, self.weight_decay), network)
            else:
                fit(self, Batches.balanced(*drawn))

    def train_members(self, step: Step, fold: Tensor, fit: Fit) -> list[State]:
        """The scorer as it would be without each fold. Its own network is left as the last."""
        start, members = self._state_of(self.inner), []
        for number in range(self.folds):
            twin = None if self.inner is None else copy_of(self.inner)
            for name in _NETWORK if twin is None else ():
                self.get_submodule(name).load_state_dict(start[name])
            self._teach(twin, replace(step, rows=step.rows[fold != number]), fit)
            members.append(self._state_of(twin))
        return members

    @torch.no_grad()
    def scores_of(self, rows: Rows, score: Callable[[Tensor], Tensor]) -> Tensor:
        self.eval()
        return rows.map(score)

    def _state_of(self, inner: Strategy | None) -> State:
        if inner is None:
            return {name: weights_of(self.get_submodule(name)) for name in _NETWORK}
        return snapshot(inner)

    def _raw_scores(self, x: Tensor, members: list[State]) -> Tensor:
        """By row, member and any class."""
        found = []
        for state in members:
            if self.inner is None:
                features = functional_call(self.encoder, state["encoder"], x)
                found.append(functional_call(self.head, state["head"], features))
            else:
                with rolled_back(self.inner, state):
                    found.append(self.inner(x))
        return torch.stack([one.reshape(len(x), -1).float() for one in found], dim=1).squeeze(2)

    def as_if_new(self, rows: Rows, held_out: Tensor) -> tuple[Tensor, Tensor]:
        """Log-odds from one fold's model each, narrowed to the spread of all the models' mean.

        No row is new to all of them, so they are compared on rows that are each made of two. It
        also gives the log-odds of those.
        """

        def of_mixed(x: Tensor) -> Tensor:
            mixed = x.where(torch.rand_like(x) < 0.5, x[torch.randperm(len(x))])
            return self._raw_scores(mixed, self.scorers[-1]["members"])

        by_member = self.scores_of(rows, of_mixed)
        together, alone = by_member.mean(1).var(0).sum(), by_member.var(0).mean(0).sum()
        narrowed = held_out.mean(0).lerp(held_out, (together / alone).nan_to_num(1).sqrt())
        return narrowed, self._calibrated(by_member.mean(1), -1)

    def _calibrated(self, scores: Tensor, scorer: int) -> Tensor:
        """Without a calibration, they are class-balanced logits that lack only the prior."""
        kept = self.scorers[scorer]
        slope, intercept = kept.get("calibration") or (1.0, log_prior(kept["base_rate"]))
        logits: Tensor = slope * scores + intercept
        return logits

    def frozen_log_odds(self, x: Tensor, scorer: int) -> Tensor:
        """Of the label given x, by one of `scorers`."""
        members = self.scorers[scorer]["members"]
        return self._calibrated(self._raw_scores(x, members).mean(1), scorer)


class _InColumns(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.module(x)
        return logits.view(len(x), -1)


def _as_logits(scorer: nn.Module | Callable[..., nn.Module]) -> Any:
    """As an encoder, whose features are the scorer's logits."""
    if isinstance(scorer, nn.Module):
        return _InColumns(scorer)
    return lambda n_features: _InColumns(scorer(n_features))


def _needs_over(own: Needs, scorer: Strategy) -> Needs:
    """A correction's, with those of its scorer added."""
    theirs = scorer.needs
    if theirs.offline or theirs.task_at_prediction or theirs.group_at_prediction:
        raise ConfigError(
            f"{type(scorer).__name__} cannot be a scorer, which must meet tasks "
            "in turn and predict from x alone."
        )
    limits = [one.max_groups for one in (own, theirs) if one.max_groups is not None]
    return replace(
        own,
        later_labels="required" if theirs.later_labels == "required" else own.later_labels,
        targets=tuple(target for target in own.targets if target in theirs.targets),
        max_groups=min(limits, default=None),
        # Its states may hold rows, which nothing may upload.
        weights=(
            *(n for n in own.weights if n != "scorers"),
            *(f"inner.{n}" for n in theirs.weights),
        ),
        **{n: getattr(own, n) and getattr(theirs, n) for n in ("ddp", "resumable", "pixels")},
        **{
            n: max(getattr(own, n), getattr(theirs, n))
            for n in ("min_task_groups", "min_task_rows")
        },
    )
