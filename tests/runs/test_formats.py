import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import lifelong_fair as lf
from lifelong_fair.config import merge_config, read_config
from lifelong_fair.registry import find_class
from lifelong_fair.runner.preparation import prepare
from lifelong_fair.store.checkpoint import CHECKPOINT_FORMAT, Checkpoint
from lifelong_fair.store.migrations.states import migrated_state
from lifelong_fair.store.result import RESULT_FORMAT
from lifelong_fair.strategy.state import capture_state
from support import ROLES, TESTS, applicants

FIXTURES = TESTS / "fixtures"
RUNS = sorted(path.parent for path in FIXTURES.glob("v*/*/checkpoint.pt"))
NEWEST = json.loads((FIXTURES / "v5/projection/result.json").read_bytes())
each_run = pytest.mark.parametrize("folder", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIXTURES / "v1/faruli", tmp_path / "run")


def test_every_format_version_has_a_fixture():
    results = {lf.load_result(run).record["format_version"] for run in RUNS}
    checkpoints = {torch.load(run / "checkpoint.pt")["format_version"] for run in RUNS}
    assert results == set(range(1, RESULT_FORMAT + 1))
    assert checkpoints == set(range(1, CHECKPOINT_FORMAT + 1))


@each_run
def test_a_stored_result_opens_whole(folder):
    result, stored = lf.load_result(folder), json.loads((folder / "result.json").read_bytes())
    assert result.metrics.items() >= stored["metrics"].items()
    assert result.predictions.equals(pd.read_parquet(folder / "predictions.parquet"))
    assert result.matrix("dp_gap").iloc[-1].tolist() == result.per_task["dp_gap"].tolist()
    groups = pd.read_csv(folder / "groups.csv", dtype={"flagged": "boolean"})
    pd.testing.assert_frame_equal(result.groups[list(groups)], groups, check_dtype=False)
    pooled = lf.pool([result])["fair_accuracy"]
    assert pooled.value == pytest.approx(stored["metrics"]["fair_accuracy"])
    assert result.record.keys() >= NEWEST.keys() - {"label_values"}
    for part in ("config", "needs"):
        assert result.record[part].keys() == NEWEST[part].keys()


@each_run
def test_a_stored_model_opens_whole_and_predicts_the_same(folder):
    model, stored = lf.load(folder), pd.read_parquet(folder / "predictions.parquet")
    saved, loaded = torch.load(folder / "checkpoint.pt"), capture_state(model.strategy)
    today = migrated_state(saved["strategy_state"], model.strategy)
    for part in ("tensors", "attributes"):
        assert len(today[part]) == len(saved["strategy_state"][part])
    assert model.strategy.kept_rows() == lf.load_result(folder).record["kept_rows"]
    tensors = today["tensors"]
    torch.testing.assert_close({name: loaded["tensors"][name] for name in tensors}, tensors)
    assert loaded["attributes"].keys() >= today["attributes"].keys()
    predicted = model.predict(folder.parent / "rows.csv").iloc[stored["row"]]
    # Another processor may round differently.
    assert predicted["score"].tolist() == pytest.approx(stored["score"].tolist(), abs=1e-5)
    assert predicted["prediction"].tolist() == stored["prediction"].tolist()


@each_run
def test_a_stored_model_learns_another_task(folder, tmp_path):
    rows = applicants(120, seed=1)
    result = lf.load(folder).learn(rows, task_name="Oslo", probes=False, out=tmp_path)
    assert result.record["continues"]["run"] == lf.load_result(folder).record["run_id"]
    assert result.order == [*lf.load_result(folder).order, "Oslo"]


def test_so_does_one_that_took_its_first_steps_from_an_older_format(tmp_path):
    model, rows = lf.load(FIXTURES / "v3/continued/run"), applicants(120, seed=2)
    assert model.learn(rows, task_name="Rome", out=tmp_path).order[3:] == ["Oslo", "Rome"]


