"""A doubt about the data reaches every form of a board, however its records got there."""

import json
import lzma

import numpy as np
import pandas as pd
import pytest
from pages import text_of

import lifelong_fair as lf
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells
from support import ROLES, Linear, applicants

CLEAN = applicants()
NOISE = np.random.default_rng(1).normal(size=360)
DOUBTED = CLEAN.assign(
    **{"<i>test_1": 3 * (CLEAN["hired"] == "Yes") + NOISE},
    title=CLEAN["sex"].map({"Male": "Herr", "Female": "Frau"}),
)
AGAIN = {"run": False, "figures": False}


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    benchmarks = [
        {"data": DOUBTED, "title": "doubted", "vouch": "title", **ROLES},
        {"data": CLEAN, "title": "plain", **ROLES},
    ]
    options = {"seeds": 1, "probes": False, "figures": False, "out": tmp_path_factory.mktemp("b")}
    return lf.leaderboard(benchmarks=benchmarks, strategies=[Linear], **options)


def test_it_is_on_the_page_and_in_the_markdown_latex_and_csv(board):
    for name, column in {
        "index.html": "<i>test_1",
        "leaderboard.md": r"\<i\>test_1",
        "leaderboard.tex": r"\textless{}i\textgreater{}test\_1",
        "leaderboard.csv": "<i>test_1",
        "overall.csv": "<i>test_1",
    }.items():
        text = text_of(board.page.with_name(name))
        assert "On doubted: The label can nearly be read off" in text
        assert column in text
        assert "every strategy sees the group" in text
    rows = pd.read_csv(board.page.with_name("leaderboard.csv"), index_col="benchmark")
    assert rows["kind"].to_dict() == {"doubted": "sees group", "plain": "blind"}
    assert pd.isna(rows["doubts"]["plain"])
    assert board.overall[["kind", "predicts_from"]].to_numpy().tolist() == [
        ["sees group", "x, group"]
    ]


def test_it_outlasts_an_archive_and_a_merge_and_quotes_no_cell(board, tmp_path):
    Archive.of(read_cells(board.page.parent), archive := tmp_path / "a.json.xz").write()
    assert b"Herr" not in lzma.decompress(archive.read_bytes())
    for at, source in enumerate((archive, board.page.parent)):
        merged = lf.leaderboard(out=tmp_path / str(at), merge=source, **AGAIN)
        assert merged.table[["kind", "doubts"]].equals(board.table[["kind", "doubts"]])


def test_a_stored_run_that_was_only_warned_shows_it_too(board, tmp_path):
    lf.leaderboard(out=tmp_path / "old", merge=board.page.parent, **AGAIN)
    for path in tmp_path.glob("old/runs/*/result.json"):
        if (record := json.loads(path.read_text())).pop("doubts", None):
            record |= {"format_version": 3, "sees_group": False}
            record["notices"] = [
                "Warning: 'closed_as' all but equals the label. If it is not known at prediction",
                "Warning: 'title' gives away the sensitive column 'sex', so a strategy",
                "Warning: 1,200 rows share their 'id' with another row. One person may",
            ]
            path.write_text(json.dumps(record))
    Archive.of(read_cells(tmp_path / "old"), archive := tmp_path / "a.json.xz").write()
    for options in ({"out": tmp_path / "old"}, {"out": tmp_path / "new", "merge": archive}):
        row = lf.leaderboard(**options, **AGAIN).table.iloc[0]
        assert row["kind"] == "sees group"
        assert all(name in row["doubts"] for name in ("'closed_as'", "'title'", "'id'"))
