"""A subclass does what it appears to do, and its record says what ran."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.strategies.faruli import FaRULi
from lifelong_fair.strategies.gap_replay import GapReplay
from lifelong_fair.strategies.source_only import SourceOnly
from support import QUICK_FARULI, ROLES, SMALL, Linear, applicants, slow

STREAM = SMALL | {"tasks": 2}
QUICK = {key: value for key, value in QUICK_FARULI.items() if key != "name"}


class ByAttribute(FaRULi):
    domain_weight = 0


class ByArgument(FaRULi):
    def __init__(self, **options):
        super().__init__(**options | {"domain_weight": 0.0})


class ByKeyword(FaRULi):
    def __init__(self, **options):
        super().__init__(domain_weight=0.0, **options)


class ByAssignment(FaRULi):
    def __init__(self, **options):
        super().__init__(**options)
        self.domain_weight = 0.0


class ByDefault(FaRULi):
    def __init__(self, domain_weight: float = 0.0, **options):
        super().__init__(domain_weight=domain_weight, **options)


class Grandchild(ByAttribute):
    pass


def run(cls, out=None, **options):
    return lf.run(STREAM, {"name": cls, **QUICK, **options}, probes=False, out=out)


@cache
def parent_run(**options):
    return run(FaRULi, **options)


@pytest.mark.parametrize(
    "cls", [ByAttribute, ByArgument, ByAssignment, *map(slow, (ByKeyword, ByDefault, Grandchild))]
)
def test_each_way_equals_the_flag_and_is_recorded(cls, tmp_path):
    result = run(cls, tmp_path)
    assert result.predictions.equals(parent_run(domain_weight=0).predictions)
    assert not result.predictions.equals(parent_run().predictions)
    assert result.config["strategy"]["domain_weight"] == 0
    assert result.record["strategy"].endswith(cls.__name__)
    assert result.record["notices"] == parent_run().record["notices"]
    for given in (cls, cls(**QUICK)):
        assert lf.load(tmp_path, strategy=given).strategy.domain_weight == 0


def test_a_flag_overrides_a_class_attribute():
    assert run(ByAttribute, domain_weight=1).predictions.equals(parent_run().predictions)


class Forgets(FaRULi):
    def __init__(self, **options):
        super().__init__()


@pytest.mark.parametrize("cls", [ByArgument, ByKeyword, ByAssignment, Forgets])
def test_an_option_that_a_constructor_would_overrule_is_refused(cls):
    with pytest.raises(lf.ConfigError, match=f"{cls.__name__} .*domain_weight"):
        lf.run(STREAM, {"name": cls, "domain_weight": 5})


def test_an_attribute_must_agree_with_its_own_constructor_and_yields_to_a_subclasss():
    class Torn(FaRULi):
        width = 8

        def __init__(self):
            super().__init__(width=4)

    class Back(ByAttribute):
        def __init__(self, **options):
            super().__init__(domain_weight=2.0, **options)

    with pytest.raises(lf.ConfigError, match="Torn sets width to 4 itself"):
        Torn()
    assert Back().domain_weight == 2


class Closed(FaRULi):
    domain_weight = 0.0

    def __init__(self):
        super().__init__(**QUICK)


def test_a_constructor_without_kwargs_takes_class_attributes_and_records_later_options(tmp_path):
    result = lf.run(STREAM, Closed, probes=False)
    assert result.predictions.equals(parent_run(domain_weight=0).predictions)
    assert list(result.config["strategy"].items())[1:] == [
        ("gap_memory", 8000),
        ("image_rounds", 3),
    ]
    without = Closed()
    without.gap_memory = 0
    assert lf.run(STREAM, without, probes=False, out=tmp_path).config["strategy"]["gap_memory"] == 0
    for given in (Closed, Closed()):
        assert not hasattr(lf.load(tmp_path, strategy=given).strategy, "audit")


def narrow(n_features):
    return torch.nn.Linear(n_features, 3)


def test_a_fixed_encoder_is_recorded_and_a_changed_default_is_loaded_as_it_was_given(tmp_path):
    class Narrow(SourceOnly):
        def __init__(self, **options):
            super().__init__(encoder=narrow, **{"epochs": 1, "batch_size": 8} | options)

    strategy = {"name": Narrow, "epochs": 2, "batch_size": 256}
    result = lf.run(data=applicants(), **ROLES, strategy=strategy, probes=False, out=tmp_path)
    assert result.config["strategy"]["encoder"].endswith(":narrow")
    new = {"data": applicants(99, seed=1), "task_name": "Oslo", "out": tmp_path / "more"}
    more = lf.load(tmp_path, strategy=Narrow).learn(**new)
    assert more.config["strategy"] == result.config["strategy"]


def test_overriding_a_method_changes_neither_needs_nor_defaults():
    class SameLoss(FaRULi):
        def loss(self, batch):
            return super().loss(batch)

    result, parent = run(SameLoss), parent_run()
    assert result.predictions.equals(parent.predictions)
    assert result.record["needs"] == parent.record["needs"]


class Indirect(Linear):
    """Keeps no option under its own name."""

    def __init__(self, drop: float = 0.5, sizes: tuple[int, ...] = (4,), rate: float = 0.1):
        super().__init__()
        self.save_hyperparameters("rate")
        self.made = drop, sizes


class IndirectByAttribute(Indirect):
    drop, sizes, rate = 0.0, (2, 2), 0.3


class IndirectByConstructor(Indirect):
    def __init__(self, **options):
        super().__init__(**options | {"drop": 0.0, "sizes": (2, 2)})
        self.hparams.rate = 0.3


@pytest.mark.parametrize("cls", [IndirectByAttribute, IndirectByConstructor])
def test_it_does_not_matter_how_the_parent_keeps_an_option(cls):
    result = lf.run(STREAM, cls)
    assert (*result.strategy.made, result.strategy.hparams.rate) == (0, (2, 2), 0.3)
    assert list(result.config["strategy"].values())[1:] == [0, [2, 2], 0.3]


def test_a_folder_that_misstates_an_option_is_the_same_run_and_loads(tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        misstated = dict(list(parent_run().config["strategy"].items())[1:])
        patch.setattr("lifelong_fair.runner.preparation.resolved_options", lambda _: misstated)
        run(ByKeyword, tmp_path)
    assert run(ByKeyword, tmp_path).strategy is None
    assert "has domain_weight 1.0, and the run used 0.0" in caplog.text
    for given in (ByKeyword, ByKeyword(**QUICK)):
        assert lf.load(tmp_path, strategy=given).strategy.domain_weight == 0


def test_a_constructor_may_convert_the_options_that_it_names():
    class Doubles(Linear):
        def __init__(self, learning_rate: float = 0.05):
            super().__init__(2 * learning_rate)

    class Heir(Doubles):
        def __init__(self, **options):
            super().__init__(**options)

    result = lf.run(STREAM, {"name": Heir, "learning_rate": 0.1}, probes=False)
    assert (result.config["strategy"]["learning_rate"], result.strategy.learning_rate) == (0.1, 0.2)


def test_class_attributes_reach_a_dataclass_and_a_mixin():
    @dataclass(eq=False)
    class Fields(Linear):
        drop: float = 0.5

        def __post_init__(self):
            super().__init__()

    class Mixin:
        def __init__(self, noise: float = 0.5, **options):
            super().__init__(**options)
            self.level = noise

    class Both(Mixin, Fields):
        drop = noise = 0.0

    assert (Both().drop, Both().level, Both(drop=0.1).drop, Mixin().level) == (0, 0, 0.1, 0.5)


def test_a_parent_saves_a_subclasss_hyperparameters_and_not_those_of_a_holder():
    class Saves(lf.Strategy):
        def __init__(self, rate: float = 0.1):
            super().__init__()
            self.save_hyperparameters()

    class Holds(Saves):
        def __init__(self, rate: float = 0.2, extra: int = 3):
            super().__init__(rate)
            self.inner = Saves()

    assert (Holds().hparams, Holds().inner.hparams) == ({"rate": 0.2, "extra": 3}, {"rate": 0.1})


def test_an_option_that_is_set_later_is_noted():
    class InBuild(FaRULi):
        def build(self, schema):
            self.domain_weight = 0.0
            super().build(schema)

    assert "changed domain_weight to 0.0 during the run" in run(InBuild).record["notices"][-1]


@pytest.mark.parametrize(
    ("members", "message"),
    [({"encoder": lf.mlp}, r"Odd\.encoder would hide"), ({"depth": 0}, r"0 for Odd\.depth")],
)
def test_a_class_attribute_that_cannot_work_is_refused(members, message):
    with pytest.raises(lf.LifelongFairError, match=message):
        type("Odd", (FaRULi,), members)()


def test_a_parents_search_does_not_undo_an_ablation(tmp_path, in_process):
    class Attribute(GapReplay):
        budget_share = 0

    class Argument(GapReplay):
        def __init__(self, **options):
            super().__init__(**options | {"budget_share": 0})

    short = [
        {"name": c, "first_batches": 2, "batches": 2} for c in (Attribute, Argument, GapReplay)
    ]
    runs = lf.run_grid(benchmarks=STREAM, strategies=short, seeds=1, probes=False, out=tmp_path)
    records = (lf.load_result(tmp_path / folder) for folder in runs["folder"])
    assert [one.config["strategy"]["budget_share"] for one in records] == [0, 0, 0.4, 0.9, 1.4, 2]


PLUG_IN = """
from lifelong_fair.strategies.source_only import SourceOnly
from support import Linear
class Mine(Linear):
    pass
