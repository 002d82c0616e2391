"""Runs with a numeric label."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, mean_prediction
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

import lifelong_fair as lf
from lifelong_fair.metrics import numeric
from support import applicants, quick

ROLES = {"label": "pay", "sensitive": "sex", "task": "city", "target": "numeric"}
FLAGS = [word for key, value in ROLES.items() for word in (f"--{key}", value)]


@pytest.fixture(scope="module")
def pay():
    frame = applicants(900).drop(columns="hired")
    return frame.assign(pay=(1000 + 100 * frame["skill"] + 10 * frame["height"]).round(1))


@pytest.mark.parametrize("name", ["source_only", "fair_mtl", "fair_mtl_deep"])
def test_the_figures_equal_a_recount_and_the_saved_model_predicts_the_same(pay, tmp_path, name):
    result = lf.run(data=pay, strategy=quick(name), out=tmp_path, **ROLES)
    rows = result.predictions
    assert rows["label"].tolist() == pytest.approx(pay["pay"][rows["row"]].tolist())
    for task, own in rows.groupby("task"):
        pair = own["label"].astype(float), own["prediction"].astype(float)
        means = MetricFrame(
            metrics=mean_prediction, y_true=pair[0], y_pred=pair[1], sensitive_features=own["group"]
        )
        expected = {
            "mae": mean_absolute_error(*pair),
            "rmse": root_mean_squared_error(*pair),
            "mean_gap": means.difference(),
            "ks_gap": ks_2samp(*(part for _, part in pair[1].groupby(own["group"]))).statistic,
        }
        assert result.per_task.loc[task, list(expected)].to_dict() == pytest.approx(expected)
    assert result.metrics["mae"] == pytest.approx((rows["label"] - rows["score"]).abs().mean())
    assert "fair_accuracy" not in result.metrics
    again = lf.load(tmp_path).predict(pay).iloc[rows["row"]]
    assert again["prediction"].tolist() == rows["prediction"].tolist()


def test_the_fair_methods_close_the_mean_gap_and_beat_a_constant(pay):
    plain, soft = ({"name": "fair_mtl", "fairness_weight": weight} for weight in (0, 10))
    constant, unfair, *fair = (
        lf.pool([lf.run(data=pay, strategy=one, seed=s, probes=False, **ROLES) for s in (0, 1)])
        for one in ("constant", plain, soft, "fair_mtl_deep")
    )
    # The planted gap: 8 cm at 10 a centimetre, with a standard error of about 10.
    assert unfair["mean_gap_corrected"].value == pytest.approx(80, abs=25)
    assert constant["mean_gap_corrected"].value == 0
    for pooled in fair:
        assert pooled["mae"].value < 0.8 * constant["mae"].value
        assert pooled["mean_gap_corrected"].value < unfair["mean_gap_corrected"].value / 2


def test_the_squared_mean_gap_is_unbiased():
    random, tasks = np.random.default_rng(0), 20_000
    group, task = np.tile([0, 0, 0, 1, 1, 1, 1, 1], tasks), np.arange(tasks).repeat(8)
    values = random.normal(0.5 * group, 1 + group)
    sums = numeric.prediction_sums(values, values, group, task)
    assert numeric.squared_gaps(sums)[0] == pytest.approx(0.25, abs=0.04)
    assert numeric.summarise(sums)["mean_gap"] > 0.9


@given(st.integers(0, 10_000))
def test_the_output_gap_is_the_papers_definition(seed):
    random, levels = np.random.default_rng(seed), np.arange(1.0, 6)
    values, group = random.uniform(0, 7, 40), np.arange(40) % 2
    shares = pd.crosstab(values.round().clip(1, 5), group, normalize="columns")
    expected = (shares[0] - shares[1]).abs().sum() / len(levels)
    assert lf.output_gap(values, group, 0 * group, levels) == pytest.approx(expected)


def test_a_label_saved_with_a_currency_and_decimal_commas_gives_the_same_run(pay, tmp_path, cli):
    pay.to_csv(tmp_path / "clean.csv", index=False)
    texts = [f"{value:,.2f} €".translate({44: ".", 46: ","}) for value in pay["pay"]]
    pay.assign(pay=texts).to_csv(tmp_path / "excel.csv", index=False, sep=";", decimal=",")
    for name in ("clean", "excel"):
        words = ["--data", tmp_path / f"{name}.csv", "--out", tmp_path / name, *FLAGS]
        status, out, _ = cli("run", "--strategy", "fair_mtl", *words)
        assert status == 0
        assert "mean_gap_corrected" in out
    assert lf.load_result(tmp_path / "clean").metrics == lf.load_result(tmp_path / "excel").metrics


def test_a_mismatch_of_label_and_method_is_named(pay):
    with pytest.raises(lf.NeedsError, match="faruli does not serve a numeric label"):
        lf.run(data=pay, strategy="faruli", **ROLES)
    with pytest.raises(lf.DataError, match="--target numeric"):
        lf.run(data=pay, strategy="constant", **ROLES | {"target": "binary"})
    with pytest.raises(lf.DataError, match="degree"):
        lf.run(data=pay, strategy="constant", **ROLES | {"label": "degree"})
