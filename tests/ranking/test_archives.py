import json
import lzma
import shutil
import sys
from dataclasses import replace
from itertools import permutations

import pandas as pd
import pytest
from grids import flip_test_predictions
from rules import STREAM, Broken, Offline, Rule, titled

import lifelong_fair as lf
from lifelong_fair.boards.ranking import published as published_records
from lifelong_fair.boards.ranking.sorting import base_title
from lifelong_fair.store import archive as archive_module
from lifelong_fair.store.archive import ARCHIVE_FORMAT, Archive
from lifelong_fair.store.grid_cells import CELL_FORMAT, read_cells, save_cells
from lifelong_fair.store.kept_archives import held_cells
from support import QUICK_FARULI, TESTS

BENCHMARK = STREAM | {"rows": 400, "tasks": 3, "title": "toy"}
FIELD = [
    titled(Rule, "fair"),
    titled(Offline, "bound"),
    titled(Broken, "broken", proxy=0),
    QUICK_FARULI | {"title": "faruli", "fairness_weight": 1},
]
MINE = titled(Rule, "mine", noise=0.5)
RUN = {"benchmarks": BENCHMARK, "seeds": 2, "probes": False, "figures": False}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return lf.leaderboard(strategies=FIELD, out=tmp_path_factory.mktemp("grid"), **RUN)


@pytest.fixture
def packed(original, tmp_path, monkeypatch):
    """The only published archive, for the length of a test."""
    path = tmp_path / "published" / published_records.archive_name("toy", 1)
    Archive.of(read_cells(original.page.parent), path).write()
    monkeypatch.setattr(published_records, "_folder", lambda: path.parent)
    return path


def test_an_archive_ranks_as_its_runs_did_at_any_budget(original, packed, tmp_path):
    copy = shutil.copytree(original.page.parent, tmp_path / "copy")
    for budget in (0.05, 0.3):
        options = {"run": False, "figures": False, "budget": budget}
        whole = lf.leaderboard(out=copy, **options)
        compact = lf.leaderboard(out=tmp_path / "new", merge=packed, **options)
        assert compact.table["fair_accuracy"].equals(whole.table["fair_accuracy"])
        assert compact.comparisons.equals(whole.comparisons)
        pd.testing.assert_frame_equal(compact.table, whole.table, atol=0.005)
    assert packed.stat().st_size < 10_000
    assert b"Traceback" not in lzma.decompress(packed.read_bytes())


def test_a_folder_keeps_the_part_of_an_archive_that_it_ranked(packed, in_process, tmp_path):
    out, again = tmp_path / "new", {"run": False, "figures": False}
    first = lf.leaderboard(published=True, seeds=1, out=out, **again).table
    assert set(first["seeds"]) == {0, 1}
    assert not (out / "runs").exists()
    packed.unlink()
    pd.testing.assert_frame_equal(lf.leaderboard(out=out, **again).table, first)
    merged = lf.leaderboard(merge=out, out=tmp_path / "merged", **again)
    pd.testing.assert_frame_equal(merged.table, first)
    runs = lf.run_grid(benchmarks=BENCHMARK, strategies=FIELD[0], seeds=3, probes=False, out=out)
    assert set(runs["status"]) == {"finished"}
    assert {job.name for job in in_process} == {"fair on toy, seed 2"}
    assert lf.leaderboard(out=out, **again).table.set_index("strategy")["seeds"]["fair"] == 3


def test_a_cell_that_a_folder_holds_twice_is_packed_once(original, packed, tmp_path):
    out = shutil.copytree(original.page.parent, tmp_path / "copy")
    lf.leaderboard(merge=packed, out=out, run=False)
    Archive.of(held_cells(out), tmp_path / "again").write()
    assert (tmp_path / "again").read_bytes() == packed.read_bytes()


def test_every_command_takes_the_same_of_two_archives_of_one_seed(original, packed, tmp_path):
    flip_test_predictions(other := shutil.copytree(original.page.parent, tmp_path / "other"))
    Archive.of(read_cells(other), flipped := tmp_path / "flipped.json.xz").write()
    tables = []
    for at, both in enumerate(permutations([packed, flipped])):
        for merged in (both, ()):
            tables.append(lf.leaderboard(merge=merged, out=tmp_path / str(at), run=False).table)
    assert all(table.equals(tables[0]) for table in tables)


def test_a_users_own_folder_of_archives_is_left_alone(packed, tmp_path):
    (notes := tmp_path / "new/archives/2024-notes.json").parent.mkdir(parents=True)
    notes.write_text("[]")
    assert len(lf.leaderboard(merge=packed, out=tmp_path / "new", run=False).table) == len(FIELD)