class Other(Linear):
    def __init__(self, learning_rate: float = 0.05, extra: int = 3):
        super().__init__(learning_rate)
"""


@pytest.mark.parametrize("form", ["code/{}.py:Mine", "{}:Mine"])
def test_a_plug_in_is_found_from_any_directory_and_learn_names_what_ran(
    form, tmp_path, monkeypatch
):
    module = f"plug_in_{len(form)}"
    file = (
        tmp_path / "project" / (form.format(module).partition(":")[0].removesuffix(".py") + ".py")
    )
    file.parent.mkdir(parents=True)
    file.write_text(PLUG_IN)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path / "project")
        patch.setattr(sys, "path", [*sys.path])
        lf.run(data=applicants(), strategy=form.format(module), out=tmp_path / "run", **ROLES)
    sys.modules.pop(module, None)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    new = {"data": applicants(99, seed=1), "task_name": "Oslo"}
    same = lf.load("run", trust_code=True).learn(out="same", **new)
    assert same.record["strategy"].endswith(":Mine")
    other = lf.load("run", strategy=f"{file.relative_to(tmp_path)}:Other").learn(out="other", **new)
    assert other.record["strategy"] == other.config["strategy"]["name"] != same.record["strategy"]
    assert other.config["strategy"]["extra"] == 3
    monkeypatch.chdir(Path("same"))
    for folder, name in ((".", "Mine"), ("../other", "Other")):
        assert type(lf.load(folder, trust_code=True).strategy).__name__ == name
