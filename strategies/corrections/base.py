"""What the corrections share: a scorer's log-odds in each task, and the gap to aim for."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.func import functional_call

from lifelong_fair import (
    ConfigError,
    Encoder,
    Fit,
    Needs,
    Objective,
    Report,
    Rows,
    Schema,
    Scorer,
    Step,
    mlp,
    state_bytes,
)

from ..common.classifier import SMALL_TASK_ROWS
from ..common.decisions import probabilities
from ..common.gaps import BUDGET_SHARE, BUDGET_SHARES, GapMeter
from ..common.memory import shed_rows, stores_of
from ..common.soft_labels import SoftLabels, in_sets, of_own_group
from .calibration import ABSENT_CLASS, TILT, class_rates, gains, offset_if_extrapolating
from .quota import HeldRate, Quota
from .scoring import FOLDS, Scoring, weights_of
from .solver import cheapest_multipliers, shift

Share = Annotated[float, Field(ge=0, le=1)]
Rule = dict[str, Any]
# Under a memory limit, kept rows give way until they take this much of what scorers and rules do.
ROWS_TO_RULES = 1 / 3


def gain_by(rule: Rule, logits: Tensor) -> Tensor:
    """Only a rule for an approval rate has a cut."""
    gain = gains(logits, rule["threshold"], rule["tilt"])
    return gain - rule["cut"] if "cut" in rule else gain


def _places(rows: Rows, scores: Tensor) -> Tensor:
    """Ranks by `scores`, in which rows tie only if they have the same features."""
    marks = rows.map(lambda x: (x * torch.arange(1, x.shape[1] + 1).double().sin()).sum(1))
    ordered, order = marks.sort(stable=True)
    first_equal = order[torch.searchsorted(ordered, marks)]
    return scores.argsort(dim=0).argsort(dim=0)[first_equal].float()


class Corrected(Scoring):
    """Keeps no rows. A task's rule is frozen once learned, with the scorer it was fitted to.

    Parameters
    ----------
    fairness_weight
        The share of each task's gap to close; 0 leaves the scorer as it is.
    budget_share
        The gap to aim for on new rows, in budgets.
    tolerance
        The gap to aim for, whatever the budget.
    adaptation
        How far the threshold follows a task's estimated positive rate; 0 keeps the scorer's.
    """

    version = 2
    needs = Needs(
        task_at_prediction=True, objective=True, approval_rate=True, weights=("scorers", "rules")
    )
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"budget_share": BUDGET_SHARES}
    implied_options = Scoring.implied_options | {"budget_share": BUDGET_SHARE}
    budget_share = BUDGET_SHARE

    def __init__(
        self,
        fairness_weight: Share = 1.0,
        tolerance: Share | None = None,
        adaptation: Share = 1.0,
        encoder: Encoder = mlp,
        batches: PositiveInt = 500,
        epochs: PositiveInt = 40,
        batch_size: PositiveInt = 256,
        learning_rate: PositiveFloat = 3e-3,
        weight_decay: NonNegativeFloat = 1.0,
        small_task_rows: NonNegativeInt = SMALL_TASK_ROWS,
        budget_share: NonNegativeFloat = BUDGET_SHARE,
        scorer: Scorer = None,
        folds: PositiveInt = FOLDS,
    ) -> None:
        super().__init__(encoder, epochs, batch_size, learning_rate, small_task_rows)
        self.fairness_weight, self.adaptation = fairness_weight, adaptation
        self.tolerance, self.budget_share = tolerance, budget_share
        self.batches, self.weight_decay, self.folds = batches, weight_decay, folds
        self.use_scorer(scorer)
        if tolerance is not None:
            if budget_share != BUDGET_SHARE:
                raise ConfigError(
                    "Give a tolerance or a budget_share: each sets the gap to aim for."
                )
            if type(self).search_space is Corrected.search_space:
                vars(self)["search_space"] = {"fairness_weight": (0.7, 0.8, 0.9, 1.0)}

    def build(self, schema: Schema) -> None:
        super().build(schema)
        goal = schema.objective
        self.criterion, self.n_groups = goal.criterion, schema.n_groups
        self.rules: dict[int, Rule] = {}
        self.quota = Quota.of(goal)
        if self.quota and getattr(self.inner, "answers_at_random", False):
            raise ConfigError(
                f"{type(self.inner).__name__} answers at random, so its scores do not say who is "
                "best. Choose another scorer, or leave out --approval-rate."
            )
        self.soft_labels = SoftLabels(schema) if goal.criterion.needs_labels else None
        share = self.share_of_budget()
        self.aim = share * goal.budget if self.tolerance is None else self.tolerance

    def share_of_budget(self) -> float:
        return self.budget_share

    def learn(self, step: Step, fit: Fit) -> Report:
        step = step.completed()
        rule, logits = self.rule_for(step, fit)
        if self.quota:
            rule["cut"] = self.quota.cut_for(gain_by(rule, logits))
        rule |= self.fit_correction(step.rows, gain_by(rule, logits), fit)
        self._hold_rate(step.rows, rule, logits)
        return {"threshold": rule["threshold"]}

    def make_room(self, excess: int) -> None:
        before, frozen = state_bytes(self), state_bytes([self.scorers, self.rules])
        spare = state_bytes([self.inner, stores_of(self)]) - int(ROWS_TO_RULES * frozen)
        if spare > 0:
            self._shed_rows(min(excess, spare))
        if state_bytes(self) == before and not self._shed_a_model():
            self._shed_rows(excess)

    def _shed_rows(self, excess: int) -> None:
        """The scorer's and its own, in proportion."""
        theirs, own = state_bytes(self.inner), state_bytes(stores_of(self))
        if self.inner is not None:
            self.inner.make_room(math.ceil(excess * theirs / max(1, theirs + own)))
        if own:
            shed_rows(self, math.ceil(excess * own / (theirs + own)), self.scores_of_kept)

    def scores_of_kept(self, x: Tensor) -> Tensor:
        """For a correction that keeps rows."""
        raise NotImplementedError

    def _shed_a_model(self) -> bool:
        """The one whose loss costs least, and of those the oldest. Gives whether there was any."""
        if self._shed_an_unused_scorer():
            return True
        if folded := [scorer for scorer in self.scorers if scorer["members"][1:]]:
            # Its calibration was fitted to the scores of single members, so it still holds.
            folded[0]["members"] = folded[0]["members"][-1:]
        elif self.scorers[1:]:
            self._remove_scorer(0)
            self.refit_to_scorers()
        elif self.needs.task_at_prediction and len(self.rules) > 1:
            del self.rules[next(iter(self.rules))]
        else:
            return False
        return True

    def _shed_an_unused_scorer(self) -> bool:
        used = {rule["scorer"] for rule in self.rules.values()}
        if unused := [at for at in range(len(self.scorers) - 1) if at not in used]:
            self._remove_scorer(unused[0])
        return bool(unused)

    def _remove_scorer(self, at: int) -> None:
        """Its tasks go to the next one."""
        del self.scorers[at]
        for rule in self.rules.values():
            rule["scorer"] -= rule["scorer"] > at

    def refit_to_scorers(self) -> None:
        """Some tasks have been given another scorer. Only kept rows can tell what that changes."""

    def _hold_rate(self, rows: Rows, rule: Rule, logits: Tensor) -> None:
        """Refuses a rate that new rows cannot meet, and moves a cut that they would miss it by."""
        if not self.quota:
            return
        if not self.was_taught:
            self.quota.require_within_reach(gain_by(rule, logits))
            return
        # The folds' own scores tie more often than their mean, and part rows that are the same.
        narrowed, of_mixed = self.as_if_new(rows, logits)
        self.quota.require_within_reach(gain_by(rule, of_mixed))
        self.quota.require_within_reach(_places(rows, logits))

        def corrections(packed: Tensor) -> Tensor:
            x, group = packed[:, :-1], packed[:, -1].long()
            told = {"task": rows.task[:1].expand(len(x))} if self.needs.task_at_prediction else {}
            told |= {"group": group} if self.needs.group_at_prediction else {}
            scores: Tensor = self(x, **told)
            return scores - gain_by(rule, self.log_odds(x, rule))

        added = self.scores_of(rows.with_features(rows.group[:, None].float()), corrections)
        scores = gain_by(rule, narrowed) + added
        if abs(self.quota.share(scores) - self.quota.rate) > Objective.rate_tolerance:
            rule["cut"] = rule.get("cut", 0) + self.quota.cut_for(scores)

    def rule_for(self, step: Step, fit: Fit) -> tuple[Rule, Tensor]:
        """The task's rule, as yet uncorrected, and its rows' log-odds as if they were new."""
        self.note_classes(step)
        logits = self.learn_scorer(step, fit)
        scorer = self.scorers[-1]
        if self.soft_labels and step.labelled:
            self.soft_labels.learn(step.rows, logits, fit)
        if self.soft_labels and "soft_labels" not in scorer:
            scorer["soft_labels"] = weights_of(self.soft_labels)
        known = scorer["base_rate"]
        offset = offset_if_extrapolating(logits, known)
        # Balanced accuracy is highest when the threshold is the task's own positive rate.
        estimated = probabilities(logits + offset).mean(0)
        rate = known + self.adaptation * (not self.was_taught) * (estimated - known)
        labels = step.rows.y[step.rows.has_label]
        if rate.ndim and step.labelled and (known[labels.long()] <= ABSENT_CLASS).all():
            # No scorer can be trained on a class alone. The task's rule is to give that class,
            # by twice the change of prior, since the scorer has also learned to rule it out.
            rate = torch.as_tensor(class_rates(labels, self.n_classes))
            offset = 2 * (rate.log() - known.log())
        rule: Rule = {"scorer": len(self.scorers) - 1, "offset": offset, "tilt": TILT}
        rule |= {"threshold": rate if rate.ndim else float(rate), "labelled": step.labelled}
        self.rules[step.task] = rule
        return rule, logits + offset

    @torch.no_grad()
    def label_log_odds(self, rows: Rows) -> Tensor:
        logits = self.scores_of(rows, partial(self.frozen_log_odds, scorer=-1))
        logits = logits + offset_if_extrapolating(logits, self.scorers[-1]["base_rate"])
        if not (soft_labels := self.soft_labels):
            return logits
        packed, width = rows.with_features(logits.view(len(rows), -1)), self.n_scores
        by_group = packed.map(lambda x: soft_labels(x[:, :-width], x[:, -width:].squeeze(1)))
        return of_own_group(by_group, rows.group)

    def log_odds(self, x: Tensor, rule: Rule) -> Tensor:
        logits: Tensor = self.frozen_log_odds(x, rule["scorer"]) + rule["offset"]
        return logits

    def set_probabilities(self, x: Tensor, rule: Rule, logits: Tensor | None = None) -> Tensor:
        """By row, group and set of rows: how likely the row is to be in it, if of that group."""
        if not self.soft_labels:
            return x.new_ones(len(x), self.n_groups, 1)
        inputs = x, self.log_odds(x, rule) if logits is None else logits
        weights = self.scorers[rule["scorer"]]["soft_labels"]
        return in_sets(
            functional_call(self.soft_labels, weights, inputs).softmax(2), self.criterion
        )

    def sets_of(self, rows: Rows, rule: Rule) -> tuple[Tensor, Tensor]:
        """Their `set_probabilities`, and those of their own group, or the truth if it is known."""
        with torch.no_grad():
            likely = rows.map(partial(self.eval().set_probabilities, rule=rule))
        own = of_own_group(likely, rows.group)
        if self.soft_labels:
            truth = torch.stack(self.criterion.masks(rows.y, self.n_classes), dim=1).float()
            own = truth.where(rows.has_label.unsqueeze(1), own)
        return likely, own

    def multipliers_for(
        self, rows: Rows, gain: Tensor, posterior: Tensor, groups: list[int]
    ) -> Rule:
        """What `shift_by` needs for one task. `posterior` is each row's P(s | x), for every s."""
        likely, own = self.sets_of(rows, rule := self.rules[int(rows.task[0])])
        sizes = rows.group.bincount(minlength=self.n_groups).float().unsqueeze(0)
        alone = Rows(rows.held, rows.y, rows.group, 0 * rows.task)
        meter = GapMeter(alone, own, sizes, sizes, self.criterion.compares_recalls(self.n_classes))
        shares = meter.sizes[0, groups].clamp(min=1) / len(rows)
        leanings = (posterior.unsqueeze(2) * likely)[:, groups] / shares
        cells = torch.tensor([(0, group) for group in groups])
        evenly = torch.full((len(rows),), 1 / len(rows))
        held = HeldRate(self.quota, evenly) if self.quota else None
        found = cheapest_multipliers(
            gain, evenly, leanings, cells, meter, self.aim, self.fairness_weight, held
        )
        if found is None:
            return {}
        more = {"cut": rule["cut"] + held.cut} if held else {}
        return {"groups": groups, "set_shares": shares, "multipliers": found, **more}

    def shift_by(self, rule: Rule, x: Tensor, posterior: Tensor) -> Tensor:
        joint = posterior.unsqueeze(2) * self.set_probabilities(x, rule)
        return shift(joint[:, rule["groups"]] / rule["set_shares"], rule["multipliers"])

    def forward(self, x: Tensor, task: Tensor, **declared: Tensor) -> Tensor:  # type: ignore[override]
        scores = x.new_zeros(len(x), self.n_scores).squeeze(1)
        for number in task.unique().tolist():
            # A task that has not arrived yet, or whose rule made room, borrows the first rule.
            rule, mine = self.rules.get(number, next(iter(self.rules.values()))), task == number
            gain = gain_by(rule, self.log_odds(x[mine], rule))
            seen = {name: values[mine] for name, values in declared.items()}
            scores[mine] = gain - self.correction(rule, x[mine], **seen)
        return scores

    def represent(self, x: Tensor, **_: Tensor) -> Any:
        """None: the decisions are corrected, and the scorer's features are not."""
        return None

    def fit_correction(self, rows: Rows, gain: Tensor, fit: Fit) -> Rule:
        """What `correction` needs to even out this task's rates."""
        raise NotImplementedError

    def correction(self, rule: Rule, *inputs: Any, **declared: Any) -> Tensor:
        """What to take off each row's gain."""
        raise NotImplementedError
