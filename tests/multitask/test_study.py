from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import lifelong_fair as lf
from lifelong_fair.data.split import split_tasks
from lifelong_fair.json_values import read_stored
from lifelong_fair.strategies.adversarial_representation import Alfr, Laftr
from lifelong_fair.strategies.multitask.moments import Moments
from lifelong_fair.studies.fair_mtl import adversarial, methods, paper, study
from lifelong_fair.studies.fair_mtl.data import Repetition
from lifelong_fair.studies.fair_mtl.trial import run_trial
from support import TESTS, adversary_loss, applicants, run_here

TINY = methods.Grid((-2.0,), (0,), folds=2, repetitions=2, new_share=0.25)


def benchmark(title="pay"):
    frame = applicants(1200).drop(columns="hired")
    frame["city"] += (frame.index % 3).astype(str)
    frame["pay"] = (frame["skill"] + frame["height"] / 4).round()
    roles = {"label": "pay", "sensitive": "sex", "task": "city"}
    return lf.OwnData(data=frame, target="numeric", title=title, **roles)


@pytest.fixture(scope="module")
def table():
    return benchmark().load()


@pytest.mark.slow
def test_the_study_writes_its_tables_and_figures_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(adversarial, "ROUNDS", 10)
    monkeypatch.setattr(study, "run_all", run_here)
    options = {"out": tmp_path, "grid": TINY, "benchmarks": [benchmark("<b>$x^")], "workers": 1}
    found = lf.reproduce("fair-mtl", **options)
    rows = found["repetitions"].query("selection == 'error' and tasks == 'new'")
    rows = rows.query("group_input == 'out' and method == 'MTL'")
    table = found["table1"].query(
        "selection == 'error' and tasks == 'new' and group_input == 'out'"
    )
    table = table.set_index("method")
    assert table.loc["MTL", ["err", "err_sd"]].tolist() == pytest.approx(
        list(rows["err"].agg(["mean", "std"]))
    )
    assert table.loc["MTL", "err"] < table.loc["task mean", "err"] / 2
    assert table.loc["STL constrained", "mean_gap"] < table.loc["STL", "mean_gap"] / 2
    assert set(found["table2"]["method"]) >= set(paper.TABLE_2)
    assert found["bounds"]["vacuous"].all()
    assert pd.read_csv(tmp_path / "table1.csv").shape == found["table1"].shape
    assert (tmp_path / "figure2.png").read_bytes().startswith(b"\x89PNG")
    assert "<b>" not in (tmp_path / "report.md").read_text()

    stored = read_stored(TESTS / "fixtures/v1/fair_mtl_trial.json", study.TRIAL_FORMAT)
    assert {key for row in stored["rows"] for key in row} <= set(found["repetitions"])

    monkeypatch.setattr(study, "run_trial", None)
    assert lf.reproduce("fair-mtl", **options)["table1"].equals(found["table1"])


def test_test_rows_choose_nothing(table):
    grid = replace(TINY, log_regularizations=(-4.0, -2.0, -1.0, 0.0))
    splits = split_tasks(table, 0)
    label, test = table.label.copy(), np.concatenate([split.test for split in splits])
    label[test] = np.random.default_rng(0).permutation(label[test])
    before, after = (
        pd.DataFrame(run_trial(one, grid, "MTL soft", 0, False))
        for one in (table, replace(table, label=label))
    )
    chosen = ["regularization", "rank", "fairness_weight", "fair"]
    assert before[chosen].equals(after[chosen])
    assert (before["err"] != after["err"]).all()


@pytest.mark.parametrize("method", ["M2", pytest.param("M3", marks=pytest.mark.slow)])
def test_the_adversarial_methods_trade_error_for_parity(table, method):
    rows = Repetition.draw(table, 0, False, None).train
    moments, shared = Moments.of(rows), {"regularization": 0.01, "rank": 2}
    settings = [shared | {"fairness_weight": weight} for weight in (0.0, 10.0)]
    models = dict(methods.fit_each(method, rows, moments, settings))
    plain, fair = (models[at].predict(rows.x, rows.task) for at in (0, 1))
    exact = methods.fit("MTL", rows, moments, shared).predict(rows.x, rows.task)
    assert np.abs(plain - exact).mean() < 0.02
    gaps = [abs(p[rows.group == 0].mean() - p[rows.group == 1].mean()) for p in (plain, fair)]
    assert gaps[1] < gaps[0] / 2
    alone = methods.fit(method, rows, moments, settings[0])
    assert alone.weights == pytest.approx(models[0].weights, abs=1e-3)


@pytest.mark.parametrize(("method", "strategy"), [("M2", Laftr), ("M3", Alfr)])
def test_the_adversarial_losses_are_those_of_the_strategies(method, strategy):
    guesses = torch.randn(3, 50, generator=torch.Generator().manual_seed(0))
    group = torch.arange(50).clamp(max=20) % 3
    losses = adversarial.LOSSES[method](guesses[None])[0] * adversarial.balanced_shares(group).T
    torch.testing.assert_close(losses.sum(0).mean(), adversary_loss(strategy, guesses.T, group))


def test_the_papers_grid_is_the_papers():
    grid = methods.GRIDS["paper"]
    penalties = [setting["regularization"] for setting in grid.settings("STL", 16)]
    assert (len(penalties), penalties[0], penalties[-1]) == (51, 1e-6, 1e4)
    assert (grid.folds, grid.repetitions) == (10, 30)
    assert {setting["rank"] for setting in grid.settings("MTL", 16)} == {1, 2, 4, 8, 16}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fair-mlt"], "Did you mean 'fair-mtl'"),
        (["fair-mtl", "--grid", "huge"], "grid"),
        (["fair-mtl", "--repetitions", "0"], "repetitions"),
        (["fair-mtl", "--benchmarks", "synthetic", "synthetic"], "Two benchmarks"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(refusal, tmp_path, words, message):
    assert message in refusal("reproduce", *words, "--out", tmp_path / "study")
    assert not (tmp_path / "study").exists()
