"""Subclasses as they were written before there was an audit memory."""

import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.strategies.adversarial_debiasing import AdversarialDebiasing
from lifelong_fair.strategies.adversarial_representation import Laftr
from lifelong_fair.strategies.common import Rehearsing
from lifelong_fair.strategies.common.adversaries import frozen
from lifelong_fair.strategies.fairl import Fairl
from lifelong_fair.strategies.faruli import FaRULi
from support import SMALL, quick


class OwnAudits(AdversarialDebiasing):
    def audits(self, step, count):
        sides = [step.rows, self.labelled.rows] if step.index else [step.rows]
        size = self.batch_size // len(sides)
        return [lf.Batches.balanced(rows, rows.group, size, count) for rows in sides]


class AsksItsAdversary(Laftr):
    def training_step(self, batch, batch_index):
        z = self.represent(batch[0].x)
        assert torch.equal(self.adversary(z), frozen(self.adversary, z))
        return super().training_step(batch, batch_index)


class UnpacksItsBatch(FaRULi):
    def loss(self, batch):
        assert len(batch) <= 2
        return super().loss(batch)


class OwnDiscriminator(Fairl):
    def add_task(self, task):
        self.discriminator = torch.nn.Sequential(lf.mlp(8, 32), torch.nn.Linear(32, 8))


class OwnLearn(Laftr):
    def learn(self, step, fit):
        Rehearsing.__dict__["learn"](self, step, fit)


def run(parent, **options):
    return lf.run(SMALL | {"tasks": 2}, quick(parent) | options, probes=False)


@pytest.mark.parametrize(
    ("cls", "parent"),
    [
        (OwnAudits, "adversarial_debiasing"),
        (AsksItsAdversary, "laftr"),
        (OwnLearn, "laftr"),
        (UnpacksItsBatch, "faruli"),
        (OwnDiscriminator, "fairl"),
    ],
)
def test_it_runs_as_its_parent_does_without_a_memory_and_says_so(cls, parent):
    result = run(parent, name=cls)
    assert result.predictions.equals(run(parent, gap_memory=0).predictions)
    assert result.config["strategy"]["gap_memory"] == 0
    assert "so it keeps no audit memory" in result.record["notices"][-1]


def test_one_that_asks_for_the_memory_or_only_wraps_learn_is_its_parent():
    class Asks(FaRULi):
        gap_memory = 8000

        def loss(self, batch):
            return super().loss(batch)

    class Wraps(FaRULi):
        def learn(self, step, fit):
            return super().learn(step, fit)

    parent = run("faruli")
    for cls in (Asks, Wraps):
        result = run("faruli", name=cls)
        assert result.predictions.equals(parent.predictions)
        assert "audit memory" not in str(result.record["notices"])


def test_a_constructor_or_a_flag_settles_it_without_a_warning():
    class Fixes(OwnAudits):
        def __init__(self, **options):
            super().__init__(gap_memory=0, **options)

    class Smaller(Laftr):
        def __init__(self, gap_memory: int = 40, **options):
            super().__init__(gap_memory=gap_memory, **options)

        def training_step(self, batch, batch_index):
            return super().training_step(batch, batch_index)

    for cls, options, kept in ((Fixes, {}, 0), (Smaller, {}, 40), (Smaller, {"gap_memory": 0}, 0)):
        result = run("laftr", name=cls, **options)
        assert result.config["strategy"]["gap_memory"] == result.strategy.gap_memory == kept
        assert "audit memory" not in str(result.record["notices"])


def test_a_correction_passes_on_its_scorers_warning():
    result = run("blind_shift", scorer=quick("laftr") | {"name": AsksItsAdversary})
    assert "AsksItsAdversary has its own training_step" in result.record["notices"][-1]
