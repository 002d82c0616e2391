"""No command replaces a user's file, and one that is stopped in any write can be given again."""

import errno
import fcntl
import multiprocessing
import os
import shutil
import signal
import socket
import sys
from dataclasses import replace
from io import BytesIO
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from rules import Rule

import lifelong_fair as lf
from lifelong_fair import safe_writes
from lifelong_fair.boards.entries.file import PackedEntry
from lifelong_fair.boards.report.chart_files import is_our_figure
from lifelong_fair.cli.main import main
from lifelong_fair.tracking.plotting import figure_files
from support import ROLES, SMALL, TESTS, applicants, graded

FIXTURES = TESTS / "fixtures"
MINE = b"name,note\nmine,irreplaceable\n"
TINY = SMALL | {"tasks": 2}
GRID = ["--benchmarks", "synthetic", "--strategies", "constant", "--seeds", 1, "--no-probes"]
RUN = ["run", "--benchmark", "synthetic", "--strategy", "constant"]
ROWS = ["--data", "rows.csv"]
WRITTEN = {
    "predictions.parquet groups.csv checkpoint.steps curves/step-1.json": RUN,
    "groups.csv": ["learn", "run", *ROWS, "--task-name", "Oslo", "--vouch", "rows"],
    "audit.csv audit.html": ["audit", "run", *ROWS],
    "grid.csv": ["grid", *GRID],
    "leaderboard.csv overall.csv comparisons.csv frontiers.csv parts.csv leaderboard.md "
    "leaderboard.tex index.html figures/synthetic-0a1b2c/frontier.pdf": ["leaderboard", *GRID],
    "table1.csv figure1.png report.md": ["reproduce", "fair-mtl", "--benchmarks", "synthetic"],
    "results.csv trend-dp_gap.pdf": ["reproduce", "faruli", "--benchmarks", "synthetic"],
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    applicants().to_csv(folder / "rows.csv", index=False)
    lf.run(data=folder / "rows.csv", **ROLES, strategy="constant", out=folder / "run")
    return folder


@pytest.fixture(autouse=True)
def _beside_a_run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "here"))
    monkeypatch.setattr(os, "fsync", lambda _: None)


def files(folder="."):
    found = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def put(path, content=MINE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def drawn(kind, **style):
    Figure((1, 1)).savefig(content := BytesIO(), format=kind, **style)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "words"), [(name, words) for names, words in WRITTEN.items() for name in names.split()]
)
def test_a_file_in_the_way_is_refused_before_anything_is_written(refusal, name, words):
    put(f"out/{name}")
    assert f"{name} would be overwritten" in refusal(*words, "--out", "out")
    assert files("out") == {name: MINE}


@pytest.mark.parametrize("out", ["mine.csv", "mine.parquet", "run/predictions.parquet", "link.csv"])
def test_predict_replaces_no_other_table(cli, refusal, out):
    put("mine.csv")
    applicants().to_parquet("mine.parquet")
    assert cli("predict", "run", *ROWS, "--out", "earlier.csv")[0] == 0
    Path("link.csv").symlink_to("earlier.csv")
    before = files()
    assert "would be overwritten" in refusal("predict", "run", *ROWS, "--out", out)
    assert files() == before


@pytest.mark.parametrize("out", ["a[1].csv", "a.tsv", "a.parquet"])
def test_predict_replaces_an_empty_file_and_its_own_output(cli, out):
    graded(300).rename_axis("id, old").to_csv("grades.csv")
    roles = {"label": "grade", "sensitive": "sex", "task": "school", "id": "id, old"}
    lf.run(data="grades.csv", **roles, target="classes", strategy="constant", out="classes")
    Path(out).touch()
    for words in (["classes", "--data", "grades.csv"], ["run", *ROWS], ["run", *ROWS]):
        before = Path(out).stat().st_ino
        assert cli("predict", *words, "--out", out)[0] == 0
        assert Path(out).stat().st_ino != before


def test_decisions_that_someone_added_a_column_to_are_theirs(cli, refusal):
    cli("predict", "run", *ROWS, "--out", "decisions.csv")
    pd.read_csv("decisions.csv").assign(reviewed="yes").to_csv("decisions.csv", index=False)
    assert "would be overwritten" in refusal("predict", "run", *ROWS, "--out", "decisions.csv")


