"""Avalanche's strategies and plugins through the adapter, and the baselines made of them."""

import inspect
from functools import cache

import avalanche.training
import numpy as np
import pandas as pd
import pytest
import torch
from avalanche.benchmarks.utils import DataAttribute
from avalanche.core import BasePlugin, SupervisedPlugin
from avalanche.training import plugins as avalanche_plugins
from avalanche.training.templates import BaseTemplate

import lifelong_fair as lf
from lifelong_fair.cli.main import main
from lifelong_fair.strategies.avalanche_adapter import AvalancheAdapter, AvalancheBase
from lifelong_fair.strategies.avalanche_parts import steps
from lifelong_fair.strategies.avalanche_parts.mends import ace_loss
from support import months, new_classes, slow, slow_but, stripes

BASELINES = ["replay", "der", "er_ace", "gdumb", "icarl"]
ROLES = {"label": "y", "sensitive": "group", "task": "task", "target": "classes"}
SEEN = ROLES | {"labelled": "all", "scored": "seen", "probes": False}
BRIEF = {"epochs": 3, "learning_rate": 0.03}
# A task with no new class is not trained at length, so it needs smaller batches.
MONTHLY = BRIEF | {"batch_size": 32, "small_task_rows": 0}
MONTHS = {"label": "y", "sensitive": "sex", "task": "month", "probes": False}


def run(strategy, data=None, **options):
    return lf.run(
        data=new_classes(60) if data is None else data, strategy=strategy, **SEEN | options
    )


def adapter(template="Naive", arguments=None, **options):
    return AvalancheAdapter(f"avalanche.training:{template}", arguments, **BRIEF | options)


def scores(result):
    return result.predictions.filter(regex="^score").to_numpy()


def is_idle(result):
    return bool(result.record["steps"][-1]["report"].get("same_as_naive"))


@cache
def naive(**options):
    return run({"name": "naive"} | BRIEF | options)


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_beats_fine_tuning_and_counts_its_rows(name):
    result = run({"name": name, "memory": 30} | BRIEF)
    assert result.metrics["balanced_accuracy"] > naive().metrics["balanced_accuracy"] + 0.1
    assert result.record["kept_rows"] == 30
    assert not is_idle(result)


def test_a_measurement_that_parts_only_the_first_classes_is_no_copy_of_the_label():
    rows = new_classes(200)
    first = rows["y"].where(rows["task"] == 0, np.arange(len(rows)) % 2)
    assert lf.load_stream(data=rows.assign(x0=rows["x0"] + 30 * first), **SEEN).tasks
    with pytest.raises(lf.DataError, match="can be read off 'x0'"):
        lf.load_stream(data=rows.assign(x0=first), **SEEN)


def apart(sizes):
    """Classes that lie far apart. The first two make the first task, and each other its own."""
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(len(sizes)), sizes)
    frame = pd.DataFrame(random.normal(size=(len(y), 4)) + 5 * np.eye(4)[y]).add_prefix("x")
    return frame.assign(y=y, group=np.arange(len(y)) % 2, task=np.maximum(y - 1, 0))


@pytest.mark.parametrize("name", slow_but(["naive", *BASELINES], "der"))
def test_with_its_defaults_it_learns_a_late_class_from_a_small_task_of_its_own(name):
    strategy = {"name": name} | ({"memory": 60} if name == "icarl" else {})
    rows = run(strategy, apart([300, 300, 60]), scored="end", vouch=["x0", "x1", "x2"]).predictions
    recalls = (rows["prediction"] == rows["label"]).groupby(rows["label"]).mean()
    assert recalls[2] > 0.8
    assert name == "naive" or recalls.min() > 0.8


@pytest.mark.parametrize("name", slow_but(BASELINES, "der"))
def test_it_fills_a_memory_limit_with_pixels_as_bytes(name):
    images, strategy = stripes(900, classes=4), {"name": name} | BRIEF | {"epochs": 1}
    images["data"]["task"] = images["data"]["label"] // 2
    strategy["encoder"] = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 8))
    networks = (2 if name in ("gdumb", "icarl") else 1) * 4 * 769 * 8
    limit = networks + 60 * 768
    record = lf.run(images, strategy, labelled="all", probes=False, memory=limit).record
    assert record["state_bytes"] <= limit
    assert 45 <= record["kept_rows"] < 60


@pytest.mark.parametrize("name", slow_but(BASELINES, "er_ace"))
@pytest.mark.parametrize("labels_of", ["approved", slow(0.02)])
def test_under_a_delay_its_experiences_are_numbered_in_turn(name, labels_of, monkeypatch):
    numbers = []
    monkeypatch.setattr(
        steps.Feeding,
        "after_training_exp",
        lambda _, learner, **__: numbers.append(learner.experience.current_experience),
        raising=False,
    )
    late = {"label_delay": 2, "labels_of": labels_of, "scored": "live", "favourable": "1"}
    strategy = {"name": name, "memory": 24} | MONTHLY
    result = lf.run(data=months(6), strategy=strategy, **MONTHS, **late)
    assert numbers == [0, 1, 2, 3]
    assert result.metrics["auc"] > 0


