import re
import sys
from pathlib import Path

import pandas as pd
import pytest

import lifelong_fair as lf
from lifelong_fair import registry
from lifelong_fair.cli import catalogue
from lifelong_fair.config import merge_config, read_config
from support import (
    ROLE_FLAGS,
    ROLES,
    ROOT,
    SMALL,
    Linear,
    applicants,
    crashing,
    flags,
    started,
)

RUN = ["run", *flags("benchmark", SMALL)]
CONSTANT = [*RUN, "--strategy", "constant"]
SOURCE_ONLY = ["--strategy", "source_only", "--strategy.epochs", 2, "--no-probes"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    strategy, out = {"name": "source_only", "epochs": 2}, tmp_path_factory.mktemp("saved")
    return lf.run(data=applicants(), **ROLES, strategy=strategy, probes=False, out=out).folder


def test_run_shows_progress_then_a_table_and_equals_its_python_twin(cli):
    status, out, err = cli(*RUN, *SOURCE_ONLY, "--seed", 2, "--labelled", "all", "--out", "run")
    result = lf.load_result("run")
    assert status == 0
    assert [f"[{n}/4] learned {task}" for n, task in enumerate(result.order, 1)] == err.splitlines()
    lines = [line.split() for line in out.splitlines()]
    for task, figures in result.per_task.iterrows():
        (line,) = [words for words in lines if words[:1] == [task]]
        assert {f"{figures[name]:.3f}" for name in ("accuracy", "dp_gap")} <= set(line)
    assert ["fair_accuracy", f"{result.metrics['fair_accuracy']:.3f}"] in lines
    assert f"Order: {' > '.join(result.order)}" in out
    twin = lf.run(SMALL, {"name": "source_only", "epochs": 2}, seed=2, labelled="all", probes=False)
    assert twin.record["config"] == result.record["config"]
    assert twin.predictions["score"].equals(result.predictions["score"])


def test_without_out_each_run_gets_its_own_folder(cli):
    assert "Saved in runs/synthetic-constant-seed0-" in cli(*CONSTANT)[1]
    assert "already holds this run" in cli(*CONSTANT)[2]
    assert cli(*CONSTANT, "--budget", 0.1)[0] == 0
    assert len(list(Path("runs").glob("*/result.json"))) == 2


def test_a_switch_takes_true_or_false_and_any_other_flag_keeps_its_text(cli):
    words = ["--probes=False", "--sensitive_input=true", "--out=false"]
    assert cli(*CONSTANT, *words)[0] == 0
    config = lf.load_result("false").config
    assert (config["probes"], config["sensitive_input"]) == (False, True)


def test_the_same_command_says_that_it_resumes(cli):
    words = [*RUN, "--strategy", "support:Linear", "--out", "run"]
    with crashing(Linear, 2):
        cli(*words)
    status, _, err = cli(*words)
    assert status == 0
    assert err.startswith("Resuming after step 2.\n[3/4]")


def test_flags_override_a_config_whose_paths_are_relative_to_it(cli, frame):
    Path("study").mkdir()
    frame.to_csv("study/rows.csv", index=False)
    Path("study/run.yaml").write_text(
        "data: rows.csv\nlabel: hired\nsensitive: sex\ntask: city\nseed: 4\nbudget: 0.1\n"
        "probes: false\nstrategy:\n  name: source_only\n  epochs: 3\n  learning_rate: 2e-2\n"
    )
    words = ["--seed", 5, "--strategy.epochs=1", "--first-task", "Köln", "--out", "run"]
    assert cli("run", "--config", "study/run.yaml", *words)[0] == 0
    result = lf.load_result("run")
    config = result.record["config"]
    assert (config["seed"], config["strategy"]["epochs"], result.order[0]) == (5, 1, "Köln")
    assert (config["budget"], config["strategy"]["learning_rate"]) == (0.1, 0.02)


def test_list_shows_everything_and_then_ones_options(cli):
    status, out, _ = cli("list")
    assert status == 0
    assert "a plug-in" not in out
    for name in (*lf.list_strategies(), *lf.list_benchmarks()):
        assert f"\n{name}: " in out
    assert "--strategy.fairness_weight" in cli("list", "faruli")[1]
    assert "Rows per task. Default: 1000." in cli("list", "synthetic")[1]
    assert "\nfaruli: " not in cli("list", "benchmarks")[1]


@pytest.mark.parametrize(
    "name",
    [
        "run",
        "leaderboard",
        "grid",
        "pack",
        "verify",
        "log",
        "predict",
        "learn",
        "reproduce",
        "check",
        "list",
    ],
)
def test_each_command_has_help(cli, capsys, name):
    with pytest.raises(SystemExit, match="0"):
        cli(name, "--help")
    assert capsys.readouterr().out.startswith(f"usage: lifelong-fair {name}")


@pytest.mark.parametrize(
    ("name", "read"),
    [("p.csv", pd.read_csv), ("p.tsv", pd.read_table), ("new/p.parquet", pd.read_parquet)],
)
def test_predict_writes_what_python_gives(cli, saved, frame, name, read):
    frame.assign(ref=frame.index + 7).to_csv("rows.csv", index=False)
    words = ["--data", "rows.csv", "--id", "ref", "--representation", "--out", name]
    status, out, _ = cli("predict", saved, *words)
    written, expected = read(name), lf.load(saved).predict(frame, representation=True)
    assert status == 0
    assert f"360 predictions to {name}; {expected['prediction'].mean():.1%} are 1 (Yes)" in out
    assert written["ref"].astype(int).tolist() == list(range(7, 367))
    pd.testing.assert_frame_equal(written[list(expected)], expected, check_dtype=False)


def test_learn_takes_the_task_from_the_files_name(cli, saved):
    applicants(120, seed=1).drop(columns=["city", "hired"]).to_csv("north.csv", index=False)
    status, out, _ = cli("learn", saved, "--data", "north.csv", "--out", "more")
    assert status == 0
    assert "The figures cover the new data only" in out
    assert lf.load("more").tasks == [*lf.load(saved).tasks, "north"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rnu"], "Did you mean 'run'?"),
        (["list", "farulli"], "Did you mean 'faruli'?"),
        (RUN, "--strategy is required"),
        (["run", "--strategy", "constant"], "--benchmark (or --data) is required"),
        ([*RUN, "--strategy", "farulli"], "Did you mean 'faruli'?"),
        (["run", "--benchmark", "adlut", "--strategy", "constant"], "Did you mean 'adult'?"),
        ([*CONSTANT, "--sede", 1], "Did you mean '--seed'?"),
        ([*CONSTANT, "--first-tsk", 1], "Did you mean '--first-task'?"),
        ([*RUN, *SOURCE_ONLY, "--strategy.epoch", 1], "Did you mean '--strategy.epochs'?"),
        ([*RUN, *SOURCE_ONLY, "--strategy.epochs", "many"], "'many' for --strategy.epochs"),
        ([*RUN, *SOURCE_ONLY, "--strategy.epochs"], "--strategy.epochs needs a value"),
        ([*CONSTANT, "--seed"], "--seed: expected one argument"),
        ([*CONSTANT, "--benchmark.rows", 3], "'3' for --benchmark.rows"),
        ([*CONSTANT, "--data", "rows.csv"], "either --benchmark or --data"),
        ([*CONSTANT, "--accelerator", "gpu", "--devices", 99], "99 GPU(s)"),
        ([*RUN, "--strategy", "finetune"], "Add --labelled all"),
        (["run", "--config", "absent.yaml"], "absent.yaml does not exist"),
        (["run", "--data", "absent.csv", *ROLE_FLAGS, *SOURCE_ONLY], "absent.csv"),
        (["predict", ".", "--data", "rows.csv", "--out", "p.csv"], "holds no saved model"),
        (["predict", ".", "--data", "rows.csv", "--out", "p.txt"], "must end in .csv"),
        (["learn", ".", "--data", "rows.csv"], "required: --out"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(refusal, tmp_path, words, message):
    assert message in refusal(*words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["rows.parquet", "rows.xlsx", "rows.csv.gz", "rows.zip"])
def test_a_corrupt_data_file_is_named(refusal, saved, name):
    Path(name).write_bytes(bytes(range(256)))
    assert name in refusal("run", "--data", name, *ROLE_FLAGS, *SOURCE_ONLY)
    assert name in refusal("predict", saved, "--data", name, "--out", "p.csv")


def test_a_file_in_place_of_the_folder_is_refused(refusal):
    Path("taken").touch()
    assert "Cannot write to taken" in refusal(*CONSTANT, "--out", "taken")


def test_a_diverging_loss_gets_one_message(refusal):
    words = [*RUN, *SOURCE_ONLY, "--strategy.learning_rate", "1e30"]
    assert "NaN or infinite while learning task 't0'. Try a lower" in refusal(*words)


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("configs/*.yaml")))
def test_each_packaged_config_is_found_by_name_and_valid(name):
    config = merge_config(read_config(name))
    registry.create("strategy", lf.Strategy, config.strategy.what, config.strategy.options)
    registry.create("benchmark", lf.Benchmark, config.benchmark.what, config.benchmark.options)


def test_the_stored_catalogue_is_up_to_date():
    assert registry.catalogue() == catalogue.built_ins(), "Run make catalogue."


@pytest.mark.parametrize("word", ["--help", "list"])
def test_help_and_list_import_neither_torch_nor_pandas(word):
    with started(sys.executable, "-X", "importtime", "-m", "lifelong_fair", word) as process:
        imported = re.findall(r"\| +(\w+)$", process.communicate()[0], re.M)
    assert process.returncode == 0
    assert {"argparse", "torch", "pandas"} & set(imported) == {"argparse"}
