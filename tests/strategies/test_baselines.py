import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

import lifelong_fair as lf
from lifelong_fair.strategies.adversarial_debiasing import debiased_gradient
from lifelong_fair.strategies.adversarial_representation import Laftr
from lifelong_fair.strategies.avalanche_adapter import AvalancheAdapter
from lifelong_fair.strategies.fairl import drift, rate_reduction
from support import (
    ROLES,
    SMALL,
    adversary_loss,
    applicants,
    quick,
    slow,
    slow_but,
)

SEEDS = st.integers(0, 10**6)
# The four largest occupations.
ADULT = {"name": "adult", "min_task_rows": 5600}
FAIR = ["adversarial_debiasing", "laftr", "alfr", "fairl", "fair_projection", "gap_replay"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", slow_but([*FAIR, "parity_shift", "group_threshold"], "laftr", "fair_projection")
)
def test_on_real_data_the_weight_lowers_the_gap_without_a_collapse(name):
    unfair, fair = (
        lf.run(ADULT, {"name": name} | weight, seed=100, probes=False)
        for weight in ({"fairness_weight": 0}, {})
    )
    assert fair.metrics["dp_gap"] < 0.6 * unfair.metrics["dp_gap"]
    assert fair.metrics["balanced_accuracy"] > 0.6
    assert not fair.record["near_constant_tasks"]


@given(SEEDS, st.floats(0, 10))
def test_the_debiased_step_never_helps_the_adversary(seed, weight):
    predictor, adversary = torch.randn(
        2, 3, 4, generator=torch.Generator().manual_seed(seed)
    ).double()
    step = debiased_gradient(predictor, adversary, weight)
    assert float((step * adversary).sum() + weight * adversary.square().sum()) == pytest.approx(
        0, abs=1e-9
    )
    assert torch.equal(debiased_gradient(predictor, 0 * adversary, weight), predictor)


def test_laftrs_adversary_loss_is_one_minus_the_gap_of_its_guess():
    h, group = torch.tensor([0.1, 0.3, 0.2, 0.9]), torch.tensor([0, 0, 0, 1])
    loss = adversary_loss(Laftr, torch.stack([1 - h, h], 1).log(), group)
    assert loss == pytest.approx(0.2 + (1 - 0.9))


def test_the_decoder_learns_only_when_it_has_weight():
    plain, decoding = (
        lf.run(SMALL, quick("laftr") | {"reconstruction_weight": w}, probes=False).strategy
        for w in (0, 1)
    )
    assert not torch.equal(plain.decoder.weight, decoding.decoder.weight)


@given(SEEDS)
def test_rate_reduction_and_drift_follow_their_definitions(seed):
    def rate(z):
        return np.log1p(z.shape[1] / (0.5 * len(z)) * np.linalg.svd(z.numpy())[1] ** 2).sum() / 2

    z, then = normalize(torch.randn(2, 30, 4, generator=torch.Generator().manual_seed(seed)), dim=2)
    classes = (torch.arange(30) < 10).long()
    expected = rate(z) - rate(z[:10]) / 3 - 2 * rate(z[10:]) / 3
    assert rate_reduction(z, classes, 3) == pytest.approx(expected, abs=1e-4)
    parts = (slice(10), slice(10, 30))
    moved = sum(
        rate(torch.cat([z[p], then[p]])) - rate(z[p]) / 2 - rate(then[p]) / 2 for p in parts
    )
    assert drift(z, then, classes) == pytest.approx(moved, abs=1e-4)
    assert drift(z, z, classes) == pytest.approx(0, abs=1e-4)


def test_mixed_precision_leaves_the_rates_as_they_are():
    generator, classes = torch.Generator().manual_seed(0), torch.arange(256) % 2
    z = normalize(1 + 0.02 * torch.randn(256, 8, generator=generator))
    exact = rate_reduction(z, classes, 2), drift(z, z.roll(1, 1), classes)
    with torch.autocast("cpu", torch.bfloat16):
        assert (rate_reduction(z, classes, 2), drift(z, z.roll(1, 1), classes)) == exact


def test_self_training_keeps_its_own_labels_for_confident_rows():
    result = lf.run(
        SMALL, {"name": "self_training", "first_batches": 60, "batches": 10}, probes=False
    )
    guessed = result.strategy.labelled.rows
    guessed = guessed[guessed.task > 0]
    assert len(guessed) == pytest.approx(0.5 * 3 * 112, abs=3)
    assert torch.equal(result.strategy(guessed.x) > 0, guessed.y == 1)


@pytest.mark.parametrize("name", slow_but(["replay", "ewc", "lwf"], "replay"))
def test_avalanches_strategies_forget_less_than_finetuning(name):
    rows = applicants(1500)
    later = rows["city"] != "Zürich"
    rows.loc[later, "hired"] = np.where(rows.loc[later, "salary"] > 45_000, "Yes", "No")

    def first_task_auc(strategy):
        options = strategy | {"epochs": 6, "batch_size": 32, "learning_rate": 0.01}
        result = lf.run(data=rows, **ROLES, strategy=options, labelled="all", probes=False)
        return result.per_task.loc["Zürich", "auc"]

    assert first_task_auc({"name": name}) > first_task_auc({"name": "finetune"}) + 0.05


@pytest.mark.parametrize(
    ("template", "arguments", "kept"),
    [
        ("Naive", {}, 0),
        slow("Cumulative", {}, 448),
        ("AGEM", {"patterns_per_exp": 20, "sample_size": 40}, 80),
    ],
)
def test_the_adapter_runs_any_template_and_counts_its_rows(template, arguments, kept):
    options = {
        "template": f"avalanche.training:{template}",
        "arguments": arguments,
        "batch_size": 32,
    }
    result = lf.run(SMALL, AvalancheAdapter(**options), labelled="all", probes=False)
    assert type(result.strategy.learner).__name__ == template
    assert result.metrics["auc"] > 0.85
    assert result.record["kept_rows"] == kept


def test_replay_keeps_as_many_rows_as_its_memory_holds():
    result = lf.run(SMALL, quick("replay") | {"memory": 50}, labelled="all", probes=False)
    assert result.record["kept_rows"] == 50
