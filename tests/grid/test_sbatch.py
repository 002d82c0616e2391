"""What is asked of Slurm, seen by stand-ins for its commands. `make test-slurm` has a real one."""

import os
from types import SimpleNamespace

import pytest
from grids import cells_in

import lifelong_fair as lf
from lifelong_fair.boards.grid import slurm
from support import SMALL


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Gives the environment and the script that sbatch got. No job ever runs."""
    scripts = {
        "sbatch": f'env > {tmp_path}/sent; cat "$1" >> {tmp_path}/sent; echo Submitted batch job 1',
        "squeue": "",
        "srun": "",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)

    def call(**options):
        grid = {"benchmarks": SMALL, "strategies": "constant", "seeds": 1, "executor": "slurm"}
        runs = lf.run_grid(out=tmp_path / "grid", **grid, **options)
        return (tmp_path / "sent").read_text(), runs

    return call


def test_an_enclosing_allocation_does_not_reach_the_tasks(submit, monkeypatch):
    monkeypatch.setenv("SLURM_CPU_BIND", "quiet,mask_cpu:0x1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    for name in ("SBATCH_ACCOUNT", "SLURM_CONF"):
        monkeypatch.setenv(name, "mine")
    sent, _ = submit()
    assert {"SBATCH_ACCOUNT=mine", "SLURM_CONF=mine"} <= set(sent.split())
    assert "SLURM_CPU_BIND" not in sent
    assert "SLURM_MEM_PER_CPU" not in sent
    assert os.environ["SLURM_MEM_PER_CPU"] == "100"


@pytest.mark.parametrize(
    ("accelerator", "options", "asked"),
    [
        ("cpu", {}, []),
        ("gpu", {}, ["--gres=gpu:1"]),
        ("auto", {}, ["--gres=gpu:1"]),
        ("gpu", {"gpus_per_task": 1}, ["--gpus-per-task=1"]),
    ],
)
def test_a_gpu_is_asked_for_once(submit, accelerator, options, asked):
    sent, _ = submit(accelerator=accelerator, slurm=options)
    assert [word for word in sent.split() if word.startswith(("--gres", "--gpus"))] == asked


@pytest.mark.parametrize("option", ["nodes", "ntasks_per_node"])
def test_what_would_start_a_share_twice_is_refused(submit, option):
    with pytest.raises(lf.ConfigError, match=f"--slurm.{option} must be 1"):
        submit(slurm={option: 2})


def test_a_result_that_shows_late_on_a_shared_disk_is_no_failure(submit, monkeypatch):
    watch, polls = slurm._watch, []

    def watching(name, left):
        def pause(_):
            polls.append(1)
            if len(polls) == 3:
                lf.run(SMALL, "constant", out=left[0].folder)

        monkeypatch.setattr(slurm, "time", type("Clock", (), {"sleep": pause}))
        return watch(name, left)

    monkeypatch.setattr(slurm, "_watch", watching)
    assert submit()[1]["status"].tolist() == ["finished"]


@pytest.mark.parametrize(
    ("options", "variables", "needed"),
    [
        ({"partition": "hidden"}, {}, "--all"),
        ({"clusters": "far"}, {}, "--clusters=far"),
        ({}, {"SBATCH_CLUSTERS": "far"}, "--clusters=far"),
        ({}, {"SQUEUE_STATES": "RUNNING"}, "--name"),
    ],
)
def test_an_array_that_a_plain_squeue_would_not_list_is_waited_for(
    submit, tmp_path, monkeypatch, options, variables, needed
):
    """It stays queued for longer than the grace that a late file gets."""
    polls, queued = [], tmp_path / "sent"
    (tmp_path / "squeue").write_text(
        '#!/bin/sh\ncase "$*" in *--clusters*) echo "CLUSTER: far";; esac\n'
        f'if [ -e {queued} ] && [ ! -e {tmp_path}/ended ] && [ -z "$SQUEUE_STATES" ]; then\n'
        f'case "$*" in *{needed}*) echo "1_[0]";; esac; fi\n'
    )

    def pause(_):
        polls.append(1)
        assert len(polls) <= 10, "It waits for an array that is not there."
        if len(polls) == 10:
            (cell,) = cells_in(tmp_path / "grid")
            lf.run(SMALL, "constant", out=cell.folders[0])
            (tmp_path / "ended").touch()

    monkeypatch.setattr(slurm, "time", type("Clock", (), {"sleep": pause}))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert submit(slurm=options)[1]["status"].tolist() == ["finished"]


@pytest.mark.parametrize(
    "words",
    [
        ["grid", "--benchmarks", "synthetic", "--strategies", "constant"],
        ["run", "--benchmark", "synthetic", "--strategy", "constant", "--devices", 2],
    ],
)
def test_windows_is_told_in_one_line_before_any_work(words, refusal, tmp_path, monkeypatch):
    monkeypatch.setattr("lifelong_fair.machine.sys", SimpleNamespace(platform="win32"))
    assert "does not work on Windows" in refusal(*words, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
