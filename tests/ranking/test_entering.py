"""``pack`` and ``verify``: an honest entry passes, and each kind of false one fails."""

import json
import lzma
import shutil
import sys

import numpy as np
import pytest

import lifelong_fair as lf
from lifelong_fair.boards.entries.agreement import FALSE_ALARMS, Repeat, disagreements
from lifelong_fair.boards.entries.reruns import sample_of
from lifelong_fair.boards.entries.source import source_of
from lifelong_fair.boards.grid.plan import search_of
from lifelong_fair.runner.scoring_alone import Finding
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.compact import expanded
from support import ROOT, slow_but

FIXTURE = ROOT / "tests/fixtures/v1/entry"
STRATEGY = "leaning.py:Leaning"


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("leaning_helper", None)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """An author's folder, with their runs and their entry."""
    home = tmp_path_factory.mktemp("author")
    for name in ("leaning.py", "leaning_helper.py", "suite.yaml"):
        shutil.copy(FIXTURE / name, home)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path])
        patch.chdir(home)
        lf.run_grid("suite.yaml", strategies=[STRATEGY, "constant"], out="runs")
        lf.pack("runs", STRATEGY, "entry.json.xz", suite="suite.yaml")
    del sys.modules["leaning_helper"]
    return home


@pytest.fixture
def verify(home, tmp_path, cli):
    """Of the entry after `change` to its content; gives the exit status and all that is printed."""

    def call(change=lambda stored: None, *more):
        stored = json.loads(lzma.decompress((home / "entry.json.xz").read_bytes()))
        change(stored)
        (path := tmp_path / "sent.json.xz").write_bytes(lzma.compress(json.dumps(stored).encode()))
        where = ["--out", tmp_path / "out", "--suite", home / "suite.yaml", "--no-progress"]
        status, out, err = cli("verify", path, *where, *more)
        return status, out + err

    return call


def test_an_honest_entry_passes_from_its_own_source_alone(verify, tmp_path, in_process):
    status, printed = verify(lambda _: None, "--trust-code")
    assert (status, printed.splitlines()[-1]) == (0, "All checks passed.")
    assert "12 of 12 re-runs gave the very same figures" in printed
    assert len(in_process) == 12
    assert sys.modules["leaning_helper"].__file__.startswith(str(tmp_path / "out/source"))


def test_no_code_runs_without_trust(verify, tmp_path, in_process):
    mark = tmp_path / "ran"

    def with_a_mark(stored):
        stored["entry"]["source"]["leaning.py"] += f"\nopen({str(mark)!r}, 'w').close()"

    status, printed = verify(with_a_mark)
    assert (status, in_process, mark.exists()) == (0, [], False)
    assert "unverified" in printed
    assert "--trust-code" in printed
    status, printed = verify(with_a_mark, "--trust-code")
    assert (status, mark.exists()) == (1, True)
    assert "differ in their code" in printed


def test_an_entry_is_ranked_without_its_code_and_names_no_folder(home, tmp_path):
    board = lf.leaderboard(merge=home / "entry.json.xz", run=False, figures=False, out=tmp_path)
    assert board.table[["strategy", "seeds"]].to_numpy().tolist() == [["Leaning", 4]] * 2
    assert "leaning_helper" not in sys.modules
    assert board.table["train_seconds"].isna().all()


def test_the_first_version_of_an_entry_still_passes(tmp_path):
    options = {"suite": FIXTURE / "suite.yaml", "trust_code": True, "sample": 4}
    outcomes = lf.verify(FIXTURE / "entry.json.xz", out=tmp_path, **options)
    assert [outcome.status for outcome in outcomes] == ["passed"] * 7


def each_cell(**changes):
    return lambda stored: [cell.update(changes) for cell in stored["cells"]]


def first_record(stored):
    return next(iter(stored["records"].values()))


def refusing(chosen):
    def change(stored):
        for name in (one["run"] for cell in stored["cells"] for one in chosen(cell)):
            del stored["records"][name]
            stored["failures"][name] = ["inapplicable", "It cannot."]

    return change


def drop_a_hard_row(stored):
    first_record(stored)["counts"]["test"][0][0][1][0] -= 1


def each_record(change):
    return lambda stored: [change(record) for record in stored["records"].values()]


def with_metrics(**figures):
    return each_record(lambda record: record["metrics"].update(figures))


def doubled(part):
    return each_record(
        lambda r: r["counts"].update({part: (2 * np.array(r["counts"][part])).tolist()})
    )