@pytest.mark.parametrize("data", ["new", "new/*.csv", "run/../new/may.csv", "linked", "twin.csv"])
def test_an_input_is_no_output_by_any_path_even_if_we_wrote_it(cli, refusal, data):
    cli("predict", "run", *ROWS, "--out", "new/may.csv")
    Path("linked").symlink_to("new")
    Path("twin.csv").hardlink_to("new/may.csv")
    said = refusal("predict", "run", "--data", data, "--out", "new/may.csv")
    assert "one of the data's files" in said


def test_a_run_keeps_the_predictions_that_are_all_that_is_left_of_another(refusal):
    put("kept/predictions.parquet", Path("run/predictions.parquet").read_bytes())
    assert "would be overwritten" in refusal(*RUN, "--out", "kept")


def test_pack_replaces_only_an_entry(cli, refusal):
    shutil.copy(FIXTURES / "v1/grid.json.xz", "records.json.xz")
    shutil.copy(FIXTURES / "v1/entry/entry.json.xz", "entry.json.xz")
    put("mine.json.xz")
    for out in ("mine.json.xz", "records.json.xz"):
        assert "would be overwritten" in refusal("pack", "none", "constant", "--out", out)
    assert "holds no results" in refusal("pack", "none", "constant", "--out", "entry.json.xz")


def test_an_entrys_source_replaces_no_file_behind_a_link():
    entry = PackedEntry.read(FIXTURES / "v1/entry/entry.json.xz")
    put("mine/helper.py")
    Path("run/package").symlink_to("../mine")
    with pytest.raises(lf.ConfigError, match="holds other source files"):
        replace(entry, source={"package/helper.py": ""}).write_source(Path("run"))
    assert files("mine") == {"helper.py": MINE}


def test_a_study_keeps_a_figure_that_looks_like_its_own(refusal):
    put("paper/figure1.png", drawn("png", dpi=130))
    words = ["reproduce", "fair-mtl", "--benchmarks", "synthetic", "--out", "paper"]
    assert "figure1.png would be overwritten" in refusal(*words)


def test_our_figures_are_told_from_others_that_matplotlib_drew():
    for path, content in figure_files(Figure((1, 1)), Path("ours")).items():
        put(path, content)
        put(theirs := path.with_stem("theirs"), drawn(path.suffix[1:]))
        assert (is_our_figure(path), is_our_figure(theirs)) == (True, False)


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_an_earlier_releases_board_is_ranked_again_and_a_users_files_in_it_stay(version):
    out = shutil.copytree(FIXTURES / version / "grid", Path("board"))
    names = ["notes.md", ".draft.2.partial", "figures/mine.png", "figures/mine/frontier.png"]
    mine = dict.fromkeys([*names, "figures/hiring-f7c4a8/steps-mine.png"], drawn("png", dpi=130))
    stale = figure_files(Figure((1, 1)), Path("figures/hiring-f7c4a8/ranks"))
    for name, content in (mine | stale).items():
        put(out / name, content)
    for budget in (0.2, 0.3):
        lf.leaderboard(out=out, run=False, figures=False, budget=budget)
        assert set(pd.read_csv(out / "leaderboard.csv")["budget"]) == {budget}
    assert files(out).items() >= mine.items()
    assert not any((out / name).exists() for name in stale)


def test_an_earlier_releases_audit_is_replaced():
    put("audit/audit.csv", (FIXTURES / "v3/exported/audit.csv").read_bytes())
    lf.audit("run", {"Oslo": applicants().drop(columns="city")}, task_name="Oslo", out="audit")
    assert set(pd.read_csv("audit/audit.csv")["task"]) == {"Oslo"}


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else():
    put("out/result.json")
    with pytest.raises(TypeError), safe_writes.atomic_write(Path("out/result.json")) as file:
        file.writelines([b"half", None])
    assert files("out") == {"result.json": MINE}


def each_failure(monkeypatch, work):
    """Has `work(n)` fail from its nth write or renaming on, and gives n, until it succeeds."""
    for first in count():
        calls = count()

        def failing(call, first=first, calls=calls):
            def instead(*given):
                if next(calls) >= first:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return call(*given)

            return instead

        with monkeypatch.context() as patch:
            for name in ("fsync", "replace"):
                patch.setattr(os, name, failing(getattr(os, name)))
            try:
                work(first)
            except lf.RecordError as error:
                said = str(error)
            else:
                assert first > 3
                return
        assert "No space left" in said
        yield first


