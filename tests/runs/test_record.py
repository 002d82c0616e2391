import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference

import lifelong_fair as lf
from support import ROLES, Linear, applicants

ROWS = applicants(900)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("record")
    ROWS.assign(ref=[f"A{n}" for n in ROWS.index]).to_csv(folder / "rows.csv", index=False)
    strategy = {"name": "source_only", "epochs": 30}
    data = {"data": folder / "rows.csv", "id": "ref", **ROLES}
    return lf.run(**data, strategy=strategy, seed=3, out=folder / "run")


@pytest.fixture
def record(result):
    # Other languages' parsers reject NaN and Infinity.
    return json.loads((result.folder / "result.json").read_text(), parse_constant=pytest.fail)


@pytest.fixture
def predictions(result):
    return pd.read_parquet(result.folder / "predictions.parquet")


def test_result_json_has_the_keys_that_outside_scripts_read(record):
    assert record["format_version"] == 5
    assert (record["benchmark"], record["strategy"], record["seed"]) == ("rows", "source_only", 3)
    assert record["order"] == ["Zürich", "Köln", "São Paulo"]
    assert record["train_seconds"] == pytest.approx(
        sum(s["train_seconds"] for s in record["steps"])
    )
    assert len(record["data_fingerprint"]) == len(record["run_id"]) == 64
    assert record["versions"].keys() >= {"lifelong_fair", "torch", "lightning", "avalanche-lib"}
    for name in (
        *("accuracy", "balanced_accuracy", "auc", "fair_accuracy", "eo_gap", "probe_auc"),
        *("dp_gap", "dp_gap_worst_task", "dp_gap_pooled", "dp_gap_corrected", "dp_ratio"),
    ):
        assert 0 <= record["metrics"][name] <= 1, name
    for name in ("balanced_accuracy", "dp_gap"):
        # source_only never changes after the first task.
        assert record["metrics"][f"forgetting_{name}"] == 0
        assert record["metrics"][f"forward_transfer_{name}"] == 0


def test_the_recorded_config_has_the_defaults_and_repeats_the_run(record, predictions):
    config = record["config"]
    assert (config["strategy"]["epochs"], config["budget"], config["labelled"]) == (30, 0.05, 1)
    assert "learning_rate" in config["strategy"]
    again = lf.run(config=config)
    assert again.record["config"] == config
    assert again.predictions["score"].equals(predictions["score"])


def test_each_prediction_leads_back_to_its_source_row(predictions):
    fixed = {"row", "task", "group", "label", "score", "prediction"}
    assert set(predictions) == fixed | {"source", "ref", "label_value", "predicted_value"}
    assert predictions["row"].is_unique
    assert len(predictions) == pytest.approx(0.3 * len(ROWS), abs=6)
    source = ROWS.iloc[predictions["row"]]
    assert predictions["task"].tolist() == source["city"].tolist()
    assert predictions["group"].tolist() == source["sex"].tolist()
    assert predictions["label"].tolist() == (source["hired"] == "Yes").astype(int).tolist()
    assert predictions["ref"].tolist() == [f"A{n}" for n in source.index]
    assert set(predictions["source"]) == {"rows.csv"}
    assert predictions["prediction"].tolist() == (predictions["score"] > 0).astype(int).tolist()


def test_the_metrics_equal_a_recount_by_other_libraries(record, predictions, recount):
    per_task, means = recount(predictions)
    means["dp_gap_worst_task"] = max(task["dp_gap"] for task in per_task.values())
    means["dp_gap_pooled"] = demographic_parity_difference(
        predictions["label"], predictions["prediction"], sensitive_features=predictions["group"]
    )
    assert {name: record["metrics"][name] for name in means} == pytest.approx(means)
    for task, figures in per_task.items():
        assert {name: record["per_task"][task][name] for name in figures} == pytest.approx(figures)