@each_run
def test_a_stored_config_means_the_same_data_and_split(folder):
    run = prepare(merge_config(read_config(folder.with_suffix(".yaml"))))
    stored = lf.load_result(folder)
    for key in ("benchmark", "strategy", "tasks", "groups", "data_fingerprint"):
        assert run.header[key] == stored.record[key]
    assert sorted(run.stream.test_origin["row"]) == stored.predictions["row"].tolist()


def test_a_stored_id_is_read_and_not_computed_again(tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(NEWEST | {"run_id": "as stored"}))
    assert lf.load_result(tmp_path).record["run_id"] == "as stored"


def test_a_stored_run_of_a_grid_has_the_id_that_names_its_folder():
    folders = [path.parent for path in FIXTURES.glob("v*/**/runs/*/result.json")]
    ids = [lf.load_result(folder).record["run_id"][:10] for folder in folders]
    assert ids == [folder.name[-10:] for folder in folders] != []


def test_a_newer_result_is_refused(copy):
    (copy / "result.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(lf.RecordError, match=r"result\.json has format_version 99.*Upgrade"):
        lf.load_result(copy)


def test_a_newer_checkpoint_is_refused(copy):
    torch.save({"format_version": 99}, copy / "checkpoint.pt")
    with pytest.raises(lf.RecordError, match=r"checkpoint\.pt has format_version 99.*Upgrade"):
        lf.load(copy)


@pytest.mark.parametrize("flag", ["--config", "--benchmark"])
def test_a_newer_yaml_file_is_refused(refusal, tmp_path, flag):
    (tmp_path / "new.yaml").write_text("format_version: 99\n")
    message = refusal("run", flag, tmp_path / "new.yaml", "--strategy", "constant")
    assert "new.yaml has format_version 99" in message
    assert "Upgrade" in message


@pytest.mark.parametrize("name", ["result.json", "predictions.parquet"])
def test_a_file_cut_short_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:200])
    with pytest.raises(lf.RecordError, match=f"{name} is damaged"):
        lf.load_result(copy)


def test_a_result_opens_without_the_other_files(copy):
    for name in ("predictions.parquet", "checkpoint.pt", "groups.csv"):
        (copy / name).unlink()
    result = lf.load_result(copy)
    assert result.predictions is None
    assert len(result.groups) == 6


QUIRKS = FIXTURES / "v1/quirks"


def test_a_stored_model_reads_new_rows_as_it_learned_them_and_not_as_a_new_one_would():
    stored = pd.read_parquet(QUIRKS / "run/predictions.parquet")
    predicted = lf.load(QUIRKS / "run").predict(QUIRKS / "rows.csv").iloc[stored["row"]]
    assert predicted["score"].tolist() == pytest.approx(stored["score"].tolist(), abs=1e-5)
    today = lf.tabulate(QUIRKS / "rows.csv", **ROLES).features
    assert today["owner"].nunique() == 2
    assert (today["tenure"].dtype, today["born"].max() < 365 * 30) == (float, True)


def test_a_stored_result_with_partly_labelled_tasks_is_corrected_as_it_is_read(caplog):
    folder = QUIRKS / "run"
    result, stored = lf.load_result(folder), json.loads((folder / "result.json").read_bytes())
    assert "now weighted by labelled rows" in caplog.text
    labels = result.predictions.groupby("task")["label"].count()[result.order]
    for name in ("accuracy", "balanced_accuracy", "auc"):
        by_step = [np.average(row, weights=labels) for row in result.matrix(name).to_numpy()]
        assert [step["metrics"][name] for step in result.record["steps"]] == pytest.approx(by_step)
        assert result.metrics[name] == pytest.approx(by_step[-1])
        assert result.metrics[name] != pytest.approx(stored["metrics"][name])
    for metrics, part in ((result.metrics, "test"), (result.validation_metrics, "validation")):
        pooled = lf.pool([result], part=part)
        assert metrics["fair_accuracy"] == pytest.approx(pooled["fair_accuracy"].value)
    for name in ("dp_gap", "dp_gap_corrected", "forgetting_dp_gap"):
        assert result.metrics[name] == pytest.approx(stored["metrics"][name])