def test_a_flag_that_picks_no_records_is_named(packed, tmp_path, cli):
    def told(*flags):
        return cli("leaderboard", "--no-run", "--out", tmp_path / "new", *flags)[2]

    assert not told("--published", "--seeds", "2", "--benchmarks", "toy")
    assert "whatever --strategies may" in told(
        "--published", "--seeds", "2", "--strategies", "fair"
    )
    assert "whatever --seeds may" in told("--seeds", "1")


def test_unpacking_and_packing_again_loses_nothing_more(packed, tmp_path):
    cells = Archive.read(packed).unpack(tmp_path / "new")
    Archive.of(cells, tmp_path / "again").write()
    assert (tmp_path / "again").read_bytes() == packed.read_bytes()


def test_only_the_users_strategy_is_run_and_on_the_same_seeds(packed, in_process, tmp_path):
    board = lf.leaderboard(published=True, strategies=MINE, out=tmp_path, **RUN | {"seeds": 1})
    assert {job.name for job in in_process} == {"mine on toy, seed 0"}
    seeds = board.table.set_index("strategy")["seeds"].to_dict()
    assert seeds == {"mine": 1, "fair": 1, "bound": 1, "faruli": 1, "broken": 0}
    assert board.table["track"].nunique() == 1


def test_a_published_run_is_not_repeated_nor_logged(packed, in_process, tmp_path):
    field = [FIELD[0], MINE]
    # With another thread count its runs have other names.
    lf.leaderboard(published=True, strategies=field, out=tmp_path, logger="csv", threads=2, **RUN)
    assert {job.name.split()[0] for job in in_process} == {"mine"}
    assert len(list(tmp_path.glob("logs/**/metrics.csv"))) == len(in_process)


@pytest.mark.slow
def test_the_figures_are_drawn_from_what_an_archive_keeps(packed, tmp_path):
    lf.leaderboard(published=True, run=False, out=tmp_path / "all", figures=True)
    drawn = {path.stem.split("-")[0] for path in tmp_path.glob("all/figures/*/*.png")}
    assert drawn == {"frontier", "ranks", "tradeoff", "stream", "steps", "order"}


def test_a_later_seed_has_no_matrices_and_says_so(packed, tmp_path, refusal):
    archive = Archive.read(packed)
    replace(
        archive, cells=[c for c in archive.cells if c.seed == 1 and c.strategy == "fair"]
    ).write()
    lf.leaderboard(merge=packed, run=False, out=tmp_path / "new")
    folder = Archive.read(packed).unpack(tmp_path / "new")[0].folders[0]
    result = lf.load_result(folder)
    assert len(result.groups) == 2 * len(result.per_task) == 6
    with pytest.raises(lf.RecordError, match="kept no dp_gap matrix"):
        result.matrix("dp_gap")
    assert "came from an archive" in refusal("log", folder, "--logger", "csv")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"settings": 1}, "their settings is 4, and yours 1"),
        ({"lookahead": 1}, "their lookahead is the default, and yours 1"),
        ({"first_seed": 7}, "they have seeds 0 to 1"),
        ({"labelled": "all"}, "not published with --labelled all"),
        ({"benchmarks": BENCHMARK | {"rows": 300}}, "its data differs"),
    ],
)
def test_records_that_would_not_meet_are_refused_before_training(
    packed, in_process, tmp_path, change, reason
):
    with pytest.raises(lf.ConfigError, match=f"No published record meets toy: .*{reason}"):
        lf.leaderboard(published=True, strategies=MINE, out=tmp_path / "new", **RUN | change)
    assert not in_process


def test_a_bad_archive_is_one_message(packed, tmp_path, refusal, monkeypatch):
    def refused(content):
        (tmp_path / "bad.json.xz").write_bytes(content)
        words = ["--no-run", "--merge", tmp_path / "bad.json.xz", "--out", tmp_path / "new"]
        return refusal("leaderboard", *words)

    def changed(**keys):
        return lzma.compress(json.dumps(stored | keys).encode())

    whole = packed.read_bytes()
    stored = json.loads(lzma.decompress(whole))
    assert "not a whole archive" in refused(whole[:-50])
    assert "not a whole archive" in refused(b"benchmark,strategy")
    assert "not a whole archive" in refused(changed(records={run: {} for run in stored["records"]}))
    cut = {run: one | {"divergences": []} for run, one in stored["records"].items()}
    assert "lacks some of its steps" in refused(changed(records=cut))
    assert not list(tmp_path.glob("new/*/*"))
    assert "Upgrade" in refused(changed(format_version=99))
    monkeypatch.setattr(archive_module, "MAX_BYTES", 1000)
    assert "over 1,000 bytes" in refused(whole)
    words = ["--published", "--no-run", "--benchmarks", "school", "--out", tmp_path / "new"]
    assert "no published records of school" in refusal("leaderboard", *words)