def test_fair_accuracy_follows_its_definition(record, predictions):
    cells = predictions.groupby(["task", "group"])["prediction"]
    p, n = cells.mean().unstack(), cells.size().unstack()
    q = (p["Female"] - p["Male"]) ** 2 - (p * (1 - p) / (n - 1)).sum(axis=1)
    gap, metrics = np.sqrt(np.average(q, weights=n.sum(axis=1))), record["metrics"]
    assert gap > 0.05
    assert metrics["dp_gap_corrected"] == pytest.approx(gap)
    lead = metrics["balanced_accuracy"] - 0.5
    assert metrics["fair_accuracy"] == pytest.approx(0.5 + lead * 0.05 / gap)
    assert metrics["positive_rate"] == p.to_dict("index")


def test_the_counts_are_the_predictions_and_validation_hides_labels(record, predictions):
    expected = np.zeros((3, 2, 3, 2), dtype=int)
    for row in predictions.itertuples():
        cell = record["tasks"].index(row.task), record["groups"].index(row.group)
        expected[*cell, row.label, row.prediction] += 1
    assert record["counts"]["test"] == expected.tolist()
    by_label = np.array(record["counts"]["validation"]).sum(axis=(1, 3))
    assert (by_label > 0).tolist() == [[1, 1, 0], [0, 0, 1], [0, 0, 1]]


def test_a_matrix_has_every_task_after_every_step():
    result = lf.run(data=ROWS, **ROLES, strategy=Linear, labelled="all")
    matrix = result.matrix("auc")
    assert matrix.shape == (3, 3)
    assert matrix.notna().all(axis=None)
    assert matrix.iloc[-1].tolist() == result.per_task["auc"].tolist()
    assert matrix.iloc[-1].tolist() != matrix.iloc[0].tolist()
    # Without a representation there is nothing to probe.
    assert result.metrics["probe_auc"] is None


def test_a_result_is_read_back_as_it_was_returned(result):
    loaded = lf.load_result(result.folder)
    assert loaded.record == result.record
    pd.testing.assert_frame_equal(loaded.predictions, result.predictions, check_dtype=False)


def test_groups_csv_is_a_recount_with_low_ratios_flagged(result, predictions):
    table = pd.read_csv(result.folder / "groups.csv").set_index(["task", "group"]).sort_index()
    cells = predictions.groupby(["task", "group"])["prediction"]
    ratio = cells.mean() / cells.mean().groupby("task").transform("max")
    assert table["rows"].tolist() == cells.size().tolist()
    assert table["positives"].tolist() == cells.sum().tolist()
    assert table["ratio"].tolist() == pytest.approx(ratio.tolist())
    assert table["flagged"].tolist() == (ratio < 0.8).tolist()
    assert table["flagged"].any()
    assert table["positive_rate"].between(table["rate_low"], table["rate_high"]).all()


@pytest.mark.parametrize(
    ("accepted", "rows", "flagged"),
    # In floating point, 0.6 / 0.75 is just under 0.8.
    [(59, 100, True), (60, 100, False), (0, 1, None), (0, 0, None)],
)
def test_the_flag_is_exact_at_four_fifths_and_blank_for_one_row(result, accepted, rows, flagged):
    counts = np.zeros((1, 2, 3, 2), dtype=int)
    counts[0, :, 0] = [[25, 75], [rows - accepted, accepted]]
    record = {"counts": {"test": counts}, "tasks": ["t"], "order": ["t"], "groups": ["a", "b"]}
    flag = lf.Result(result.record | record).groups["flagged"][1]
    assert (None if pd.isna(flag) else flag) == flagged


def test_text_that_looks_like_a_formula_stays_text_in_csv(frame, tmp_path):
    frame["city"] = frame["city"].map({"Zürich": "=1+1", "Köln": "@home", "São Paulo": "-5"})
    lf.run(data=frame, **ROLES, strategy="constant", out=tmp_path)
    assert set(pd.read_csv(tmp_path / "groups.csv")["task"]) == {"'=1+1", "'@home", "-5"}
    assert set(pd.read_parquet(tmp_path / "predictions.parquet")["task"]) == set(frame["city"])


def test_python_writes_nothing_unless_asked(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert lf.run(data=frame, **ROLES, strategy=Linear).folder is None
    assert not list(tmp_path.iterdir())
