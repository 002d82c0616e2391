"""Each part of `check` can fail."""

import itertools

import numpy as np
import pytest
import torch

import lifelong_fair as lf
from support import Linear, slow


class Quick(Linear):
    epochs = 1


class Unseeded(Quick):
    def learn(self, step, fit):
        self.layer.bias.data += np.random.default_rng().normal()


class CentresTheBatch(Quick):
    def forward(self, x):
        return super().forward(x - x.mean(0))


class StateInAClosure(Quick):
    def build(self, schema):
        super().build(schema)
        steps = itertools.count()
        self.next_step = lambda: next(steps)

    def learn(self, step, fit):
        self.layer.bias.data += self.next_step()


class StateInTheClass(Quick):
    seen = {}

    def learn(self, step, fit):
        self.seen[step.task] = len(step.rows)


class NeedsBothClasses(Quick):
    def learn(self, step, fit):
        if step.labelled:
            self.layer.bias.data += (
                step.rows.x[step.rows.y == 0].mean() * step.rows.x[step.rows.y == 1].mean()
            )


class TwoGroupsOnly(Quick):
    def learn(self, step, fit):
        torch.nn.functional.one_hot(step.rows.group, 2)


class NeedsBothGroups(Quick):
    def learn(self, step, fit):
        if len(step.rows) > 10:
            self.layer.bias.data += step.rows.x[step.rows.group == 0].mean()


class NeedsTenRows(Quick):
    def learn(self, step, fit):
        step.rows.x[:, 0].topk(10)


class CountsTasksByIndex(Quick):
    def add_task(self, task):
        self.sizes = [0] * (task + 1)

    def learn(self, step, fit):
        self.sizes[step.index] = len(step.rows)


class Misspelt(Quick):
    search_space = {"learning_rat": (0.1, 1.0)}


class TooManySettings(Quick):
    search_space = {"learning_rate": (1, 2, 3, 4, 5)}


class NoForward(lf.Strategy):
    pass


class Probabilities(Quick):
    def forward(self, x):
        return super().forward(x).sigmoid()


class StateInATorchLayer(Quick):
    needs = lf.Needs(resumable=False)

    def learn(self, step, fit):
        self.layer.shift = 0.1

    def forward(self, x):
        return super().forward(x) + getattr(self.layer, "shift", 0)


@pytest.mark.parametrize(
    ("broken", "failing"),
    [
        slow(Probabilities, "scores are logits"),
        slow(StateInATorchLayer, "a saved model predicts the same"),
        (Unseeded, "same seed, same result"),
        (CentresTheBatch, "a prediction depends on its own row alone"),
        (StateInAClosure, "save and resume lose no state"),
        slow(StateInTheClass, "save and resume lose no state"),
        slow(NeedsBothClasses, "a tiny task"),
        slow(TwoGroupsOnly, "three groups"),
        slow(NeedsBothGroups, "a task with one group"),
        slow(NeedsTenRows, "a tiny task"),
        (CountsTasksByIndex, "labels that come late"),
        slow(Misspelt, "search_space"),
        slow(TooManySettings, "search_space"),
    ],
)
def test_each_fault_fails_its_own_check_and_says_how_to_mend_it(broken, failing):
    (failure,) = [outcome for outcome in lf.check(broken, raises=False) if outcome.failed]
    assert failure.check == failing
    assert "To mend it: " in failure.detail


def slip(**members):
    return type("Slip", (Quick,), members)


def counting_labels(self, step, fit):
    if step.labelled:
        self.ones = sum(map(int, step.rows.y.tolist()))


BCE = torch.nn.functional.binary_cross_entropy_with_logits


@pytest.mark.parametrize(
    ("broken", "advice"),
    [
        (slip(forward=NoForward.forward), "Slip defines no forward(x)"),
        (slip(build=lambda self, _: None), "Create layers in build"),
        (slip(loss=lambda self, b: BCE(self(b.x).detach(), b.y)), "lost its gradient"),
        (slip(loss=lambda self, b: BCE(self(b.x), b.y, reduction="none")), "take the mean"),
        (slip(loss=lambda self, x, y: 0), "loss(batch)"),
        (slip(needs=lf.Needs(task_at_prediction=True)), "forward(x, task=)"),
        (slip(trains_without_labels=True), "y is NaN"),
        (slip(loss=lambda self, b: 1 / 0), "ZeroDivisionError: division by zero ("),
    ],
)
def test_a_slip_is_named_and_no_cause_is_guessed(broken, advice):
    (failure,) = [outcome for outcome in lf.check(broken, raises=False) if outcome.failed]
    assert advice in failure.detail
    assert "ZeroDivision" not in advice or "To mend" not in failure.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "doubt"),
    [
        ({"forward": lambda self, x: -x[:, 0] + 0 * self.layer.bias}, "A higher score must mean"),
        ({"forward": lambda self, x: x[:, 0] + 99 + self.layer.bias}, "the same prediction"),
        ({"validation_step": lambda *_: None}, "validation_step is not called"),
        (
            {"learn": counting_labels},
            "only some labels come",
        ),
    ],
)
def test_what_may_be_meant_is_a_warning(members, doubt):
    assert doubt in "".join(
        one.detail for one in lf.check(slip(**members)) if one.status == "warning"
    )


@pytest.mark.slow
def test_decisions_of_0_and_1_are_not_taken_for_probabilities():
    hard = slip(forward=lambda self, x: (x[:, 0] > 0) + 0 * self.layer.bias)
    assert {outcome.status for outcome in lf.check(hard)} == {"passed"}


@pytest.mark.slow
def test_what_is_declared_is_refused_and_does_not_fail():
    class Declared(NeedsTenRows):
        needs = lf.Needs(max_groups=2, min_task_groups=2, min_task_rows=300)

        def __init__(self, required: int):
            super().__init__()

    refused = [outcome.check for outcome in lf.check(Declared(1)) if outcome.status == "refused"]
    assert refused == ["three groups", "a task with one group", "a tiny task"]


@pytest.mark.slow
def test_a_failure_raises_in_pytest_and_exits_1_in_a_shell(cli, tmp_path):
    with pytest.raises(lf.StrategyError, match=r"(?s)test_check.py:\d+.*min_task_rows"):
        lf.check(NeedsTenRows)
    status, out, _ = cli("check", f"{__file__}:CentresTheBatch", "--strategy.learning_rate", "0.1")
    assert status == 1
    assert "FAILED  a prediction depends" in out
