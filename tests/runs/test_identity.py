import json
import linecache
import re
import shutil
import sys
from dataclasses import fields
from pathlib import Path
from uuid import uuid4

import cloudpickle
import pandas as pd
import pytest
import yaml
from rules import Rule
from torch import nn

import lifelong_fair as lf
from lifelong_fair.config import Settings
from lifelong_fair.registry import catalogue, find_class
from lifelong_fair.store.fingerprint import code_facts
from lifelong_fair.store.grid_cells import read_cells
from lifelong_fair.store.identity import IMPLIED_SETTINGS
from lifelong_fair.strategies.common.classifier import Classifier
from lifelong_fair.strategies.corrections import ParityShift
from support import ROOT, SMALL, TESTS, applicants

V1 = TESTS / "fixtures/v1"
# As the first release computed them.
RUN_IDS = {
    "faruli": "35bab90837cf3b4b",
    "parity_shift": "f20b954d611406b5",
    "plugins/own": "1e6e7c5f494f3adf",
    "plugins/derived": "720d1ed67685fdaf",
    "plugins/encoder": "67db8a5eb5d46c7a",
}
PLUG_INS = {
    "own": {"name": "methods.py:Own"},
    "derived": {"name": "methods.py:Derived", "epochs": 2, "batches": 4},
    "encoder": {"name": "source_only", "epochs": 2, "encoder": "methods:narrow"},
}
NEWER = {"lifelong_fair.strategies.fair_projection:FairProjection": {"version": "2"}}
SOURCE = """
from rules import Rule

class Mine(Rule):
    version = {version}
    implied_options = {implied}

    def __init__(self, {extra}**kwargs):
        super().__init__(**kwargs)
        self.shift = locals().get("shift", 0.0)

    def forward(self, x):
        return super().forward(x) + self.shift  # {comment}
"""


@pytest.fixture
def released(tmp_path, monkeypatch):
    copy = shutil.copytree(V1, tmp_path / "v1")
    monkeypatch.chdir(copy / "plugins")
    monkeypatch.syspath_prepend(copy / "plugins")
    yield copy
    sys.modules.pop("methods", None)


@pytest.fixture
def mine(tmp_path):
    def written(version=1, comment="", extra="", implied=None):
        text = SOURCE.format(version=version, comment=comment, extra=extra, implied=implied or {})
        (tmp_path / "mine.py").write_text(text)
        return f"{tmp_path / 'mine.py'}:Mine"

    return written


def run(strategy, **options):
    return lf.run(SMALL, strategy, probes=False, **options)


@pytest.mark.parametrize("name", RUN_IDS)
def test_a_released_run_keeps_its_identity(name):
    assert lf.load_result(V1 / name).record["run_id"].startswith(RUN_IDS[name])


def test_a_released_folder_of_an_older_version_is_not_taken_for_todays(released):
    with pytest.raises(lf.RecordError, match=r"differs in .*strategy_version"):
        lf.run(config=released / "parity_shift.yaml", out=released / "parity_shift")


@pytest.mark.parametrize("name", ["own", "encoder"])
def test_a_released_folder_is_recognised_as_finished(released, name, caplog):
    folder = released / "plugins" / name
    result = lf.run("../hiring.yaml", PLUG_INS[name], probes=False, out=folder)
    assert result.strategy is None
    assert json.loads((folder / "result.json").read_bytes())["format_version"] == 1
    assert "changed" not in caplog.text


@pytest.mark.parametrize("name", PLUG_INS)
def test_a_released_plug_in_run_predicts_the_same_and_learns_on(released, name, caplog):
    model = lf.load(name, trust_code=True)
    stored = pd.read_parquet(f"{name}/predictions.parquet")
    scores = model.predict("../rows.csv")["score"].iloc[stored["row"]]
    assert scores.tolist() == pytest.approx(stored["score"].tolist(), abs=1e-5)
    later = model.learn(applicants(120, seed=1), task_name="Oslo", out="later")
    assert later.record["continues"]["run"].startswith(RUN_IDS[f"plugins/{name}"])
    assert ("changed" in caplog.text) == (name == "derived")  # Its base has a new version.


def test_a_released_grid_repeats_only_what_small_data_now_changes(released, in_process):
    before = set((released / "grid/runs").iterdir())
    as_released = ["fair_projection", {"name": "finetune", "small_task_rows": 0}]
    lf.run_grid(released / "grid.yaml", strategies=as_released, out=released / "grid")
    assert not in_process
    lf.leaderboard(released / "grid.yaml", out=released / "grid", figures=False)
    assert {job.name for job in in_process} == {"finetune on hiring, seed 0"}
    assert set((released / "grid/runs").iterdir()) > before


