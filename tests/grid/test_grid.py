import json
import os
import shutil

import pandas as pd
import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.boards.grid.hardware import worker_environments
from lifelong_fair.boards.grid.suite import grid_config
from lifelong_fair.config import Settings
from support import ROLES, ROOT, SMALL, Linear, Signalled

FAST = {"benchmarks": SMALL | {"tasks": 2}, "probes": False}


class Searched(Linear):
    search_space = {"learning_rate": (0.01, 0.02, 0.05, 0.1)}


def test_real_workers_give_what_run_gives_and_outlive_bad_runs(frame, tmp_path):
    """The classes are local, as a notebook's are, and the data is in memory."""

    class Good(Linear):
        def learn(self, step, fit):
            print("a plug-in's own output")
            super().learn(step, fit)

    class Raises(Linear):
        def loss(self, batch):
            raise KeyError("no such layer")

    class Crashes(Linear):
        def loss(self, batch):
            os.abort()

    data = lf.OwnData(data=frame, **ROLES)
    strategies = [Raises, Good(learning_rate=0.1), "finetune", Crashes]
    options = {"seeds": [3], "settings": 1, "workers": 1, "probes": False}
    runs = lf.run_grid(benchmarks=data, strategies=strategies, out=tmp_path, **options)
    assert runs["status"].tolist() == ["failed", "finished", "inapplicable", "failed"]
    assert runs["strategy"][1] == "Good(learning_rate=0.1)"
    raised, good, _, crashed = (tmp_path / folder for folder in runs["folder"])
    expected = lf.run(data, Good(learning_rate=0.1), seed=3, probes=False)
    assert lf.load_result(good).predictions.equals(expected.predictions)
    assert runs["fair_accuracy"][1] == expected.metrics["fair_accuracy"]
    assert "own output" in (good / "output.log").read_text()
    assert runs["message"][0] == "KeyError: 'no such layer'"
    assert "in loss" in json.loads((raised / "failure.json").read_bytes())["details"]
    assert "signal 6" in runs["message"][3]
    assert "in loss" in (crashed / "output.log").read_text()
    assert pd.read_csv(tmp_path / "grid.csv").shape == runs.shape


def test_only_what_is_missing_is_run(in_process, tmp_path):
    def newly_run(**options):
        in_process.clear()
        runs = lf.run_grid(out=tmp_path, **FAST | options)
        assert set(runs["status"]) <= {"finished", "inapplicable"}
        return len(in_process)

    assert newly_run(strategies=Searched, seeds=1, settings=2) == 2
    assert newly_run(strategies=Searched, seeds=1, settings=2) == 0
    assert newly_run(strategies=Searched, seeds=2, settings=2) == 2
    assert newly_run(strategies=Searched, seeds=1) == 2
    assert newly_run(strategies=[Searched, "finetune"], seeds=1, settings=1) == 1
    assert newly_run(strategies=[Searched, "finetune"], seeds=1, settings=1) == 0
    # An offline strategy's run is the same on both tracks.
    assert newly_run(strategies="fair_mtl", seeds=1, settings=1, labelled=[1, "all"]) == 1


def test_a_failed_run_resumes_and_an_edited_strategy_runs_again(in_process, tmp_path, cli):
    source = tmp_path / "mine.py"
    source.write_text(
        "import os, support\n"
        "class Mine(support.Signalled):\n"
        "    def learn(self, step, fit):\n"
        f"        assert step.index < 2 or os.path.exists({str(tmp_path / 'mended')!r})\n"
        "        super().learn(step, fit)\n"
    )
    words = ["grid", "--benchmarks", json.dumps(SMALL), "--strategies", f"{source}:Mine"]
    words += ["--seeds", 1, "--labelled", "all", "--no-probes", "--out", tmp_path / "grid"]
    status, out, _ = cli(*words)
    assert status == 1
    assert "Mine on synthetic(rows=200, tasks=4) failed: AssertionError" in out
    (tmp_path / "mended").touch()
    assert cli(*words)[0] == 0
    (folder,) = (tmp_path / "grid/runs").iterdir()
    expected = lf.run(SMALL, Signalled, labelled="all", probes=False)
    assert lf.load_result(folder).predictions.equals(expected.predictions)
    assert not (folder / "failure.json").exists()

    source.write_text(source.read_text() + "    epochs = 1\n")
    assert cli(*words, "--no-keep-models")[0] == 0
    assert len(list(tmp_path.glob("grid/runs/*/result.json"))) == 2
    assert len(list(tmp_path.glob("grid/runs/*/checkpoint.pt"))) == 1