@pytest.mark.slow
def test_icarl_learns_from_the_labels_of_a_class_that_comes_again():
    rows = months(6, 150).query("month > 1")
    result = lf.run(
        data=rows, strategy={"name": "icarl", "memory": 20} | MONTHLY, labelled="all", **MONTHS
    )
    assert result.per_task.loc["5", "auc"] > 0.8


@pytest.mark.parametrize(
    ("template", "arguments"),
    [
        ("DER", {"mem_size": 12}),
        slow("ER_ACE", {"mem_size": 12, "batch_size_mem": 32}),
        slow("MIR", {"mem_size": 30, "subsample": 20, "batch_size_mem": 10}),
    ],
)
def test_the_second_task_replays_a_buffer_however_small(template, arguments):
    rows = run(adapter(template, arguments)).predictions.query(
        "step == step.min() + 1 and label < 2"
    )
    assert (rows["prediction"] == rows["label"]).mean() > 0.4


def test_synaptic_intelligence_holds_the_weights_that_mattered():
    def first_task_auc(strength):
        strategy = adapter("SynapticIntelligence", {"si_lambda": strength}, **MONTHLY)
        result = lf.run(
            data=months(4, 300).query("month > 1"), strategy=strategy, **MONTHS, labelled="all"
        )
        return result.per_task.loc["2", "auc"], is_idle(result)

    (held, is_held_idle), (free, is_free_idle) = first_task_auc(1e4), first_task_auc(0)
    assert held > 0.8 > 0.3 > free
    assert (is_held_idle, is_free_idle) == (False, True)


def test_er_ace_has_avalanche_s_loss_and_stays_finite():
    logits, y = torch.arange(24.0).view(6, 4).sin(), torch.tensor([1, 3, 3, 1, 1, 3])
    theirs, rest = avalanche.training.ACECriterion(), (y, logits.flip(0), y - 1)
    assert ace_loss(logits, *rest) == pytest.approx(theirs(logits, *rest))
    assert ace_loss(500 * logits, *rest).isfinite()


class OnlyDraws(SupervisedPlugin):
    """It moves the shuffling on, so its bits are not those of Naive's run."""

    def before_training_exp(self, strategy, **_):
        torch.rand(1)


def test_a_method_that_does_nothing_is_named_even_if_its_bits_differ(caplog):
    result = run(adapter(plugins=[OnlyDraws]))
    assert not np.array_equal(scores(result), scores(naive()))
    assert is_idle(result)
    assert caplog.text.count("has changed nothing") == 1
    assert not is_idle(naive())


class Shifts(SupervisedPlugin):
    def after_eval_forward(self, strategy, **_):
        strategy.mb_output = strategy.mb_output + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plugins": [Shifts]}, "scores would not be its own"),
        ({"arguments": {"model": torch.nn.Linear(4, 6)}}, "scores would not be its own"),
        ({"template": "JointTraining"}, "all tasks at once"),
        ({"template": "GEM"}, r"patterns_per_exp.*--strategy\.arguments"),
        ({"plugins": ["avalanche.training.plugins:EWCPlugin"]}, r"ewc_lambda.*--strategy\.plugins"),
        ({"template": "DER", "multi_head": True}, "may not serve multi_head"),
    ],
)
def test_what_cannot_run_gets_a_message(options, message):
    with pytest.raises(lf.LifelongFairError, match=message):
        run(adapter(**options))


@pytest.mark.slow
def test_a_correction_s_folds_are_refused_since_a_copy_has_no_buffer():
    strategy = {"name": "parity_shift", "scorer": {"name": "replay"} | MONTHLY}
    options = MONTHS | {"data": months(3), "labelled": "all"}
    with pytest.raises(lf.ConfigError, match=r"--strategy\.folds 1"):
        lf.run(strategy=strategy, **options)
    assert lf.run(strategy=strategy | {"folds": 1}, **options).strategy.inner.kept_rows() > 150


@pytest.mark.slow
def test_a_plugin_is_named_on_the_command_line_and_recorded_by_its_path(tmp_path):
    words = ["run", "--benchmark", "synthetic", "--benchmark.rows", "200", "--labelled", "all"]
    words += ["--strategy", "lifelong_fair.strategies.avalanche_adapter:AvalancheAdapter"]
    plugins = '[["avalanche.training.plugins:ReplayPlugin", {"mem_size": 24}]]'
    words += ["--strategy.plugins", plugins, "--strategy.small_task_rows", "0", "--no-probes"]
    assert not main([*words, "--out", str(tmp_path)])
    record = lf.load_result(tmp_path).record
    assert record["kept_rows"] == 24
    path = "avalanche.training.plugins.replay:ReplayPlugin"
    assert record["config"]["strategy"]["plugins"] == [[path, {"mem_size": 24}]]


