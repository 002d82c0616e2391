"""W&B's own settings and sweeps. No test here has a server that answers."""

import socket
import sys

import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args
from wandb_files import read_runs

import lifelong_fair as lf
from lifelong_fair.store.wandb_ledger import Ledger, LoggedRun
from support import ROOT, SMALL, Linear, command, started

SWEEP = yaml.safe_load((ROOT / "examples/sweep.yaml").read_text())


@pytest.fixture(autouse=True)
def _fresh_wandb(tmp_path, monkeypatch):
    """W&B reads its settings once, and an agent makes it forget them between trials."""
    wandb.teardown()
    monkeypatch.chdir(tmp_path)
    for name in ("WANDB_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    yield
    wandb.teardown()


@pytest.fixture
def modes(tmp_path, monkeypatch):
    """What `wandb.init` is asked for. An online one fails without trying, as if none answered."""
    init, asked = wandb.init, []

    def never_online(**options):
        asked.append((options["mode"], options["id"]))
        if options["mode"] == "online":
            raise wandb.errors.CommError("timed out")
        return init(**options)

    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "netrc").write_text(f"machine localhost:1 login user password {'k' * 40}")
    (tmp_path / "settings").write_text("[default]\nbase_url = http://localhost:1\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr(wandb, "init", never_online)
    return asked


def run(**options):
    return lf.run(SMALL, Linear, probes=False, wandb="trial", **options)


def names_in(logged):
    return {*logged.summary, *(name for row in logged.history for name in row)}


def assert_a_trial(logged, result):
    figure = SWEEP["metric"]["name"]
    values = [row[figure] for row in logged.history if figure in row]
    assert values == [result.validation_metrics["fair_accuracy"]]
    assert "train/loss" in names_in(logged)
    assert not [
        n for n in names_in(logged) if n in result.metrics or n.startswith(("test", "tables"))
    ]
    assert logged.exit_code == 0


@pytest.mark.slow
def test_the_shipped_sweep_runs_as_its_agent_would_start_it(tmp_path, monkeypatch):
    drawn = {
        name: {"value": one.get("value", one.get("min", one.get("values", [0])[0]))}
        for name, one in SWEEP["parameters"].items()
    }
    drawn |= {"benchmark": {"value": "synthetic"}, "sensitive_input": {"value": True}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"wandb_version": 1, **drawn}))
    agent = {"SWEEP_ID": "s", "RUN_ID": "trial7", "PROJECT": SWEEP["project"]}
    for name, value in (agent | {"SWEEP_PARAM_PATH": tmp_path / "config.yaml"}).items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    assert SWEEP["command"] == ["lifelong-fair", "run", "${args}"]
    done = command("run", *create_sweep_command_args({"args": drawn})["args"])
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    (logged,), result = read_runs(folder), lf.load_result(folder)
    assert (logged.id, logged.project) == ("trial7", SWEEP["project"])
    assert (result.config["probes"], result.config["sensitive_input"]) == (False, True)
    assert result.config["strategy"]["budget_share"] == 0.3
    assert_a_trial(logged, result)


def test_a_run_inside_a_trial_joins_it_and_leaves_it_open(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("WANDB_SWEEP_ID", "s")
    monkeypatch.setenv("WANDB_RUN_ID", "trial8")
    with wandb.init(config={"rate": 1}) as trial:
        result = run()
        assert "failed" not in caplog.text
        run(seed=1)
        assert "this trial holds a run already" in caplog.text
        trial.log({"mine": 1})
    (logged,) = read_runs(tmp_path)
    assert_a_trial(logged, result)
    assert "mine" in names_in(logged)


@pytest.mark.parametrize(("project", "runs"), [("trial", 1), ("another", 2)])
def test_an_open_run_of_the_same_project_is_joined(project, runs, tmp_path):
    with wandb.init(project=project, config={"seed": 7}):
        result = run()
    found = read_runs(tmp_path)
    assert len(found) == runs
    (ours,) = [one for one in found if one.project == "trial"]
    assert ours.summary["fair_accuracy"] == result.metrics["fair_accuracy"]
    if runs == 1:
        assert (ours.config["seed"], ours.config["run.seed"]) == (7, 0)
    else:
        assert socket.gethostname() not in {record.run.host for record in ours.records}


def test_after_wandb_offline_nothing_is_uploaded(modes):
    with started(sys.executable, "-m", "wandb", "offline") as switch:
        assert switch.wait(120) == 0
    run()
    assert [mode for mode, _ in modes] == ["offline"]


def test_without_an_answer_from_the_server_all_is_kept_offline(tmp_path, monkeypatch, caplog):
    # It accepts connections, and never says a word.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        (tmp_path / "netrc").write_text(f"machine {host} login user password {'k' * 40}")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
        monkeypatch.setenv("WANDB_BASE_URL", f"http://{host}")
        for name in ("WANDB_MODE", "WANDB_API_KEY"):
            monkeypatch.delenv(name, raising=False)
        run(out=tmp_path / "run")
        wandb.teardown()
    assert "W&B does not answer" in caplog.text
    assert len(read_runs(tmp_path / "run")[0].steps) == 4


def test_a_server_that_wandb_login_has_stored_counts(modes):
    run()
    assert [mode for mode, _ in modes] == ["online", "offline"]


def test_a_run_that_the_server_has_deleted_is_logged_whole_under_a_new_id(
    modes, tmp_path, monkeypatch
):
    lf.run(SMALL, Linear, out=tmp_path / "run")
    Ledger(tmp_path / "run", "", "trial").write(LoggedRun("deleted", steps=2))
    failing = wandb.init

    def init(**options):
        return failing(**options | {"mode": "online" if options["id"] == "deleted" else "offline"})

    monkeypatch.setattr(wandb, "init", init)
    assert lf.log_result(tmp_path / "run", wandb="trial")
    (logged,) = read_runs(tmp_path / "run")
    assert (logged.id != "deleted", len(logged.steps)) == (True, 4)


def test_another_teams_project_of_the_same_name_gets_the_run_too(tmp_path, monkeypatch):
    for entity in ("one", "other", "one"):
        wandb.teardown()
        monkeypatch.setenv("WANDB_ENTITY", entity)
        run(out=tmp_path / "run")
    assert (
        len({one.id for one in read_runs(tmp_path / "run")})
        == len(read_runs(tmp_path / "run"))
        == 2
    )


def test_a_run_with_wandb_disabled_can_be_logged_later(tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        run(out=tmp_path / "run")
    wandb.teardown()
    run(out=tmp_path / "run")
    assert len(read_runs(tmp_path / "run")[0].steps) == 4
    assert "failed" not in caplog.text


def test_a_results_config_repeats_it_and_its_validation_figures_are_not_its_test_ones():
    result = lf.run(SMALL, {"name": "source_only", "epochs": 1}, seed=3)
    assert lf.run(config=result.config).predictions.equals(result.predictions)
    pooled = lf.pool([result], part="validation")["dp_gap"].value
    assert result.validation_metrics["dp_gap"] == pytest.approx(pooled) != result.metrics["dp_gap"]