def test_every_built_in_declares_its_own_version():
    for name in lf.list_strategies():
        assert code_facts(find_class("strategy", name)())["strategy_version"] >= 1


def test_every_setting_since_the_first_release_has_an_implied_value():
    released = json.loads((V1 / "faruli/result.json").read_bytes())["config"]
    assert Settings().recorded().keys() - released.keys() == IMPLIED_SETTINGS.keys()
    later = ["criterion", "curves", "approval_rate", "all_rows", "trust_version"]
    later += ["label_delay", "labels_of", "scored", "memory"]
    assert [field.name for field in fields(Settings)][-len(later) :] == later, "Add fields last."


def test_an_edit_under_one_version_is_the_same_run_only_if_the_user_says_so(mine, tmp_path):
    first = run(mine(), out=tmp_path / "run")
    assert run(mine(), out=tmp_path / "run").strategy is None
    tidied = mine(comment="tidied")
    with pytest.raises(lf.RecordError, match="--trust-version"):
        run(tidied, out=tmp_path / "run")
    assert run(tidied, out=tmp_path / "run", trust_version=True).record == first.record
    with pytest.raises(lf.RecordError, match="differs in strategy_version"):
        run(mine(version=2), out=tmp_path / "run")


@pytest.mark.parametrize("version", ['"1.0"', "True"])
def test_a_version_that_is_no_whole_number_is_not_taken_in_silence(mine, version):
    one, other = (run(mine(version, comment)).record for comment in "ab")
    assert one["run_id"] != other["run_id"]
    assert "identified by its source" in one["notices"][-1]


def test_a_subclass_has_no_version_and_follows_its_bases(monkeypatch):
    class Plain(ParityShift):
        pass

    class Versioned(ParityShift):
        version = 7

    def ids():
        return [code_facts(cls())["strategy_id"] for cls in (ParityShift, Plain, Versioned)]

    before = ids()
    assert code_facts(Plain())["strategy_version"] is None
    monkeypatch.setattr(Classifier, "version", 2)
    assert ids() == before
    monkeypatch.setattr(ParityShift, "version", 9)
    assert not set(ids()) & set(before)


def test_a_new_option_at_its_implied_value_leaves_the_identity_alone(mine, tmp_path):
    old = run(mine(), out=tmp_path / "run")
    name = mine(extra="shift: float = 1.0, ", implied={"shift": 0.0})
    same, other = run({"name": name, "shift": 0}).record, run(name).record
    assert same["run_id"] == old.record["run_id"] != other["run_id"]
    assert same["config"]["strategy"]["shift"] == 0
    assert lf.load(tmp_path / "run", strategy=name).strategy.shift == 0


@pytest.mark.slow
def test_an_older_version_stays_on_the_board_under_a_name_that_says_so(mine, in_process, tmp_path):
    def board(name, **options):
        options |= {"benchmarks": [SMALL], "seeds": 2, "probes": False, "figures": False}
        table = lf.leaderboard(strategies=[name, Rule], out=tmp_path / "out", **options).table
        return table.set_index("strategy")

    board(mine())
    trusted = board(mine(comment="tidied"), trust_version=True)
    assert "its version has not" in trusted.loc["Mine", "note"]
    versions = board(mine(version=2))["strategy_version"].dropna().to_dict()
    assert versions == {"Mine": 2, "Mine (version 1)": 1}
    row = lf.compare(tmp_path / "out", "Mine", "Mine (version 1)").iloc[0]
    assert (row["other"], row["difference"]) == ("Mine (version 1)", 0)


def test_records_of_a_built_ins_older_version_say_so_even_alone(monkeypatch, tmp_path):
    monkeypatch.setattr("lifelong_fair.registry.catalogue", lambda: NEWER)
    board = lf.leaderboard(merge=V1 / "grid.json.xz", run=False, figures=False, out=tmp_path)
    assert "fair_projection (version 1)" in set(board.table["strategy"])
    with pytest.raises(lf.ConfigError, match=r"fair_projection \(version 1\) has a score"):
        lf.compare(tmp_path, "fair_projection", "finetune")