def mend_errors(record, part, share):
    """As a careful forger would, who makes the rest of the record fit."""
    counts = np.array(record["counts"][part])
    counts[:, :, 1] += (counts[:, :, 1, :1] * share).astype(int) * [-1, 1]
    counts[:, :, 0] += (counts[:, :, 0, 1:] * share).astype(int) * [1, -1]
    record["counts"][part] = counts.tolist()
    (whole,) = expanded([record])
    record["stream"] = {name: [whole["metrics"][name]] * 2 for name in record["stream"]}
    for name in record["matrices"]:
        record["matrices"][name] = [[task[name] for task in whole["per_task"].values()]] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s["cells"].pop(), "On mild it lacks seed 3"),
        (lambda s: s["cells"].append(s["cells"][0]), "On biased it repeats seed 0"),
        (lambda s: s["records"].popitem(), "did not finish"),
        (lambda s: [c["protocol"].update(settings=9) for c in s["cells"]], "settings is 9"),
        (lambda s: first_record(s)["config"].update(labelled="all"), "labelled is all"),
        (lambda s: first_record(s)["config"].update(sensitive_input=True), "sensitive_input is"),
        (lambda s: first_record(s).update(seed=7), "another seed"),
        (lambda s: s["cells"][0].update(strategy_id="0"), "several versions"),
        (each_cell(strategy="Other"), "not all titled 'Leaning'"),
        (lambda s: s["entry"]["strategy"].update(title="faruli"), "that of the built-in faruli"),
        (each_cell(precision="bf16-mixed"), "precision is bf16-mixed"),
        (refusing(lambda cell: cell["candidates"][:1]), "did not finish"),
        (each_cell(data_fingerprint="0"), "not the suite's data"),
        (drop_a_hard_row, "not of seed 0's test rows"),
        (doubled("test"), "not of seed 0's test rows"),
        (doubled("validation"), "not of seed 0's validation rows"),
        (each_record(lambda r: r["tasks"].reverse()), "Its tasks on biased are not the suite's"),
        (
            lambda s: first_record(s).update(doubts=[{"kind": "", "columns": [], "vouched": True}]),
            "Its doubts about biased are not",
        ),
        (each_cell(favourable=0), "favourable outcome on biased is not the suite's"),
        (lambda s: first_record(s)["needs"].update(offline=True), "another offline"),
        (lambda s: first_record(s)["config"].update(probes=True), "only some of its runs"),
        (lambda s: first_record(s)["config"]["strategy"].update(proxy=9), "other options"),
        (with_metrics(auc=0.99), "its auc does not fit"),
        (with_metrics(auc=None), "its auc does not fit"),
        (with_metrics(forgetting_dp_gap=-0.2), "its forgetting_dp_gap does not fit"),
        (each_record(lambda r: r["stream"].update(accuracy=[1, 1])), "accuracy along the stream"),
        (each_record(lambda r: r.update(learned=[[0], [0]])), "its order of tasks"),
    ],
)
def test_false_records_fail_before_any_code_runs(verify, change, message, in_process):
    status, printed = verify(change, "--trust-code")
    assert (status, in_process) == (1, [])
    assert message in printed
    assert "leaning_helper" not in sys.modules


def test_a_benchmark_that_is_left_out_must_really_be_refused(verify):
    change = refusing(lambda cell: cell["candidates"] * (cell["benchmark"] == "mild"))
    status, printed = verify(change, "--trust-code", "--sample", 4)
    assert status == 1
    assert "cannot run on mild" in printed
    assert "has it as inapplicable, and the re-run finished" in printed


@pytest.mark.slow
def test_one_flattered_benchmark_fails_even_in_a_folder_that_holds_the_entry(verify, tmp_path):
    def flatter(stored):
        for cell in (cell for cell in stored["cells"] if cell["benchmark"] == "mild"):
            for record in (stored["records"][one["run"]] for one in cell["candidates"]):
                mend_errors(record, "test", 0.5)

    verify(flatter)
    lf.leaderboard(merge=tmp_path / "sent.json.xz", run=False, figures=False, out=tmp_path / "out")
    status, printed = verify(flatter, "--trust-code", "--seed", 0)
    assert status == 1
    assert "On mild, its test balanced accuracy is" in printed
    assert "6 of 12 re-runs" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda record: mend_errors(record, "test", 0.02), "counts"),
        (lambda record: mend_errors(record, "validation", 0.1), "counts"),
        (lambda record: record["metrics"].update(auc=record["metrics"]["auc"] + 0.005), "auc"),
        (lambda record: record["metrics"].update(forgetting_dp_gap=-0.01), "forgetting_dp_gap"),
        (lambda record: record.update(kept_rows=1), "kept_rows"),
        (lambda record: record.update(state_bytes=4), "state_bytes"),
        (lambda record: record["learned"].reverse(), "order"),
    ],
)
def test_where_re_runs_are_exact_one_small_edit_fails(verify, home, change, name):
    picks = sample_of(Archive.read(home / "entry.json.xz"), 4, 0)
    edited = next(pick for pick in picks if pick.cell.seed)

    def edit(stored):
        change(stored["records"][edited.name])
        # Nor does it help to blame another library.
        stored["records"][edited.name]["versions"]["torch"] = "2.6.0"

    status, printed = verify(edit, "--trust-code", "--sample", 4, "--seed", 0)
    assert status == 1
    assert f"{edited}: rounding does not explain its other {name}" in printed
    assert "3 of 4 re-runs" in printed