class Noting(SupervisedPlugin):
    """Asks for each row's group, and doubles the features of the second task."""

    def __init__(self, batches):
        self.note = batches.append

    def before_train_dataset_adaptation(self, strategy, **_):
        data = strategy.experience.dataset
        groups = DataAttribute(list(data.sensitive), "sensitive", use_in_getitem=True)
        data = data.update_data_attribute("sensitive", groups)
        if strategy.experience.current_experience == 2:
            data = data.replace_current_transform_group(lambda x: 2 * x)
        strategy.experience.dataset = data

    def before_forward(self, strategy, **_):
        self.note(torch.column_stack(strategy.mbatch))


def test_whole_batches_and_copied_buffers_hold_what_avalanche_s_own_would(monkeypatch):
    def batches():
        class Noted(AvalancheBase):
            def create(self, **common):
                return avalanche.training.Replay(mem_size=40, plugins=[Noting(noted)], **common)

        noted = []
        run(Noted(epochs=1, batch_size=500, multi_head=True), new_classes(30, 8))
        return torch.cat(noted)

    ours = batches()
    for name in ("read_whole_batches", "cut_loose"):
        monkeypatch.setattr(steps, name, lambda _: None)
    assert ours.equal(batches())
    assert ours[:, -1].unique().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "name", slow_but(["naive", "replay", "ewc", "lwf", "er_ace", "gdumb"], "lwf")
)
def test_with_a_head_for_each_task_it_learns_tasks_whose_labels_conflict(name, tmp_path):
    rows = months(4, 300).query("month > 1")
    strategy = {"name": name, "multi_head": True} | MONTHLY
    result = lf.run(data=rows, strategy=strategy, out=tmp_path, labelled="all", **MONTHS)
    assert result.record["needs"]["task_at_prediction"]
    assert result.per_task["auc"].min() > 0.8
    again = lf.load(tmp_path).predict(rows)["score"].to_numpy()[result.predictions["row"]]
    assert again == pytest.approx(result.predictions["score"].to_numpy(), abs=1e-5)


@pytest.mark.slow
def test_a_task_incremental_run_predicts_among_the_task_s_classes():
    result = run(adapter(multi_head=True))
    assert (result.predictions["prediction"] // 2 == result.predictions["label"] // 2).all()
    assert result.metrics["chance"] == pytest.approx(0.5)
    assert result.metrics["balanced_accuracy"] > 0.75


def exported(module, base):
    named = vars(module).items()
    return sorted(name for name, one in named if inspect.isclass(one) and issubclass(one, base))


TEMPLATES = {*exported(avalanche.training, BaseTemplate), "OnlineNaive"} - {"Naive"}
PLUGINS = set(exported(avalanche_plugins, BasePlugin)) - {"SupervisedPlugin"}
NEEDED = {
    "ewc_lambda": 100,
    "si_lambda": 100,
    "lambda_e": 1,
    "alpha": 1,
    "temperature": 2,
    "patterns_per_exp": 20,
    "patterns_per_experience": 20,
    "memory_strength": 0.5,
    "sample_size": 20,
    "mem_size": 40,
    "memory_size": 24,
    "subsample": 20,
    "batch_size_mem": 8,
}
REFUSED = {
    *("AR1", "ExpertGateStrategy", "LearningToPrompt", "PNNStrategy", "PackNet", "OnlineNaive"),
    *("AETraining", "VAETraining", "JointTraining", "GenerativeReplay", "GenerativeReplayPlugin"),
    *("BiC", "BiCPlugin", "CoPE", "CoPEPlugin", "EarlyStoppingPlugin", "LRSchedulerPlugin"),
    *("CurrentDataFeCAMUpdate", "FeCAMOracle", "MemoryFeCAMUpdate"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(TEMPLATES | PLUGINS))
def test_all_that_avalanche_exports_acts_or_is_refused(name, tmp_path):
    code = getattr(avalanche_plugins if name in PLUGINS else avalanche.training, name)
    parameters = inspect.signature(getattr(code, "__init__", code)).parameters.values()
    own = {p.name: NEEDED[p.name] for p in parameters if p.default is p.empty and p.name in NEEDED}
    own |= {"n_inner_steps": 1} if name == "MER" else {}
    brief = {"epochs": 1 if name in ("MER", "RARPlugin") else 2}
    if name.startswith("GSS"):  # It scores a batch against whole batches of its memory.
        brief = {"epochs": 1, "batch_size": 20}
    strategy = (
        adapter(plugins=[(code, own)], **brief) if name in PLUGINS else adapter(name, own, **brief)
    )
    if name in REFUSED:
        with pytest.raises(lf.ConfigError, match=name):
            run(strategy)
        return
    result = run(strategy, out=tmp_path)
    # It only serves GenerativeReplayPlugin.
    assert is_idle(result) == (name == "TrainGeneratorAfterExpPlugin")
    assert is_idle(result) == np.array_equal(scores(result), scores(naive(**brief)))
    last = result.predictions.query("step == step.max()")
    again = lf.load(tmp_path, trust_code=True).predict(new_classes(60))["prediction"]
    assert again.to_numpy()[last["row"]].tolist() == last["prediction"].tolist()
