import shutil
from contextlib import contextmanager

import pytest
from rules import STREAM, Offline, Rule, titled

import lifelong_fair as lf
from support import run_here

PROXIES = {"proxy": [0.0, 0.1, 0.2, 1.0]}
FIELD = [
    titled(Rule, "sharp", search=PROXIES),
    titled(Rule, "twin", search=PROXIES, noise=1e-9),
    titled(Rule, "blurred", search=PROXIES, noise=1.5),
    titled(Rule, "unfair", search={"proxy": [0.8, 1.0]}),
    titled(Offline, "bound", proxy=0, noise=3),
    "constant",
]


@contextmanager
def without_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lifelong_fair.boards.grid.local.run_all", run_here)
        yield


@pytest.fixture(scope="module", autouse=True)
def _without_workers():
    """Every grid here is run in this process. tests/grid has the real workers."""
    with without_workers():
        yield


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Two benchmarks and four seeds, on which the true order is known."""
    benchmarks = [STREAM | {"title": "biased"}, STREAM | {"title": "mild", "bias": 0.5}]
    options = {"seeds": 4, "probes": False, "figures": False, "keep_models": False}
    with without_workers():
        out = tmp_path_factory.mktemp("planted")
        return lf.leaderboard(benchmarks=benchmarks, strategies=FIELD, out=out, **options)


@pytest.fixture
def planted_copy(planted, tmp_path):
    return shutil.copytree(planted.page.parent, tmp_path / "planted")
