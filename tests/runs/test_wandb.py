from unittest.mock import Mock

import pytest
import wandb
from lightning.pytorch.loggers import WandbLogger
from wandb_files import read_runs

import lifelong_fair as lf
from support import ROLES, SMALL, Crash, Linear, applicants, crash_at_step

ROWS = applicants().assign(ref=lambda rows: [f"person-{n}" for n in rows.index])


def run(out):
    return lf.run(SMALL, Linear, labelled="all", wandb="trial", out=out)


@pytest.fixture(scope="module", autouse=True)
def _stop_the_wandb_service():
    yield
    wandb.teardown()


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    strategy, out = {"name": "finetune", "epochs": 3}, tmp_path_factory.mktemp("logged")
    settings = {"labelled": "all", "seed": 2, "wandb": "trial", "out": out}
    return lf.run(data=ROWS, id="ref", **ROLES, strategy=strategy, **settings)


@pytest.fixture
def logged(result):
    (only,) = read_runs(result.folder)
    return only


def test_the_run_has_its_project_group_and_flat_config(result, logged):
    assert (logged.project, logged.exit_code) == ("trial", 0)
    assert logged.group == f"{result.record['benchmark']}-finetune"
    expected = {"seed": 2, "labelled": "all", "strategy.name": "finetune", "strategy.epochs": 3}
    assert logged.config.items() >= expected.items()


def test_each_step_is_logged_against_the_stream_step(result, logged):
    assert [row["stream_step"] for row in logged.history] == [0, 1, 2]
    for row, step in zip(logged.history, result.record["steps"], strict=True):
        assert {name: row[f"test/{name}"] for name in step["metrics"]} == step["metrics"]
    axes = {r.metric.glob_name: r.metric.step_metric for r in logged.records}
    assert axes["*"] == "stream_step"


def test_the_summary_is_the_final_metrics(result, logged):
    for name in ("fair_accuracy", "dp_gap", "probe_auc", "forgetting_dp_gap"):
        assert logged.summary[name] == result.metrics[name]
    assert logged.summary["order"] == result.order


def test_no_row_of_data_is_logged(result, logged):
    files = [path for path in (result.folder / "wandb").rglob("*") if path.is_file()]
    written = b"".join(path.read_bytes() for path in files)
    assert b"fair_accuracy" in written
    for value in ("person-", "MSc", "École", str(result.predictions["score"][0])[:8]):
        assert value.encode() not in written
    kinds = {record.WhichOneof("record_type") for record in logged.records}
    assert not kinds & {"artifact", "output", "output_raw", "stats"}
    assert all(isinstance(value, int | float) for row in logged.history for value in row.values())


def test_a_crash_is_marked_and_the_resumed_run_has_every_step(tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        crash_at_step(patch, Linear, 2)
        with pytest.raises(Crash):
            run(tmp_path)
    run(tmp_path)
    assert f"wandb sync {tmp_path}/wandb/offline-run-" in caplog.text
    run(tmp_path)
    assert "Nothing was logged to W&B" in caplog.text
    crashed, resumed = read_runs(tmp_path)
    assert (crashed.exit_code, len(crashed.history)) == (1, 2)
    assert [row["stream_step"] for row in resumed.history] == [0, 1, 2, 3]
    assert resumed.exit_code == 0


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
    assert "W&B failed, and the run goes on without it: out of order" in caplog.text
    without = lf.run(SMALL, Linear, labelled="all")
    assert lf.load_result(tmp_path).metrics == without.metrics