@pytest.mark.slow
def test_a_run_recovers_from_a_failure_in_any_write(monkeypatch):
    monkeypatch.setattr("lifelong_fair.store.step_journal.INLINE_BYTES", 0)

    def run(out):
        return lf.run(TINY, Rule, probes=False, out=str(out)).predictions

    expected = run("whole")
    for out in each_failure(monkeypatch, run):
        assert run(out).equals(expected)
        assert files(str(out)).keys() == files("whole").keys()


@pytest.mark.slow
def test_so_does_a_leaderboard_that_keeps_no_checkpoint(monkeypatch, in_process):
    monkeypatch.setattr(sys.modules[lf.leaderboard.__module__], "page", lambda *_: "")
    options = {"benchmarks": [TINY], "strategies": Rule, "seeds": 1, "settings": 1}
    options |= {"probes": False, "figures": False, "keep_models": False}

    def board(out):
        return lf.leaderboard(out=str(out), **options)

    expected = board("whole").table.drop(columns="train_seconds")
    for out in each_failure(monkeypatch, board):
        assert board(out).table.drop(columns="train_seconds").equals(expected)
        assert files(str(out)).keys() == files("whole").keys()


def test_a_failed_audit_leaves_no_new_file_beside_an_old_one(monkeypatch):
    model = lf.load("run")

    def audit(out, month="october"):
        lf.audit(model, applicants(60), task_name=month, out=str(out))

    def again(out):
        shutil.copytree("april", str(out))
        audit(out)

    audit("april", "april")
    for out in each_failure(monkeypatch, again):
        assert len({b"october" in content for content in files(str(out)).values()}) == 1
        audit(out)
        assert [b"october" in content for content in files(str(out)).values()] == [True, True]


def test_a_failed_ranking_leaves_no_new_file_beside_an_old_one(monkeypatch):
    title = "<!doctype html><title>Fair lifelong learning: leaderboard</title>"
    report = sys.modules[lf.leaderboard.__module__]  # The real page is slow to make so often.
    monkeypatch.setattr(
        report, "page", lambda boards, _: f"{title}{boards[0].views.objective.budget}"
    )

    def rank(out, budget=0.2):
        lf.leaderboard(out=str(out), run=False, figures=False, budget=budget)

    def again(out):
        shutil.copytree("old", str(out))
        rank(out)

    for name, budget in (("old", 0.1), ("new", 0.2)):
        rank(shutil.copytree(FIXTURES / "v2/grid", name), budget)
    for out in each_failure(monkeypatch, again):
        left = files(str(out)).items()
        assert left <= files("old").items() or left < files("new").items()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    ("words", "written"),
    [
        (["predict", "run", *ROWS, "--out", "sent/a[1].csv"], {"a[1].csv"}),
        (["audit", "run", *ROWS, "--out", "sent"], {"audit.csv", "audit.html"}),
        (["export", "run", "--out", "sent"], {"exported_model.pt"}),
    ],
)
def test_a_killed_command_leaves_no_hidden_copy(cli, words, written, number):
    def killed():
        os.fsync = lambda _: os.kill(os.getpid(), number)
        sys.exit(main(words))

    (process := multiprocessing.get_context("fork").Process(target=killed)).start()
    process.join(60)
    assert (process.exitcode, len(files("sent"))) == ((143, 0) if number == 15 else (-9, 1))
    assert cli(*words)[0] == 0
    assert files("sent").keys() == written


def test_without_flock_a_lock_holds_and_does_not_outlive_a_job_on_another_node(monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", missing)
    monkeypatch.setattr(safe_writes, "LEASE_SECONDS", 1.0, raising=False)
    reading, writing = os.pipe()

    def elsewhere():
        socket.gethostname = lambda: "another-node"
        with safe_writes.locked(Path("job")):
            os.write(writing, b".")
            signal.pause()

    (job := multiprocessing.get_context("fork").Process(target=elsewhere)).start()
    os.close(writing)
    try:
        assert os.read(reading, 1)
        with pytest.raises(lf.RecordError, match="Another process"):
            lf.run(TINY, "constant", out="job")
    finally:
        job.kill()
        job.join()
        os.close(reading)
    assert lf.run(TINY, "constant", out="job").folder == Path("job")
