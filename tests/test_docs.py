"""The manual's ``python``, ``bash`` and ``yaml`` blocks, and the docstrings' examples, run."""

import doctest
import re
import shlex
from importlib import import_module

import pytest

from lifelong_fair.config import merge_config, read_config
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.grid.entrants import entrant
from lifelong_fair.grid.suite import grid_config
from lifelong_fair.registry import create
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_blocks_run(code):
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("code", blocks("bash"))
def test_commands_succeed(cli, code):
    for line in code.splitlines():
        status, _, err = cli(*shlex.split(line, comments=True)[1:])
        assert status == 0, err


@pytest.mark.parametrize(
    "text", [*blocks("yaml"), *(p.read_text() for p in sorted((ROOT / "configs").glob("*.yaml")))]
)
def test_configs_are_valid(tmp_path, text):
    (tmp_path / "run.yaml").write_text(text)
    if "strategies:" in text:
        suite = grid_config("run.yaml", {"out": "unused"}).suite
        assert all(entrant(one, suite.settings).candidates for one in suite.strategies)
        return
    choice = merge_config(read_config("run.yaml")).strategy
    assert create("strategy", Strategy, choice.what, choice.options)[0] == choice.what


@pytest.mark.parametrize("module", ["api", "metrics.accumulators", "metrics.distributions"])
def test_docstring_examples(module):
    outcome = doctest.testmod(import_module(f"lifelong_fair.{module}"))
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.M)
        slugs = (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
        assert anchor in ["", *slugs]
