"""Whether this machine, and what launched the process, can give a run what it asks for."""

import os

import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from lifelong_fair.config import Settings
from lifelong_fair.errors import ConfigError, listed, log
from lifelong_fair.machine import why_unserved

_BY_HAND = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")


def accelerator_for(settings: Settings) -> str:
    """cpu or cuda, if this machine has what `settings` asks for."""
    gpus = torch.cuda.device_count() if settings.accelerator != "cpu" else 0
    if gpus and (why := why_unserved(min(gpus, settings.devices))):
        if settings.accelerator == "gpu":
            raise ConfigError(f"{why} Install a build that suits it, or use --accelerator cpu.")
        log.warning("Warning: %s The run uses the CPU.", why)
        gpus = 0
    accelerator = "cuda" if gpus or settings.accelerator == "gpu" else "cpu"
    if accelerator == "cuda" and gpus < settings.devices:
        raise ConfigError(
            f"The run asks for {settings.devices} GPU(s) and this machine has {gpus}. "
            "Lower --devices, or use --accelerator cpu."
        )
    if accelerator == "cpu" and settings.precision == "16-mixed":
        raise ConfigError("--precision 16-mixed needs a GPU. On a CPU, use bf16-mixed.")
    return accelerator


def cluster_environment(devices: int, nodes: int) -> ClusterEnvironment:
    """Chosen here, since in a one-task Slurm job Lightning would run one of two ranks alone."""
    variables = os.environ
    if TorchElasticEnvironment.detect():
        per_node, total = int(variables["LOCAL_WORLD_SIZE"]), int(variables["WORLD_SIZE"])
        _require_match("torchrun", total, total // per_node, devices, nodes)
        return TorchElasticEnvironment()
    # With one device each, srun's tasks are runs of their own.
    if devices * nodes > 1 and (total := int(variables.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        _require_match("srun", total, int(variables["SLURM_STEP_NUM_NODES"]), devices, nodes)
        # Lightning insists on it, and a plain `srun -n` does not set it.
        variables["SLURM_NTASKS_PER_NODE"] = str(devices)
        return SLURMEnvironment(auto_requeue=False)
    if nodes > 1 and (unset := [name for name in _BY_HAND if name not in variables]):
        raise ConfigError(
            f"--num-nodes {nodes} needs the command started on every node: by torchrun, by srun "
            f"with a task per device, or by hand with {listed(unset)} set."
        )
    return LightningEnvironment()


def _require_match(launcher: str, total: int, on: int, devices: int, nodes: int) -> None:
    if (total, on) != (devices * nodes, nodes):
        raise ConfigError(
            f"{launcher} started {total} process(es) on {on} node(s), and the run asks for "
            f"{devices} on each of {nodes}. Give --devices {total // on} --num-nodes {on}."
        )
