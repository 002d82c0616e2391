import shutil

import pytest
from rules import STREAM, Offline, Rule, entry

import lifelong_fair as lf
from support import run_here

PROXIES = {"proxy": [0.0, 0.1, 0.2, 1.0]}
CONTEST = [
    entry(Rule, "sharp", search=PROXIES),
    entry(Rule, "twin", search=PROXIES, noise=1e-9),
    entry(Rule, "blurred", search=PROXIES, noise=1.5),
    entry(Rule, "unfair", search={"proxy": [0.8, 1.0]}),
    entry(Offline, "bound", proxy=0, noise=3),
    "constant",
]


@pytest.fixture(scope="session")
def contest(tmp_path_factory):
    """Two benchmarks and four seeds, on which the true order is known."""
    benchmarks = [STREAM | {"title": "biased"}, STREAM | {"title": "mild", "bias": 0.5}]
    options = {"seeds": 4, "probes": False, "figures": False, "keep_models": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lifelong_fair.boards.grid.local.run_all", run_here)
        out = tmp_path_factory.mktemp("contest")
        return lf.leaderboard(benchmarks=benchmarks, strategies=CONTEST, out=out, **options)


@pytest.fixture
def contest_copy(contest, tmp_path):
    return shutil.copytree(contest.page.parent, tmp_path / "contest")
