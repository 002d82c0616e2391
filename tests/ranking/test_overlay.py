"""A user's curves beside the published ones in W&B, read from the offline files."""

import numpy as np
import pytest
import wandb
from rules import Fading, Offline, Rule, titled
from wandb_files import read_runs

import lifelong_fair as lf
from lifelong_fair.boards.ranking import published
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells
from support import ROLES, applicants, slow

STREAM = {"name": "synthetic", "rows": 800, "tasks": 4, "features": 3, "title": "stream"}
SUITE = {"benchmarks": [STREAM], "seeds": 2, "settings": 1, "probes": False, "keep_models": False}
LIVE, SEEN = {"scored": "live", "label_delay": 1}, {"scored": "seen", "labelled": "all"}


@pytest.mark.parametrize("scenario", [LIVE, slow(SEEN), slow({})], ids=["live", "seen", "end"])
def test_published_rows_have_a_run_s_keys_and_steps(tmp_path, monkeypatch, scenario):
    monkeypatch.setattr(published, "_folder", lambda: tmp_path)
    field = [titled(Fading, "theirs"), titled(Offline, "bound"), "constant"]
    lf.run_grid(SUITE | scenario, strategies=field, out=tmp_path / "grid")
    cells = read_cells(tmp_path / "grid")
    name = published.archive_name("stream", published.track_name(cells[0].protocol))
    Archive.of(cells, tmp_path / name).write()

    options = {"strategies": [titled(Rule, "mine")], "show": ["mine", "theirs", "bound"]}
    options |= {"published": True, "wandb": "p", "out": tmp_path / "mine"}
    table = lf.leaderboard(SUITE | scenario, **options).table.set_index("strategy")
    lf.leaderboard(SUITE | scenario, **options)
    wandb.teardown()
    logged = read_runs(tmp_path / "mine")
    runs = [run for run in logged if run.job_type == "run"]
    rows = [run for run in logged if run.job_type == "row"]
    rows = {run.config["leaderboard.strategy"]: run for run in rows} if len(rows) == 3 else {}
    assert {title: run.config["archived"] for title, run in rows.items()} == {
        "mine": False,
        "theirs": True,
        "bound": True,
    }

    steps = [0, 1, 2, 3][scenario == LIVE :]
    theirs = [lf.load_result(c.folders[0]).record for c in cells if c.strategy == "theirs"]
    for title, row in rows.items():
        assert [point["stream_step"] for point in row.steps] == steps
        assert row.summary["frontier_area"] == pytest.approx(table["frontier_area"][title])
        axes = {one.metric.glob_name: one.metric.step_metric for one in row.records}
        assert axes["test/*"] == "stream_step"
    for at, step in enumerate(steps):
        keys = {key for key in rows["theirs"].steps[at] if key.startswith("test/")}
        assert {"test/accuracy", "test/balanced_accuracy", "test/dp_gap"} <= keys
        assert ("test/dp_gap_corrected" in keys) == bool(scenario)
        assert keys <= runs[0].steps[step].keys()
        for key in keys - {"test/dp_gap_corrected"}:
            mine = np.mean([run.steps[step][key] for run in runs])
            assert rows["mine"].steps[at][key] == pytest.approx(mine)
            other = np.mean([one["steps"][step]["metrics"][key[5:]] for one in theirs])
            assert rows["theirs"].steps[at][key] == pytest.approx(other, abs=1e-4)


@pytest.mark.slow
def test_a_task_of_a_few_people_holds_back_the_summary_and_no_row(tmp_path):
    frame = applicants()
    frame.loc[:2, "city"] = "SecretTown"
    own = lf.OwnData(data=frame, task_order=["Zürich", "SecretTown"], **ROLES)
    lf.leaderboard(SUITE, benchmarks=own, strategies="rules:Rule", seeds=1, wandb="p", out=tmp_path)
    wandb.teardown()
    assert sorted(run.job_type for run in read_runs(tmp_path)) == ["row", "run"]
    assert not any(b"Secret" in path.read_bytes() for path in tmp_path.rglob("*.wandb"))
