"""One leaderboard with awkward names: its files, and what W&B is given."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
import wandb
from grids import ranked
from pages import views_in
from rules import STREAM, Broken, Rule, titled
from wandb_files import read_runs

import lifelong_fair as lf
from lifelong_fair.boards.ranking.board_folder import read_tracks
from lifelong_fair.boards.report import frontier_chart
from support import QUICK_FARULI, ROLES, applicants

NAMES = {"Zürich": "<b>", "Köln": "=1+1", "São Paulo": "a_b & c"}
TITLE, ODD = "<script>$x^</script>", "=odd|_one_"
FIELD = [
    QUICK_FARULI | {"title": "faruli"},
    titled(Rule, ODD),
    titled(Broken, "broken"),
    "constant",
]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    frame = applicants().replace({"city": NAMES})
    options = {"seeds": 2, "settings": 1, "probes": False, "out": tmp_path_factory.mktemp("board")}
    options |= {"benchmarks": lf.OwnData(data=frame, title=TITLE, **ROLES), "strategies": FIELD}
    yield lf.leaderboard(wandb="trial", logger="csv", figures=True, **options)
    wandb.teardown()


def test_the_whole_report(board):
    """One test, since parallel workers would each build the leaderboard again."""
    out = board.page.parent
    check_files(out)
    check_wandb(board, out)


def check_files(out):
    (figures,) = (out / "figures").iterdir()
    for name in (
        "frontier",
        "ranks",
        "tradeoff",
        "stream",
        "steps-dp_gap",
        "order-faruli-*",
        "tsne",
    ):
        assert next(figures.glob(f"{name}.pdf")).read_bytes().startswith(b"%PDF")
    (view,) = views_in((out / "index.html").read_text())
    assert {out / f"{stem}.png" for _, stem, _ in view["files"]} == set(figures.glob("*.png"))
    assert frontier_chart.CAPTION in (caption for *_, caption in view["files"])
    table = pd.read_csv(out / "leaderboard.csv")
    assert f"'{ODD}" in set(table["strategy"])
    assert not table["worst_task"].str.startswith("=").any()
    markdown = (out / "leaderboard.md").read_text()
    assert not re.search(r"(?<!\\)<", markdown)
    assert r"=odd\|\_one\_" in markdown
    latex = (out / "leaderboard.tex").read_text()
    assert r"\textless{}script\textgreater{}\$x\textasciicircum{}" in latex.replace(r" \\ ", "")
    assert len(list(out.glob("logs/*/version_0/metrics.csv"))) == 6


def check_wandb(board, out):
    *runs, summary = (run for run in read_runs(out) if run.job_type != "row")
    assert len({run.id for run in runs}) == len(runs) == 6
    groups = pd.DataFrame(
        [(r.group, r.config["leaderboard.strategy"], r.config["seed"]) for r in runs]
    )
    assert groups.groupby([0, 1])[2].agg(sorted).tolist() == [[0, 1]] * 3
    assert len({frozenset(run.steps[0]) for run in runs}) == 1

    shown = json.loads(next(summary.folder.rglob("files/**/leaderboard*.table.json")).read_bytes())
    scores = [row[shown["columns"].index("fair_accuracy")] for row in shown["data"]]
    assert np.array(scores, float) == pytest.approx(board.table["fair_accuracy"], nan_ok=True)
    files = summary.artifacts()
    assert pd.read_parquet(io.BytesIO(files["overall.parquet"]))["strategy"].size == 4
    tables = (content for name, content in files.items() if name.endswith(".parquet"))
    uploaded = (pd.read_parquet(io.BytesIO(content)).to_csv() for content in tables)
    assert not any("100%" in table for table in uploaded), "An error's message may quote a row."
    pictures = [path.read_bytes() for path in summary.folder.rglob("*.png")]
    assert next(out.glob("figures/*/tradeoff.png")).read_bytes() in pictures
    assert next(out.glob("figures/*/tsne.png")).read_bytes() not in pictures
    assert "index.html" not in files
    weights = [torch.load(io.BytesIO(run.artifacts()["weights.pt"])) for run in runs]
    assert sum("network.hedge.log_alpha" in one["tensors"] for one in weights) == 2

    lf.leaderboard(out=out, run=False, figures=False, wandb="trial")
    assert len(read_runs(out)) == 6 + 2 + 2, "Runs, rows and summaries."


@pytest.mark.slow
def test_own_and_shown_rows_stand_out_on_their_own_frontiers(tmp_path):
    field = [titled(Rule, "mine"), "constant", "fair_projection"]

    def standing_out(focus):
        (axes,) = frontier_chart.by_strategy(track.boards[0].rows, focus).axes
        lines = [line for line in axes.lines if line.get_linewidth() > 2]
        band = np.linspace(0.025, 0.1, 16)
        areas = sorted(np.interp(band, *line.get_data()).mean() for line in lines)
        names = [t.get_text().split()[0] for t in axes.texts if t.get_fontweight() == "bold"]
        assert areas == pytest.approx(sorted(rows.loc[names, "frontier_area"]))
        assert len(axes.texts) == 3
        return set(names)

    board = lf.leaderboard(
        strategies=field, out=tmp_path, benchmarks=STREAM, seeds=2, probes=False, figures=False
    )
    rows = board.table.set_index("strategy")
    (track,) = read_tracks(tmp_path, 0.05)
    assert standing_out(board.focus) == {"mine"}
    assert standing_out(ranked(tmp_path, show="constant").focus) == {"mine", "constant"}