def test_a_suite_file_names_its_neighbours_and_its_own_search(in_process, frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    shutil.copy(ROOT / "examples/my_method.py", tmp_path)
    (tmp_path / "own.yaml").write_text(json.dumps({"data": "rows.csv", **ROLES}))
    (tmp_path / "suite.yaml").write_text(
        "benchmarks: [own.yaml, {data: rows.csv, label: hired, sensitive: degree, task: city}]\n"
        "strategies:\n"
        "  - {name: 'my_method.py:MyMethod', title: mine, search: {fairness_weight: [2]}}\n"
        "seeds: 9\nout: results\nprobes: false\n"
    )
    runs = lf.run_grid(tmp_path / "suite.yaml", seeds=1)
    assert runs[["benchmark", "strategy", "setting", "status"]].to_numpy().tolist() == [
        [name, "mine", '{"fairness_weight": 2.0}', "finished"] for name in ("own", "rows")
    ]
    assert (tmp_path / "results/grid.csv").exists()


@pytest.mark.parametrize(
    ("cores", "workers", "expected"),
    [(1, None, "47"), (64, None, "47"), (64, 3, "474")],
)
def test_gpus_are_dealt_to_workers_in_turn(monkeypatch, cores, workers, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_90"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    found = worker_environments(Settings(accelerator="gpu"), workers)
    assert "".join(one["CUDA_VISIBLE_DEVICES"] for one in found) == expected
    assert worker_environments(Settings(), None) == [{"OMP_NUM_THREADS": "1"}] * cores


@pytest.mark.parametrize("name", ["quick", "paper", "full", "core", "extras", "odds", "live"])
def test_a_packaged_suite_names_only_what_exists(name):
    suite = grid_config(name, {"out": "unused"}).suite
    assert {one["name"] for one in suite.benchmarks} < set(lf.list_benchmarks())
    strategies = {one["name"] for one in suite.strategies}
    assert strategies <= set(lf.list_strategies())
    assert len(strategies) == {"quick": 8, "paper": 16, "full": 20}.get(name, len(suite.strategies))


@pytest.mark.parametrize(
    ("given", "seeds"),
    [
        ({}, {"adult": 10, "oulad": 5}),
        ({"benchmarks": [{"name": "oulad", "folder": "here"}]}, {"oulad": 5}),
        ({"seeds": 7}, {"adult": 7, "oulad": 7}),
        ({"seeds": [3, 9]}, {"adult": 2, "oulad": 2}),
        ({"benchmarks": ["oulad", "liar"]}, {"oulad": 5, "liar": 10}),
    ],
)
def test_flags_override_the_parts_of_core(given, seeds):
    suite = grid_config("core", given | {"out": "unused"}).suite
    assert {name: len(suite.seeds_of(name)) for name in seeds} == seeds


def test_the_still_part_of_core_is_the_papers_streams():
    core, paper = (
        grid_config("core", {"out": "", "part": "still"}),
        grid_config("paper", {"out": ""}),
    )
    assert core.suite.benchmarks == paper.suite.benchmarks


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--suite", "quik"], "Packaged ones: core, extras, full, incremental"),
        (["--strategies", "farulli"], "Did you mean 'faruli'?"),
        (["--strategies", "constant", "constant"], "Two strategies are called 'constant'"),
        (["--strategies", '{"name": "faruli", "depht": 2}'], "'--strategy.depth'?"),
        (["--strategies", '{"name": faruli}'], "not valid JSON"),
        (["--strategies", '{"name": "faruli", "search": {"depth": 2}}'], "lists of values"),
        (["--strategies", '{"name": "faruli", "search": {"depth": [1,2,3,4,5]}}'], "each strategy"),
        (["--strategies", "constant", "--benchmarks", "adlut"], "Did you mean 'adult'?"),
        (["--strategies", "constant", "--seeds", 0], "seed 0 alone is --seeds 1"),
        (["--strategies", "constant", "--executor", "slurm", "--slurm.time", "1:00"], "minutes"),
        (["--strategies", "constant", "--devices", 2], "Unknown option '--devices'"),
        ([], "no strategies to run"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(refusal, tmp_path, words, message):
    assert message in refusal("grid", "--benchmarks", "synthetic", *words, "--out", tmp_path / "g")
    assert not (tmp_path / "g").exists()
