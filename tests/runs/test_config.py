from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import lifelong_fair as lf
from lifelong_fair.benchmarks.rotated_digits import RotatedDigits
from lifelong_fair.benchmarks.synthetic import Synthetic
from lifelong_fair.strategies.gap_replay import GapReplay
from support import ROLES, SMALL, Linear

BASE = {"benchmark": SMALL | {"tasks": 2}, "strategy": "constant", "probes": False}
LAYERS = st.fixed_dictionaries(
    {},
    optional={
        "seed": st.integers(0, 2**32 - 1),
        "labelled": st.sampled_from([1, "all"]),
        "lookahead": st.integers(1, 9) | st.just("all"),
        "order": st.sampled_from(["given", "shuffled"]),
        "budget": st.floats(1e-9, 1),
    },
)


class Tunable(Linear):
    def __init__(
        self,
        widths: tuple[int, ...] = (4,),
        limit: int | None = 5,
        note: str = "",
        shared: bool = False,
        **kwargs,
    ):
        super().__init__(**kwargs)


@pytest.fixture(scope="module")
def defaults():
    return lf.run(**BASE).config


@pytest.mark.slow
@settings(max_examples=8)
@given(in_file=LAYERS, later=LAYERS)
def test_flags_and_keywords_alike_override_a_file_which_overrides_the_defaults(
    cli, defaults, tmp_path_factory, in_file, later
):
    folder = tmp_path_factory.mktemp("layers")
    (file := folder / "run.yaml").write_text(
        "".join(f"{k}: {v}\n" for k, v in (BASE | in_file).items())
    )
    words = [word for key, value in later.items() for word in (f"--{key}", value)]
    assert cli("run", "--config", file, *words, "--out", folder / "run")[0] == 0
    expected = defaults | in_file | later
    assert lf.load_result(folder / "run").config == lf.run(config=file, **later).config == expected


def test_a_components_options_merge_one_by_one_in_either_spelling(frame):
    nested = {"strategy": {"name": "fair_projection", "ridge": 8, "fairness_weight": 1}}
    later = {"strategy.fairness-weight": 3, "first-task": "Köln"}
    result = lf.run(config=nested, data=frame, **ROLES, **later, probes=False)
    assert (
        result.config["strategy"].items() >= (nested["strategy"] | {"fairness_weight": 3}).items()
    )
    assert result.order[0] == "Köln"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seed", -1),
        ("seed", 2**32),
        ("seed", 1.5),
        ("labelled", 2),
        ("lookahead", 0),
        ("order", "random"),
        ("budget", 0),
        ("budget", "nan"),
        ("devices", 0),
        ("accelerator", "tpu"),
        ("probes", "maybe"),
    ],
)
def test_a_bad_setting_is_named_with_its_value(key, value):
    with pytest.raises(lf.ConfigError, match=f"Bad value {value!r} for --{key}: "):
        lf.run(**BASE | {key: value})


def test_an_unknown_keyword_gets_the_nearest():
    with pytest.raises(lf.ConfigError, match="Did you mean '--labelled'"):
        lf.run(SMALL, "constant", labeled="all")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("widths", "[8, 4]", [8, 4]),
        ("widths", "8", [8]),
        ("limit", "none", None),
        ("limit", "null", None),
        ("note", "none", "none"),
        ("note", "007", "007"),
        ("shared", "false", False),
        ("learning_rate", "1e-2", 0.01),
    ],
)
def test_text_takes_the_constructors_type_and_defaults_are_recorded(name, text, value):
    defaults = {"widths": [4], "limit": 5, "note": "", "shared": False, "learning_rate": 0.05}
    recorded = lf.run(**BASE | {"strategy": {"name": Tunable, name: text}}).config["strategy"]
    assert recorded == {"name": recorded["name"]} | defaults | {name: value}


@pytest.mark.parametrize("parent", [RotatedDigits, Synthetic])
def test_a_class_attribute_replaces_the_default_of_any_option_of_a_benchmark(parent):
    assert type("Few", (parent,), {"rows": 100})().rows == 100


def test_a_class_attribute_for_an_option_that_the_parent_lacks_is_refused():
    with pytest.raises(lf.StrategyError, match=r"Odd\.epochs would have no effect"):
        type("Odd", (GapReplay,), {"epochs": 3})()


def test_a_strategy_object_is_copied_and_recorded_as_it_stands():
    mine = Linear(0.2)
    mine.learning_rate = 0.1
    result = lf.run(SMALL, mine)
    assert result.record["config"]["strategy"]["learning_rate"] == 0.1
    assert not list(mine.parameters())
    by_name = lf.run(SMALL, {"name": Linear, "learning_rate": 0.1})
    assert torch.equal(result.strategy.layer.weight, by_name.strategy.layer.weight)
    with pytest.raises(lf.ConfigError, match="trained already"):
        lf.run(SMALL, result.strategy)
    with pytest.raises(lf.ConfigError, match="in its constructor"):
        lf.run(SMALL, {"name": mine, "learning_rate": 0.3})


@pytest.mark.parametrize("text", ["NO", "yes", "2_1", "007", "2024-01-01", "Köln"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_name_in_yaml_stays_text_in_any_encoding(frame, tmp_path, text, encoding):
    (tmp_path / "run.yaml").write_text(f"first_task: {text}\n", encoding)
    rows = frame.replace({"city": {"Köln": text}})
    options = {"data": rows, **ROLES, "strategy": "constant", "probes": False}
    assert lf.run(config=tmp_path / "run.yaml", **options).order[0] == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2: the key 'seed' is given twice"),
        ("seed: 1\n\tbudget: 1\n", "not valid YAML, at line 2"),
        ("seed: !!python/tuple [1]\n", "not valid YAML"),
        ("- faruli\n", "key: value"),
        ("", "key: value"),
    ],
)
def test_a_broken_config_gets_its_cause(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(lf.ConfigError, match=message):
        lf.run(config=tmp_path / "run.yaml")


def test_each_files_paths_are_relative_to_that_file(frame, tmp_path):
    (tmp_path / "data").mkdir()
    frame.to_csv(tmp_path / "data/rows.csv", index=False)
    roles = "label: paid\nsensitive: sex\ntask: city\n"
    (tmp_path / "data/loans.yaml").write_text(f"data: rows.csv\n{roles}")
    (tmp_path / "run.yaml").write_text("benchmark: data/loans.yaml\nlabel: hired\n")
    result = lf.run(config=tmp_path / "run.yaml", strategy="constant", probes=False)
    options = result.config["benchmark"]
    assert Path(options["data"]) == tmp_path / "data/rows.csv"
    assert (result.record["benchmark"], options["task"], options["label"]) == (
        "loans",
        "city",
        "hired",
    )
