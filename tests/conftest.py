import gc
import os
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

# Two workers with two threads each on two cores are many times slower than with one. Nothing
# here imports torch, so that this comes first and pytest's own process starts quickly.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Each full pass of the collector would walk all of torch and Lightning.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _no_network_and_a_private_cache(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("home")
    os.environ.update(
        LIFELONG_FAIR_OFFLINE="1",
        LIFELONG_FAIR_CACHE=str(scratch / "cache"),
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
        **{f"WANDB_{name}DIR": str(scratch) for name in ("", "CACHE_", "CONFIG_", "DATA_")},
    )


@pytest.fixture(scope="session")
def pretrained(_no_network_and_a_private_cache):
    """The default models' folders. Fetching them once is the tests' only use of the network."""
    from lifelong_fair.readers.media.frozen_models import ImageModel, TextModel
    from lifelong_fair.readers.media.hub import ModelFiles

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LIFELONG_FAIR_OFFLINE")
        return {kind.kind: ModelFiles.find(kind.default).folder for kind in (ImageModel, TextModel)}


@pytest.fixture
def frame():
    from support import applicants

    return applicants()


@pytest.fixture
def cli(capsys):
    """Run the command in this process; gives its exit status, output and error text."""
    from lifelong_fair.cli.main import main

    def call(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return (status, *capsys.readouterr())

    return call


@pytest.fixture
def refusal(cli):
    """Run a command that must exit 2 with one line, and give that line."""

    def call(*words):
        status, out, err = cli(*words)
        assert (status, out) == (2, "")
        assert err.startswith("Error: ")
        assert err.count("\n") == 1
        return err

    return call


@pytest.fixture
def in_process(monkeypatch):
    """Do a grid's jobs in this process, which saves a worker's imports. Gives those done."""
    from support import run_here

    done = []
    monkeypatch.setattr("lifelong_fair.boards.grid.local.run_all", partial(run_here, done=done))
    return done