def counting(value, part="test"):
    return lambda record: record["counts"][part][0][0][0].__setitem__(1, value)


def scoring(**figures):
    return lambda record: record["metrics"].update(figures)


@pytest.mark.parametrize("name", ["grid", "grid.json.xz"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (counting(-5), "test counts are not all whole numbers"),
        (counting(2.5, "validation"), "validation counts are not all whole numbers"),
        (counting("7"), "test counts are not all whole numbers"),
        (counting(2**62), "test counts are not all whole numbers"),
        (counting(5000), "counts other test rows than its other settings"),
        (lambda record: record["counts"]["test"].pop(), "do not fit its tasks"),
        (scoring(auc=1.15), "its auc is 1.15"),
        (scoring(auc=float("nan")), "its auc is nan"),
        (scoring(forgetting_dp_gap=-3), "its forgetting_dp_gap is -3"),
        (scoring(probe_auc=0.5), "not the larger of its probes"),
        (scoring(chance=0.9), "no run gives its figure 'chance'"),
        (lambda record: record.update(kept_rows=0.5), "its kept_rows is 0.5"),
        (lambda record: record.update(state_bytes=-1), "its state_bytes is -1"),
        (lambda record: record.update(row_scoring="well"), "its row_scoring is 'well'"),
        (lambda record: record.update(train_seconds=-1), "its train_seconds is -1"),
        (lambda record: record["needs"].update(group_at_prediction=True), "another group_at"),
    ],
)
def test_an_impossible_record_is_not_merged(original, packed, tmp_path, name, change, message):
    cell = next(c for c in read_cells(original.page.parent) if c.strategy == "fair")
    run, sent = cell.folders[0].name, tmp_path / name
    if name == "grid":
        own = replace(cell, root=sent)
        for source, target in zip(cell.folders, own.folders, strict=True):
            shutil.copytree(source, target)
        save_cells([own])
        change(record := json.loads((path := sent / "runs" / run / "result.json").read_text()))
        path.write_text(json.dumps(record))
    else:
        stored = json.loads(lzma.decompress(packed.read_bytes()))
        change(stored["records"][run])
        sent.write_bytes(lzma.compress(json.dumps(stored).encode(), preset=0))
    for options in [{"merge": sent, "out": tmp_path / "new"}] + [{"out": sent}] * sent.is_dir():
        with pytest.raises(lf.RecordError, match=message):
            lf.leaderboard(run=False, figures=False, **options)
    assert not list(tmp_path.glob("new/**/*.json*"))


@pytest.mark.parametrize("name", ["grid", "grid.json.xz"])
@pytest.mark.parametrize("version", range(1, max(ARCHIVE_FORMAT, CELL_FORMAT) + 1))
def test_a_stored_grid_or_archive_is_ranked_as_it_was(tmp_path, version, name):
    stored = TESTS / f"fixtures/v{version}"
    criterion = "equal_opportunity" if version == 3 else "demographic_parity"
    options = {"run": False, "figures": False, "criterion": criterion}
    board = lf.leaderboard(merge=stored / name, out=tmp_path, **options)
    texts = [path.read_bytes() for path in stored.glob("grid/cells/*.json")]
    texts.append(lzma.decompress((stored / "grid.json.xz").read_bytes()))
    versions = {json.loads(text)["format_version"] for text in texts}
    assert versions == {min(version, CELL_FORMAT), min(version, ARCHIVE_FORMAT)}
    expected, found = (pd.read_csv(at / "leaderboard.csv") for at in (stored / "grid", tmp_path))
    assert list(board.table)[: expected.shape[1]] == list(expected)
    found["strategy"] = found["strategy"].map(base_title)  # FaRULi has a later version now.
    expected = expected.replace("default settings$", "one setting each", regex=True)
    columns = expected.columns.drop("train_seconds")
    # Its tasks were weighted by all their rows then, and now by the positive ones that measure it.
    columns = [
        c for c in columns if c not in ("tpr_gap", "tpr_gap_se", "tpr_gap_low", "tpr_gap_high")
    ]
    pd.testing.assert_frame_equal(found[columns], expected[columns], atol=1e-4)


def test_published_alone_means_the_board_that_the_readme_shows(monkeypatch, tmp_path):
    def planned(config):
        raise LookupError(config.suite)

    monkeypatch.setattr(sys.modules[lf.leaderboard.__module__], "_plan", planned)
    with pytest.raises(LookupError) as asked:
        lf.leaderboard(published=True, strategies=MINE, out=tmp_path)
    (suite,) = asked.value.args
    assert (suite.part, len(suite.benchmarks), list(suite.seed_list)) == ("still", 6, [*range(10)])