def test_a_stored_run_with_a_journal_resumes_to_the_same_end(tmp_path):
    config = FIXTURES / "v3/unfinished/run.yaml"
    folder = shutil.copytree(config.with_suffix(""), tmp_path / "run")
    steps = [json.loads(line) for line in (folder / "checkpoint.steps").read_text().splitlines()]
    resumed = lf.run(config=config, out=folder)
    assert resumed.record["steps"][1]["train_seconds"] == steps[1]["train_seconds"]
    expected = lf.run(config=config).predictions
    pd.testing.assert_frame_equal(resumed.predictions, expected, atol=1e-4)
    predicted = lf.load(folder).predict(QUIRKS / "rows.csv").iloc[expected["row"]]
    assert predicted["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-4)


def test_a_stored_live_run_resumes_with_the_approvals_that_it_made(tmp_path):
    config = FIXTURES / "v5/live/run.yaml"
    folder = shutil.copytree(config.with_suffix(""), tmp_path / "run")
    stored = Checkpoint.load(folder / "checkpoint.pt").steps
    resumed, whole = lf.run(config=config, out=folder), lf.run(config=config)
    assert len(stored) == 3 < len(resumed.order)
    for key in ("train_seconds", "state_bytes"):
        assert [s[key] for s in resumed.record["steps"][:3]] == [step[key] for step in stored]
    late = [[step["late_labels"] for step in run.record["steps"]] for run in (resumed, whole)]
    assert late[0] == late[1]
    pd.testing.assert_frame_equal(resumed.predictions, whole.predictions, atol=1e-4)


@each_run
def test_only_a_result_of_format_5_or_later_was_measured_and_tried(folder):
    record = lf.load_result(folder).record
    is_known = record["state_bytes"] is not None, record["row_scoring"] == "alone"
    assert is_known == (record["format_version"] >= 5,) * 2


def test_a_stored_run_of_classes_pixels_and_text_opens_whole(pretrained, tmp_path):
    folder = FIXTURES / "v3/mixed"
    result, model = lf.load_result(folder / "run"), lf.load(folder / "run")
    types = {"flagged": "boolean", **dict.fromkeys(("task", "group", "class"), str)}
    groups = pd.read_csv(folder / "run/groups.csv", dtype=types)
    pd.testing.assert_frame_equal(result.groups, groups, check_dtype=False)
    assert lf.pool([result])["fair_accuracy"].value == pytest.approx(
        result.metrics["fair_accuracy"]
    )
    # By its files, in case the hub no longer serves that revision.
    rows = {"data": folder / "rows.parquet", "text_model": pretrained["text"]}
    scores = model.predict(**rows).iloc[result.predictions["row"]].filter(like="score_")
    assert scores.to_numpy() == pytest.approx(result.predictions[list(scores)].to_numpy(), abs=1e-4)
    assert model.learn(**rows, task_name="east", out=tmp_path, probes=False).order[-1] == "east"
    header = prepare(merge_config(read_config(folder / "run.yaml"))).header
    assert header["data_fingerprint"] == result.record["data_fingerprint"]


@pytest.mark.parametrize("name", ["parity_shift", "gap_replay", "laftr", "group_threshold"])
def test_a_stored_model_loads_into_the_object_that_made_it_though_defaults_have_changed(name):
    options = yaml.safe_load((FIXTURES / f"v1/{name}.yaml").read_text())["strategy"]
    cls, folder = find_class("strategy", options.pop("name")), FIXTURES / "v1" / name
    rows = folder.parent / "rows.csv"
    assert (
        lf.load(folder, strategy=cls(**options)).predict(rows).equals(lf.load(folder).predict(rows))
    )
    with pytest.raises(lf.ConfigError, match=r"differs from the run's in: batches\."):
        lf.load(folder, strategy=cls(**options | {"batches": 99}))