def test_only_todays_version_of_a_strategy_is_published(monkeypatch, tmp_path, in_process):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.publish.archives import renewed

    def run(name, **more):
        options = {"benchmarks": [SMALL], "settings": 1, "probes": False, "out": tmp_path / name}
        lf.run_grid(strategies=["constant", "fair_projection"], seeds=1, **options, **more)
        return read_cells(tmp_path / name)

    def held(archives):
        return [(c.strategy, c.strategy_version, c.seed) for one in archives for c in one.cells]

    first = renewed([], run("first"), tmp_path)
    assert held(first) == [("constant", 1, 0), ("fair_projection", 1, 0)]
    versions = catalogue() | NEWER
    monkeypatch.setattr("lifelong_fair.registry.catalogue", lambda: versions)
    monkeypatch.setattr(find_class("strategy", "fair_projection"), "version", 2)
    (pruned,) = renewed(first, [], tmp_path)
    assert (held([pruned]), len(pruned.records)) == ([("constant", 1, 0)], 1)
    second = renewed(first, run("second", first_seed=1), tmp_path)
    assert held(second) == [("constant", 1, 0), ("constant", 1, 1), ("fair_projection", 2, 1)]


def test_an_older_version_says_so_on_a_track_that_the_new_one_lacks(mine, in_process, tmp_path):
    options = {"benchmarks": [SMALL], "seeds": 1, "figures": False, "out": tmp_path / "out"}
    lf.leaderboard(strategies=mine(), labelled=[1, "all"], **options)
    table = lf.leaderboard(strategies=mine(version=2), **options).table
    assert table.query("labelled == 'all'")["strategy"].tolist() == ["Mine (version 1)"]


def test_runs_of_edited_code_meet_only_if_the_user_says_so(mine, in_process, tmp_path):
    def refused(work, *given, **options):
        before = sorted(tmp_path.glob("*/*/*"))
        with pytest.raises(lf.RecordError, match=r"its version has not.*--trust-version"):
            work(*given, **options)
        assert sorted(tmp_path.glob("*/*/*")) == before

    out, apart = tmp_path / "out", tmp_path / "apart"
    options = {"benchmarks": [SMALL], "settings": 1, "seeds": 1, "probes": False, "out": out}
    lf.run_grid(strategies=mine(), **options)
    options |= {"strategies": mine(comment="edited")}
    refused(lf.run_grid, **options)
    refused(lf.run_grid, **options, first_seed=1)
    refused(lf.leaderboard, **options | {"benchmarks": [SMALL | {"title": "other", "bias": 0}]})
    lf.run_grid(**options | {"out": apart, "first_seed": 1})
    refused(lf.leaderboard, out=out, merge=apart, run=False)
    runs = lf.run_grid(**options | {"seeds": 2}, trust_version=True)
    assert ["its version has not" in message for message in runs["message"]] == [True, False]
    refused(lf.leaderboard, out=out, run=False)
    results = [lf.load_result(out / folder) for folder in runs["folder"]]
    refused(lf.pool, results)
    assert lf.pool(results, trust_version=True)["accuracy"].standard_error is not None


def test_code_whose_runs_all_failed_may_be_mended_under_its_version(mine, in_process, tmp_path):
    options = {"benchmarks": [SMALL], "settings": 1, "seeds": 1, "out": tmp_path / "out"}
    broken = mine(comment="\n    forward = None")
    assert lf.run_grid(strategies=broken, **options)["status"].tolist() == ["failed"]
    assert lf.run_grid(strategies=mine(), **options)["status"].tolist() == ["finished"]


def test_a_released_grid_of_plug_ins_stands_until_their_own_code_is_edited(
    in_process, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(TESTS / "fixtures/v3/extended", tmp_path / "copy"))
    runs = lf.run_grid("suite.yaml", out="grid")
    assert (in_process, set(runs["status"]), set(runs["message"])) == ([], {"finished"}, {""})
    with Path("extensions.py").open("a") as file:
        file.write("# An edit.\n")
    _, own, versioned, _, corrected = yaml.safe_load(Path("suite.yaml").read_text())["strategies"]
    for strategy in (own, versioned, corrected):
        with pytest.raises(lf.RecordError, match="its version has not"):
            lf.run_grid("suite.yaml", strategies=[strategy], out="grid")


def test_a_released_run_of_a_scripts_versioned_class_is_not_refused_for_its_hash(
    in_process, tmp_path
):
    class Local(Rule):
        version = 1

    options = {"benchmarks": [SMALL], "seeds": 1, "settings": 1, "probes": False, "out": tmp_path}
    lf.run_grid(strategies=Local, **options)
    for path in (*tmp_path.glob("runs/*/result.json"), *tmp_path.glob("cells/*.json")):
        stored = json.loads(path.read_bytes()) | {"format_version": 3, "source_fingerprint": "0"}
        del stored["has_own_version"]
        path.write_text(json.dumps(stored))
    assert lf.run_grid(strategies=Local, **options)["message"].tolist() == [""]
    assert len(in_process) == 1


