"""A suite's parts: their seeds, and their means."""

import shutil

import pandas as pd
import pytest
from pages import views_in
from rules import STREAM, Rule, titled

import lifelong_fair as lf

BIASES = {"a": 1.5, "b": 1.0, "c": 0.5, "d": 0.2}
SUITE = {
    "benchmarks": [STREAM | {"rows": 600, "title": name, "bias": b} for name, b in BIASES.items()],
    "strategies": [titled(Rule, "sharp"), titled(Rule, "blurred", noise=1.5)],
    "parts": {"<one>": {"benchmarks": ["a", "b"]}, "two": {"benchmarks": ["c", "d"], "seeds": 2}},
    **{"seeds": 3, "settings": 2, "probes": False, "keep_models": False},
}


@pytest.fixture(scope="module")
def parted(tmp_path_factory):
    return lf.leaderboard(SUITE, out=tmp_path_factory.mktemp("parted"), figures=False)


@pytest.mark.slow
def test_a_part_runs_its_own_number_of_seeds(parted):
    assert parted.table.groupby("benchmark")["seeds"].max().tolist() == [3, 3, 2, 2]
    assert not parted.table["incomplete"].any()


def test_a_parts_table_is_that_of_its_benchmarks_alone(parted, tmp_path):
    alone = lf.leaderboard(SUITE, part="two", out=tmp_path, figures=False)
    part = parted.parts.query("part == 'two'").drop(columns=["part", "part_benchmarks"])
    both = (
        one.drop(columns="train_seconds") for one in (part.reset_index(drop=True), alone.overall)
    )
    pd.testing.assert_frame_equal(*both, check_dtype=False)
    areas = parted.table.query("benchmark in ['c', 'd']").groupby("strategy")["frontier_area"]
    assert part.set_index("strategy")["frontier_area"].to_dict() == pytest.approx(
        areas.mean().to_dict()
    )
    assert alone.parts.empty
    assert not (tmp_path / "parts.csv").exists()


def test_every_report_shows_the_parts_and_a_later_ranking_keeps_them(parted, cli):
    out = parted.page.parent
    status, printed, _ = cli("leaderboard", "--no-run", "--no-figures", "--out", out)
    assert status == 0
    for text in (printed, (out / "leaderboard.md").read_text()):
        assert text.index("All benchmarks") < text.index("Two benchmarks")
    means = [view["title"] for view in views_in(parted.page.read_text()) if view["streams"][1:]]
    assert means == [f"mean of {n} streams" for n in ("all 4", "the 2 <one>", "the 2 two")]
    assert "mean: two" in (out / "leaderboard.tex").read_text()


def test_a_ranking_alone_takes_new_parts_and_refuses_to_ignore_one(parted, tmp_path, refusal):
    out = shutil.copytree(parted.page.parent, tmp_path / "copy")
    board = lf.leaderboard(
        out=out, run=False, figures=False, parts={"x": {"benchmarks": ["a", "d"]}}
    )
    assert set(board.parts["part_benchmarks"]) == {'["a", "d"]'}
    words = ["leaderboard", "--no-run", "--out", out, "--parts"]
    assert "Unknown benchmark 'e'" in refusal(*words, '{"x": {"benchmarks": ["a", "e"]}}')
    assert "would do nothing" in refusal(*words, '{"x": {"benchmarks": ["a"]}}', "--part", "x")


def test_compare_gives_each_parts_mean(parted, cli):
    found = lf.compare(parted.page.parent, "sharp", "blurred").set_index("benchmark")
    assert found.index.tolist() == [*BIASES, "(<one>)", "(two)", "(all)"]
    assert found["difference"]["(two)"] == pytest.approx(found["difference"][["c", "d"]].mean())
    listed = parted.comparisons.query("benchmark == '(two)' and strategy == 'sharp'")
    assert found["p"]["(two)"] == pytest.approx(listed["frontier_p"].item())
    assert "Over 4 benchmarks" in cli("compare", parted.page.parent, "sharp", "blurred")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--part", "stil"], "Did you mean 'still'?"),
        (["--part", "shifting", "--benchmarks", "adult"], "Unknown part 'shifting'"),
        (["--part", "still", "--benchmarks", "adult", "oulad"], "not in the part 'still'"),
        (["--parts", '{"x": {"benchmarks": ["adlt"]}}'], "Did you mean 'adult'?"),
        (["--parts", '{"x": {"benchmarks": ["adult"], "seeds": 11}}'], "has 11 seeds"),
        (["--parts", '{"x": {"benchmarks": ["adult"], "seed": 1}}'], "for --parts"),
        (["--parts", '{"all": {"benchmarks": ["adult"]}}'], "cannot be called 'all'"),
    ],
)
def test_a_bad_part_is_one_message(words, message, refusal, tmp_path):
    assert message in refusal("grid", "--suite", "core", "--out", tmp_path, *words)
