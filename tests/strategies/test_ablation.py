"""A subclass does what it appears to do, and its record says what ran."""

import sys
from pathlib import Path

import pytest

import lifelong_fair as lf
from lifelong_fair.strategies.faruli import FaRULi
from lifelong_fair.strategies.gap_replay import GapReplay
from support import QUICK_FARULI, ROLES, SMALL, Linear, applicants

STREAM = SMALL | {"tasks": 3}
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


@pytest.mark.parametrize(
    "cls", [ByAttribute, ByArgument, ByKeyword, ByAssignment, ByDefault, Grandchild]
)
def test_each_way_equals_the_flag_and_is_recorded(cls, tmp_path):
    result = run(cls, tmp_path)
    assert result.predictions.equals(run(FaRULi, domain_weight=0).predictions)
    assert not result.predictions.equals(run(FaRULi).predictions)
    assert result.config["strategy"]["domain_weight"] == 0
    assert result.record["strategy"].endswith(cls.__name__)
    assert result.record["notices"] == run(FaRULi).record["notices"]
    for given in (cls, cls(**QUICK)):
        assert lf.load(tmp_path, strategy=given).strategy.domain_weight == 0


def test_a_flag_overrides_a_class_attribute_and_is_named_when_a_constructor_overrules_it(caplog):
    assert run(ByAttribute, domain_weight=1).predictions.equals(run(FaRULi).predictions)
    assert run(ByArgument, domain_weight=5).config["strategy"]["domain_weight"] == 0
    assert "sets domain_weight to 0.0 itself, so the 5.0 that it was given" in caplog.text


def test_a_class_attribute_that_a_closed_constructor_would_ignore_is_refused():
    class Small(FaRULi):
        domain_weight = 0.0

        def __init__(self):
            super().__init__(**QUICK)

    with pytest.raises(lf.StrategyError, match=r"Small\.domain_weight would have no effect"):
        Small()


def test_overriding_a_method_changes_neither_needs_nor_defaults():
    class SameLoss(FaRULi):
        def loss(self, batch):
            return super().loss(batch)

    result, parent = run(SameLoss), run(FaRULi)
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


def test_a_released_folder_that_misstates_an_option_is_the_same_run(tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr("lifelong_fair.runner.preparation.fixed_options", lambda _: {})
        run(ByArgument, tmp_path)
    assert run(ByArgument, tmp_path).strategy is None
    assert "has domain_weight 1.0, and the run used 0.0" in caplog.text


def test_a_converted_value_is_recorded_as_given():
    class Doubles(Linear):
        def __init__(self, **options):
            super().__init__(**options)
            self.learning_rate *= 2

    assert lf.run(STREAM, Doubles).config["strategy"]["learning_rate"] == 0.05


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
