import io
import json
import shutil
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
import wandb
from lightning.pytorch.loggers import CSVLogger, WandbLogger
from wandb_files import read_runs

import lifelong_fair as lf
from lifelong_fair.tracking import loggable
from support import (
    ROLES,
    SMALL,
    TESTS,
    Linear,
    applicants,
    crashing,
)

ROWS = applicants().assign(ref=lambda rows: [f"person-{n}" for n in rows.index], salary=73519.25)
ROWS.loc[::2, "salary"] = 1000


class Hoarder(Linear):
    """Leaves a row of data in every place that a plug-in has."""

    def learn(self, step, fit):
        super().learn(step, fit)
        self.rows, self.row = step.rows, step.rows.x[0]
        self.register_buffer("memory", step.rows.x[0].clone())
        return {"row": step.rows.x[0]}


def run(out):
    return lf.run(SMALL, Linear, labelled="all", wandb="trial", out=out)


@pytest.fixture(scope="module", autouse=True)
def _stop_the_wandb_service():
    yield
    wandb.teardown()


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    settings = {"labelled": "all", "seed": 2, "out": tmp_path_factory.mktemp("logged")}
    return lf.run(data=ROWS, id="ref", **ROLES, strategy=Hoarder, wandb="trial", **settings)


@pytest.fixture
def logged(result):
    (only,) = read_runs(result.folder)
    return only


def test_the_run_has_its_project_group_and_flat_config(result, logged):
    assert (logged.project, logged.exit_code) == ("trial", 0)
    assert logged.group.startswith("own_data-Hoarder-")
    expected = {"seed": 2, "labelled": "all", "strategy.learning_rate": 0.05, "sees_group": False}
    assert logged.config.items() >= expected.items()


def test_each_step_is_logged_against_the_stream_step(result, logged):
    assert [row["stream_step"] for row in logged.steps] == [0, 1, 2]
    for row, step in zip(logged.steps, result.record["steps"], strict=True):
        assert {name: row[f"test/{name}"] for name in step["metrics"]} == step["metrics"]
    axes = {r.metric.glob_name: r.metric.step_metric for r in logged.records}
    assert axes["*"] == "stream_step"


def test_the_summary_is_the_final_metrics(result, logged):
    for name in ("fair_accuracy", "dp_gap", "auc", "forgetting_dp_gap"):
        assert logged.summary[name] == result.metrics[name]
    assert logged.summary["order"] == result.order


def test_tables_figures_weights_and_aggregates_are_logged(result, logged):
    assert {"tables/per_task", "tables/groups", "figures/steps"} <= logged.media
    files = logged.artifacts()
    assert json.loads(files["result.json"])["counts"] == result.record["counts"]
    weights = torch.load(io.BytesIO(files["weights.pt"]))
    assert weights["tensors"]["layer.weight"].equal(result.strategy.layer.weight)


def test_no_row_of_data_is_logged(result, logged):
    row, scores = result.strategy.row.numpy(), result.predictions["score"].to_numpy()
    planted = [b"person-", b"MSc", b"73519", row.tobytes(), scores[:2].tobytes()]
    planted += [repr(float(value))[:9].encode() for value in (row[-1], scores[0])]
    files = [path.read_bytes() for path in logged.folder.rglob("*") if path.is_file()]
    uploaded = b"".join([*files, *logged.artifacts().values()])
    assert b"fair_accuracy" in uploaded
    assert [value for value in planted if value in uploaded] == []
    # The search can find them: the run's own files hold these two.
    assert planted[3] in (result.folder / "checkpoint.pt").read_bytes()
    assert planted[5] in (result.folder / "result.json").read_bytes()
    kinds = {record.WhichOneof("record_type") for record in logged.records}
    assert not kinds & {"output", "output_raw", "stats"}