CELL = """
from argparse import Namespace
from dataclasses import dataclass
import functools, torch
import lifelong_fair as lf
from rules import Rule

@dataclass
class Sizes:
    depth: int = 10

WEIGHTS, CONFIG, ARGS = [1, 2], dict(shift=3), Namespace(scale=4, seed=0)
WHOLE, SEEN, SIZES, task = Namespace(rate=6), [], dict(), 7

def helper(settings): return helper(settings) if not settings else settings.rate + 11

def shifted(method):
    @functools.wraps(method)
    def wrapper(*given): return method(*given) + 12
    return wrapper

def made(factors):
    class Mine(Rule):
        widths, calls = [5], []
        needs = lf.Needs(later_labels="unused")
        search_space = dict(noise=[0])

        def __init__(self, **options): super().__init__(**options); self.offset = 15

        @shifted
        @torch.no_grad()
        def forward(self, x):
            SEEN.append(1), self.calls.append(1)  # logs
            SIZES[len(SEEN)] = len(x)
            scale = WEIGHTS[1] * self.widths[0] * ARGS.scale * factors[0] * Sizes().depth
            return x[:, 0] * scale + CONFIG["shift"] + helper(WHOLE) + 13

        @staticmethod
        def other(rows, *, power=14): return rows.task ** power

    return Mine

Mine = made([8])
"""


def defined(text, is_kept=True):
    """As a notebook does it, which keeps a cell's text in `linecache`, or as `exec` does."""
    name = f"<cell {uuid4()}>"
    if is_kept:
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), scope := {"__name__": "__main__"})
    return scope["Mine"]


def id_of(cls):
    return code_facts(cls())["strategy_id"]


@pytest.mark.parametrize(
    "old", ["2]", "=3", "=4", "=6", "[5", "[8", "= 10", "+ 11", "+ 12", "+ 13", "=14", "= 15"]
)
def test_a_notebooks_code_and_the_values_that_it_reads_are_its_source(old):
    assert id_of(defined(CELL.replace(old, re.sub(r"\d+", "99", old)))) != id_of(defined(CELL))


def test_so_does_the_name_of_a_librarys_class_or_function():
    cell = "import torch, lifelong_fair as lf\nACT = torch.{}\n"
    cell += "class Mine(lf.Strategy):\n    def forward(self, x): return ACT(x)"
    names = "nn.ReLU", "nn.Tanh", "relu", "tanh", "relu"
    assert len({id_of(defined(cell.format(name))) for name in names}) == 4


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ('"unused"', '"optional"', True),
        ("seed=0", "seed=9", False),
        ("dict(), 7", "dict(), 9", False),
        ("noise=[0]", "noise=[9]", False),
        ("# logs", "\n", False),
        ("made([8])", "made([8]); Mine().forward(torch.ones(1, 1))", False),
    ],
)
def test_its_needs_count_and_its_logs_comments_and_unread_values_do_not(old, new, counts):
    assert old in CELL
    assert (id_of(defined(CELL.replace(old, new))) != id_of(defined(CELL))) == counts


def test_code_without_a_text_runs_and_matches_only_its_own_definition(tmp_path):
    text = "from rules import Rule\nclass Mine(Rule):\n  def forward(self, x): return x[:, 0]"
    first = run(cls := defined(text, is_kept=False), out=tmp_path)
    assert run(cls, out=tmp_path).record == first.record
    with pytest.raises(lf.RecordError, match="different run"):
        run(defined(text, is_kept=False), out=tmp_path)


def test_a_script_that_was_edited_while_it_ran_is_not_taken_for_its_new_text(tmp_path):
    script, edited = tmp_path / "script.py", CELL.replace("+ 13", "+ 99")
    script.write_text(edited)
    exec(compile(CELL, script, "exec"), scope := {"__name__": "__main__"})
    assert id_of(scope["Mine"]) != id_of(defined(edited))


def test_two_lambdas_on_one_line_are_not_one():
    one, other = lambda n: nn.Linear(n, 1), lambda n: nn.Linear(n, 2)
    ids = (code_facts(ParityShift(encoder=made))["strategy_id"] for made in (one, other))
    assert len(set(ids)) == 2


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_class_keeps_its_id_when_it_is_sent_to_a_worker_without_its_notebook(is_kept):
    before = id_of(cls := defined(CELL, is_kept))
    sent = cloudpickle.dumps(cls)
    linecache.clearcache()
    assert id_of(cloudpickle.loads(sent)) == before