@pytest.mark.parametrize("claim", slow_but(["alone", None], None))
def test_an_entry_cannot_hide_that_it_reads_other_rows_or_holds_more(
    verify, monkeypatch, in_process, claim
):
    def hide(record):
        record.update(row_scoring=claim, state_bytes=1)
        # This would excuse other counts.
        record["versions"]["torch"] = "2.6.0"
        mend_errors(record, "validation", 0.1)

    found = Finding("reads_other_rows")
    monkeypatch.setattr("lifelong_fair.runner.recording.try_alone", lambda *_: found)
    monkeypatch.setattr("lifelong_fair.runner.trainee.state_bytes", lambda _: 1000)
    status, printed = verify(each_record(hide), "--trust-code", "--sample", 4, "--seed", 0)
    assert status == 1
    assert "does not say that its scores depend on the other rows" in printed
    assert "its state_bytes is 1, and the re-run's 1,000" in printed


def test_a_sample_tries_every_setting(home):
    archive = Archive.read(home / "entry.json.xz")
    for seed in range(30):
        assert {pick.setting for pick in sample_of(archive, 1, seed)} == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("nudge_breaks", [False, True])
def test_another_library_excuses_no_run_whose_counts_are_the_same(
    verify, monkeypatch, nudge_breaks
):
    def edit(record):
        record["metrics"]["auc"] += 0.004
        record["versions"]["numpy"] = "2.0.0"

    if nudge_breaks:
        monkeypatch.setattr("lifelong_fair.boards.entries.exactness._nudged_run", lambda *_: 1 / 0)
    status, printed = verify(each_record(edit), "--trust-code", "--sample", 4, "--seed", 0)
    assert status == 1
    assert "rounding does not explain its other auc" in printed


DRIFTING = """
import os

import torch

import lifelong_fair as lf


class Drifting(lf.Strategy):
    search_space = {"chaos": (0.0, 0.01, 0.02, 1.0)}

    def __init__(self, chaos: float = 0.0):
        super().__init__()
        self.chaos = chaos

    def learn(self, step, fit):
        total = step.rows.x.double().abs().sum() * (1 + float(os.environ.get("ROUNDING", 0)))
        self.drift = float(torch.sin(1e8 * total)) * (self.chaos == 1)

    def forward(self, x):
        return x[:, 0] + self.drift * x[:, 1]

    def represent(self, x):
        return x
"""


@pytest.mark.slow
def test_an_entry_from_another_processor_passes_with_its_probes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "drifting.py").write_text(DRIFTING)
    (tmp_path / "suite.yaml").write_text(
        "{benchmarks: [{name: synthetic, rows: 400, tasks: 2, features: 3}], seeds: 3}"
    )
    lf.run_grid("suite.yaml", strategies="drifting.py:Drifting", out="runs")
    entry = lf.pack("runs", "drifting.py:Drifting", "entry.json.xz", suite="suite.yaml")
    monkeypatch.setenv("ROUNDING", "1e-7")
    options = {"suite": "suite.yaml", "out": "out", "trust_code": True, "seed": 0}
    rerun = lf.verify("entry.json.xz", **options)[-1]
    assert (rerun.status, rerun.detail[:15]) == ("passed", "9 of 12 re-runs")

    for record in entry.archive.records.values():
        record["metrics"] |= {name: 0.5 for name in record["metrics"] if "probe" in name}
    entry.archive.path.unlink()
    entry.write()
    rerun = lf.verify("entry.json.xz", sample=4, **options)[-1]
    assert rerun.failed
    assert "probe_auc" in rerun.detail


def test_settings_or_needs_that_are_not_the_sources_fail(verify):
    def change(stored):
        for cell in stored["cells"]:
            cell["candidates"].pop()
            cell["needs"]["floor"] = True
            cell["strategy_version"] = 7

    status, printed = verify(change, "--trust-code")
    assert status == 1
    assert "their options or settings" in printed
    assert "their needs" in printed
    assert "their version" in printed


