"""`make test-slurm`: a one-node cluster of its own, on loopback.

It needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

import lifelong_fair as lf
from support import QUICK_FARULI, SMALL, Signalled, flags, free_port, started, wait_for

pytestmark = pytest.mark.slurm
PROGRAM = [sys.executable, "-m", "lifelong_fair"]
CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
KillWait=3
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES
"""
# Waits in its third step until told to go on, and notes each step that it starts.
WAITS = """
import pathlib, time, support
class Waits(support.Signalled):
    def learn(self, step, fit):
        here = pathlib.Path(__file__).parent
        with open(here / "steps", "a") as file:
            file.write(str(step.index))
        while step.index == 2 and not (here / "go").exists():
            time.sleep(0.1)
        super().learn(step, fit)
"""


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=False).stdout.strip()


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with ExitStack() as stack:
        # A short path, since it holds a socket.
        folder = Path(stack.enter_context(TemporaryDirectory()))
        host, ports = socket.gethostname().partition(".")[0], [free_port(), free_port()]
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=host, ports=ports))
        (folder / "munge.key").write_bytes(os.urandom(128))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "SLURM_CONF", f"{folder}/slurm.conf"
        )
        log = {"stdout": stack.enter_context((folder / "log").open("w"))}
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munge = ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(started(*munge, **log))
        wait_for((folder / "munge.socket").exists)
        stack.enter_context(started("slurmctld", "-D", **log))
        stack.enter_context(started("slurmd", "-D", "-N", "localhost", **log))
        try:
            wait_for(lambda: slurm("sinfo", "-h", "-o", "%t") == "idle", 60)
            yield
        finally:
            print((folder / "log").read_text())
            slurm("scancel", "--partition", "main")
            wait_for(lambda: not slurm("squeue", "-h"))


def grid(out, *strategies):
    words = ["--benchmarks", json.dumps(SMALL), "--strategies", *strategies, "--labelled", "all"]
    words += ["--seeds", 1, "--settings", 1, "--no-probes", "--executor", "slurm", "--out", out]
    return [*PROGRAM, "grid", *words, "--slurm.partition", "main", "--slurm.time", 20]


def test_an_array_records_each_run_whatever_befalls_the_others(tmp_path):
    (tmp_path / "waits.py").write_text(WAITS)
    out = tmp_path / "a grid"
    strategies = ["support:Signalled", "constant", "source_only", f"{tmp_path}/waits.py:Waits"]
    with started(*grid(out, *strategies), "--workers", 2, "--time-limit", 15) as command:
        printed, _ = command.communicate(timeout=400)
    assert command.returncode == 1, printed
    runs = pd.read_csv(out / "grid.csv")
    assert runs["status"].tolist() == ["finished"] * 3 + ["timed out"]
    expected = lf.run(SMALL, Signalled, labelled="all", probes=False)
    assert lf.load_result(out / runs["folder"][0]).predictions.equals(expected.predictions)
    assert len(list(out.glob("slurm/*_[01]_0_log.out"))) == 2


def test_a_preempted_job_is_requeued_and_resumes_while_the_command_is_away(tmp_path):
    (tmp_path / "waits.py").write_text(WAITS)
    words, steps = grid(tmp_path / "grid", f"{tmp_path}/waits.py:Waits"), tmp_path / "steps"
    with started(*words) as command:
        wait_for(lambda: steps.exists() and steps.read_text() == "012")
        command.send_signal(signal.SIGTERM)
        assert command.wait(60) == 143
    job = slurm("squeue", "-h", "-o", "%i")
    slurm("scancel", "--signal=USR2", job)
    wait_for(lambda: slurm("squeue", "-h", "-o", "%t") == "PD")
    (tmp_path / "go").touch()
    with started(*words) as command:
        assert "in the queue already" in command.stdout.readline()
        slurm("scontrol", "update", f"JobId={job}", "StartTime=now")
        printed, _ = command.communicate(timeout=400)
    assert command.returncode == 0, printed
    assert steps.read_text() == "01223"
    (folder,) = (tmp_path / "grid/runs").iterdir()
    expected = lf.run(SMALL, Signalled, labelled="all", probes=False)
    assert lf.load_result(folder).predictions.equals(expected.predictions)


def test_a_refused_array_is_one_message(tmp_path):
    with started(*grid(tmp_path, "constant"), "--slurm.partition", "absent") as command:
        printed, _ = command.communicate(timeout=200)
    assert command.returncode == 2
    assert printed.startswith("Error: Slurm refused the array")
    assert "absent" in printed


def test_ddp_is_the_same_by_srun_by_torchrun_and_inside_a_one_task_job(tmp_path):
    run = [*PROGRAM, "run", *flags("benchmark", SMALL), *flags("strategy", QUICK_FARULI)]
    for tasks in (2, 1):
        words = ["srun", "-n", tasks, *run, "--devices", 2, "--out", tmp_path / str(tasks)]
        with started(*words, variables={"MASTER_ADDR": "127.0.0.1"}) as command:
            printed, _ = command.communicate(timeout=300)
        assert (command.returncode, printed.count("Saved in")) == (0, 1), printed
    by_srun, direct = (lf.load_result(tmp_path / name).predictions for name in "21")
    assert by_srun.equals(direct)

    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 2]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    words = [*run[1:], "--num-nodes", 2, "--out", tmp_path / "nodes"]
    with ExitStack() as stack:
        nodes = [stack.enter_context(started(*launcher, "--node-rank", n, *words)) for n in (0, 1)]
        printed = [node.communicate(timeout=300)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], printed
    assert ["Saved in" in text for text in printed] == [True, False]
    assert lf.load_result(tmp_path / "nodes").predictions.equals(direct)