def test_no_name_of_a_task_or_group_of_a_few_people_is_logged(tmp_path):
    rows = applicants()
    rows.loc[:2, "city"], rows.loc[3:5, "sex"] = "SecretTown", "SecretSex"
    options = {"task_order": ["Zürich", "SecretTown"], "logger": "csv", "probes": False}
    lf.run(data=rows, **ROLES, strategy="constant", wandb="trial", out=tmp_path, **options)
    (logged,) = read_runs(tmp_path)
    files = (path for at in (logged.folder, tmp_path / "logs") for path in at.rglob("*"))
    sent = b"".join([*(p.read_bytes() for p in files if p.is_file()), *logged.artifacts().values()])
    assert b"Female" in sent
    assert b"Secret" not in sent
    assert "(withheld 1)" in logged.summary["order"]


def test_a_resumed_run_is_the_same_wandb_run_and_is_logged_once(tmp_path, caplog):
    with crashing(Linear, 2):
        run(tmp_path)
    run(tmp_path)
    assert f"wandb sync {tmp_path}/wandb/offline-run-" in caplog.text
    run(tmp_path)
    assert "logged to the W&B project trial already" in caplog.text
    *_, resumed = found = read_runs(tmp_path)
    assert {one.id for one in found} == {resumed.id}
    assert [row["stream_step"] for one in found for row in one.steps] == [0, 1, 2, 3]
    assert resumed.exit_code == 0


def test_a_finished_run_is_logged_afterwards_from_its_folder_alone(cli, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures/v1/faruli", tmp_path / "run")
    assert cli("log", folder, "--wandb", "logged-before")[0] == 0
    assert not read_runs(folder)
    assert cli("log", folder, "--wandb", "later")[0] == 0
    (logged,) = read_runs(folder)
    assert logged.summary["fair_accuracy"] == lf.load_result(folder).metrics["fair_accuracy"]
    assert "figures/order" in logged.media


def test_settings_do_not_share_a_group_and_seeds_do():
    header = lf.load_result(TESTS / "fixtures/v1/faruli").record
    groups = [
        loggable.names_of(header | {"config": header["config"] | change})[1]
        for change in ({}, {"seed": 1}, {"labelled": "all"}, {"strategy": {"depth": 9}})
    ]
    assert groups[0] == groups[1]
    assert len(set(groups)) == 3


def test_any_lightning_logger_gets_the_same_figures_even_in_a_slurm_task(tmp_path, monkeypatch):
    monkeypatch.setattr("lightning.pytorch.utilities.rank_zero_only.rank", 3)
    result = lf.run(SMALL, Linear, logger=CSVLogger(tmp_path, "mine"))
    rows = pd.read_csv(tmp_path / "mine/version_0/metrics.csv")
    steps = [step["metrics"]["dp_gap"] for step in result.record["steps"]]
    assert rows["test/dp_gap"].dropna().tolist() == pytest.approx(steps)
    assert rows["final/fair_accuracy"].iloc[-1] == pytest.approx(result.metrics["fair_accuracy"])


def test_without_a_login_it_asks_for_offline_mode(tmp_path, monkeypatch):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "netrc").touch()
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    # A stand-in, so that a wrong mode could not reach the network.
    monkeypatch.setattr(wandb, "init", Mock(side_effect=RuntimeError))
    run(tmp_path / "run")
    assert wandb.init.call_args.kwargs["mode"] == "offline"


@pytest.mark.parametrize(("owner", "name"), [(wandb, "init"), (WandbLogger, "log_metrics")])
def test_a_failure_is_a_warning_and_the_run_is_kept(tmp_path, monkeypatch, caplog, owner, name):
    monkeypatch.setattr(owner, name, Mock(side_effect=RuntimeError("out of order")))
    run(tmp_path)
    assert "W&B failed: out of order. No result is lost" in caplog.text
    without = lf.run(SMALL, Linear, labelled="all")
    assert lf.load_result(tmp_path).metrics == without.metrics
    monkeypatch.undo()
    run(tmp_path)
    assert len(read_runs(tmp_path)[-1].steps) == 4