def test_an_entry_cannot_mark_the_seeds_that_a_board_would_keep(verify):
    def change(stored):
        stored["cells"][0]["candidates"][0]["small_data"] = {}

    status, printed = verify(change, "--trust-code")
    assert status == 1
    assert "their options or settings" in printed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.pop("entry"), "holds records and no entry"),
        (lambda s: s["entry"].update(format_version=2), "version"),
        (lambda s: s["entry"].update(source=[]), "its source is malformed"),
        (lambda s: s["entry"]["source"].update({"../up.py": ""}), "no Python file inside"),
        (lambda s: s["entry"]["source"].update({"/root.py": ""}), "no Python file inside"),
        (lambda s: first_record(s).pop("counts"), "is damaged"),
        (lambda s: first_record(s).update(kept_rows=-1), "not a true record"),
        (each_cell(protocol=None), "is damaged"),
    ],
)
def test_a_damaged_entry_is_one_message(verify, change, message):
    status, printed = verify(change)
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed


def test_an_entry_cannot_choose_a_suite_file(home, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(home)
    assert "not a packaged suite" in refusal("verify", "entry.json.xz", "--out", tmp_path)


def test_another_entrys_source_is_not_overwritten(verify):
    verify()
    status, printed = verify(lambda s: s["entry"]["source"].update({"leaning.py": ""}))
    assert status == 2
    assert "holds other source files" in printed


def test_pack_refuses_what_would_not_pass(home, tmp_path, refusal, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "copy"))
    words = ["pack", "runs", STRATEGY, "--suite", "suite.yaml", "--out"]
    assert "must end in .json.xz" in refusal(*words, "leaning.py")
    assert "Unknown row 'source_only'" in refusal(
        *words[:2], "source_only", *words[3:], "a.json.xz"
    )
    (suite := tmp_path / "copy/suite.yaml").write_text(suite.read_text().replace(": 4", ": 5"))
    assert "lacks seed 4" in refusal(*words, "a.json.xz")
    (code := tmp_path / "copy/leaning.py").write_text(code.read_text() + "# edited\n")
    assert "changed since its runs" in refusal(*words, "a.json.xz")
    assert not (tmp_path / "copy/a.json.xz").exists()


def test_code_that_options_and_packages_bring_is_packed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    files = {
        "wrapping.py": "import own_parts.first\nfrom lifelong_fair.strategies import corrections\n"
        "class Wrapping(corrections.ParityShift): pass",
        "own_net.py": "from torch import nn\ndef logit(n): return nn.Linear(n, 1)",
        "own_parts/__init__.py": "",
        "own_parts/first.py": "import own_parts.second",
        "own_parts/second.py": "",
    }
    (tmp_path / "own_parts").mkdir()
    for name, text in (files | {"unused.py": ""}).items():
        (tmp_path / name).write_text(text)
    search = search_of({"name": "wrapping.py:Wrapping", "scorer": "own_net:logit"}, 1)
    assert source_of(search) == files


def test_an_edit_under_one_version_is_not_packed(home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "copy"))
    code = tmp_path / "copy/leaning.py"
    code.write_text(code.read_text() + "\n    version = 1\n")
    lf.run_grid("suite.yaml", strategies=STRATEGY, out="versioned")
    code.write_text(code.read_text().replace("return score", "return -score"))
    with pytest.raises(lf.ConfigError, match="its version has not"):
        lf.pack("versioned", STRATEGY, "a.json.xz", suite="suite.yaml")


def test_a_built_in_is_packed_with_no_source(home, tmp_path):
    packed = lf.pack(home / "runs", "constant", tmp_path / "a.json.xz", suite=home / "suite.yaml")
    assert (packed.source, len(packed.archive.records)) == ({}, 8)


def test_a_sample_draws_on_every_benchmark_and_differs_by_seed(home):
    archive = Archive.read(home / "entry.json.xz")
    samples = [sample_of(archive, 4, seed)[:4] for seed in range(10)]
    for sample in samples:
        assert sorted(pick.cell.benchmark for pick in sample) == ["biased"] * 2 + ["mild"] * 2
    assert len({frozenset(pick.name for pick in sample) for sample in samples}) > 5


def failing_share(trials, noise, boost):
    """Of entries whose 12 re-runs have this `noise`, where seeds differ by 0.01."""
    random, failed = np.random.default_rng(0), 0
    for _ in range(trials):
        repeats = []
        for figure in "abcd":
            for at, by_seed in enumerate(random.normal(0.7, 0.01, (12, 10))):
                found = (
                    random.normal(0.7, 0.01) if noise is None else random.normal(by_seed[0], noise)
                )
                claimed = by_seed + boost * (figure == "a")
                repeats.append(Repeat(str(at % 6), 0, at, figure, claimed[0], found, claimed))
        failed += any(disagreements(repeats))
    return failed / trials


def test_honest_entries_seldom_fail_even_if_a_re_run_is_as_unlike_as_another_seed():
    assert failing_share(300, None, 0) <= 2 * FALSE_ALARMS


def test_a_boost_of_one_seeds_spread_is_found():
    assert failing_share(20, 0.004, 0.01) >= 0.9
