import importlib
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.registry import find_class
from lifelong_fair.store.fingerprint import code_facts
from support import ROLE_FLAGS, ROOT, SMALL, command, flags

EXAMPLE = ROOT / "examples/my_method.py"
RUN = ["run", *flags("benchmark", SMALL)]


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_file_is_run_with_flags_and_then_deployed(cli, frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    source = shutil.copy(EXAMPLE, tmp_path / "random.py")
    run = ["run", "--data", tmp_path / "rows.csv", *ROLE_FLAGS, "--strategy", f"{source}:MyMethod"]
    for weight in (0, 3):
        assert (
            cli(*run, "--strategy.fairness_weight", weight, "--out", tmp_path / str(weight))[0] == 0
        )
    unfair, fair = (lf.load_result(tmp_path / name) for name in ("0", "3"))
    assert fair.metrics["dp_gap"] < unfair.metrics["dp_gap"]
    assert "--strategy.batches" in cli("list", f"{source}:MyMethod")[1]

    source.write_text(source.read_text().replace("0.02", "0.03"))
    assert "different run" in cli(*run, "--out", tmp_path / "3")[2]
    predict = [
        "predict",
        tmp_path / "3",
        "--data",
        tmp_path / "rows.csv",
        "--out",
        tmp_path / "p.parquet",
    ]
    assert cli(*predict, "--strategy", f"{EXAMPLE}:MyMethod")[0] == 0
    scores = pd.read_parquet(tmp_path / "p.parquet")["score"][fair.predictions["row"]]
    assert scores.tolist() == fair.predictions["score"].tolist()


@pytest.mark.slow
def test_a_file_runs_under_ddp_with_no_code_for_it(tmp_path):
    words = ["--strategy", f"{EXAMPLE}:MyMethod", "--strategy.batches", 30, "--devices", 2]
    done = command(*RUN, *words, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    alone = lf.run(SMALL, {"name": f"{EXAMPLE}:MyMethod", "batches": 30}).predictions["score"]
    together = lf.load_result(tmp_path).predictions["score"]
    assert together.tolist() == pytest.approx(alone.tolist(), abs=0.01)


def test_an_import_path_is_found_in_the_working_folder(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path / "local_method.py")
    monkeypatch.chdir(tmp_path)
    result = lf.run(SMALL, {"name": "local_method:MyMethod", "batches": 2})
    assert result.record["config"]["strategy"]["batches"] == 2


def test_editing_a_neighbour_makes_another_run(tmp_path):
    (tmp_path / "my_sign.py").write_text("SIGN = 1")
    (tmp_path / "m.py").write_text(
        "from my_sign import SIGN\nfrom support import Linear\nclass M(Linear): pass"
    )
    run = {"benchmark": SMALL, "strategy": f"{tmp_path}/m.py:M", "out": tmp_path / "run"}
    assert lf.run(**run).record == lf.run(**run).record
    (tmp_path / "my_sign.py").write_text("SIGN = -1")
    importlib.reload(sys.modules["my_sign"])
    with pytest.raises(lf.RecordError, match="different run"):
        lf.run(**run)


@pytest.mark.slow
def test_the_example_package_installs_and_runs(cli, tmp_path):
    source = shutil.copytree(ROOT / "examples/plugin_package", tmp_path / "source")
    options = ["--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", *options, source], check=True
    )
    sys.path.append(str(tmp_path / "site"))
    words = ["--benchmark", "adult_by_race", "--strategy", "nearest_mean", "--strategy.margin", 0.1]
    assert cli("run", *words, "--out", tmp_path / "run")[0] == 0
    result = lf.load_result(tmp_path / "run")
    assert result.record["groups"] == ["Other", "White"]
    assert result.metrics["auc"] > 0.8
    assert lf.load(tmp_path / "run").strategy.margin == 0.1
    assert cli("check", "nearest_mean")[0] == 0


def test_broken_plug_ins_take_nothing_else_down(cli, refusal, tmp_path):
    (tmp_path / "exits.py").write_text("import sys\nsys.exit('no licence key')\n")
    for package, points in {
        "one": "exits = exits:Method\nabsent = absent_module:X\nwrong = math:pi\n"
        "constant = math:e\ntwice = a:B",
        "two": "twice = c:D",
    }.items():
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[lifelong_fair.strategies]\n{points}\n")
    sys.path.insert(0, str(tmp_path))
    status, out, _ = cli("list")
    assert (status, out.count(": a plug-in, ")) == (0, 4)
    assert "is not a strategy" in refusal("list", "wrong")
    assert "\nfaruli: " in out
    assert lf.run(SMALL, "constant").metrics["fair_accuracy"] == 0.5
    assert "no licence key (line 2 of exits.py)" in refusal(*RUN, "--strategy", "exits")
    assert "Several packages" in refusal(*RUN, "--strategy", "twice")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{EXAMPLE}:Mymethod", "Did you mean 'MyMethod'"),
        (EXAMPLE, "Name the class"),
        ("nowhere.py:A", "does not exist"),
        (f"{ROOT}/README.md:A", "could not be imported"),
    ],
    ids=range(4),
)
def test_a_wrong_file_or_class_gets_one_message(refusal, name, message):
    assert message in refusal(*RUN, "--strategy", name)


@pytest.mark.parametrize("imported", [False, True])
def test_an_edited_helper_is_another_run_or_if_it_is_loaded_a_refusal(tmp_path, imported):
    helper = tmp_path / f"late_helper_{imported}.py"
    helper.write_text("SIGN = 1\n")
    (tmp_path / "late.py").write_text(
        "import support\n"
        "class Late(support.Linear):\n"
        f"    def learn(self, step, fit):\n        import {helper.stem}\n"
    )
    name = f"{tmp_path}/late.py:Late"
    before = code_facts(find_class("strategy", name)())
    if imported:
        lf.run(SMALL, name)
    helper.write_text("SIGN = -1\n")
    if imported:
        with pytest.raises(lf.ConfigError, match="edited after Python imported it"):
            lf.run(SMALL, name)
        importlib.reload(sys.modules[helper.stem])
    assert code_facts(find_class("strategy", name)()) != before


def test_one_that_cannot_resume_may_hold_an_optimizer_of_its_own():
    class OwnLoop(lf.Strategy):
        needs = lf.Needs(resumable=False)

        def build(self, schema):
            self.network = torch.nn.Sequential(lf.mlp(schema.n_features), torch.nn.Linear(64, 1))
            self.optimizer = torch.optim.Adam(self.network.parameters())

        def learn(self, step, fit):
            self(step.rows.x).sum().backward()
            self.optimizer.step()

        def forward(self, x):
            return self.network(x).squeeze(1)

    assert len(lf.run(SMALL, OwnLoop, probes=False).predictions)
