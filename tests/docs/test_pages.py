"""Every block of the README and the manual is run, and every link leads somewhere."""

import doctest
import re
from importlib import import_module

import pytest
from manual import Reader

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize("page", [p for p in PAGES if "```" in p.read_text()], ids=lambda p: p.name)
def test_a_reader_can_follow_the_page(page, cli, in_process, tmp_path, monkeypatch, request):
    if "[pretrained]" in page.read_text():
        request.getfixturevalue("pretrained")
    reader = Reader(cli, tmp_path, monkeypatch)
    for language, text in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.S):
        {"console": reader.shell, "python": reader.python, "yaml": reader.yaml}[language](text)


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_a_packaged_config_runs(path, cli, tmp_path, monkeypatch):
    Reader(cli, tmp_path, monkeypatch).shell(f"lifelong-fair run --config {path.stem}")


@pytest.mark.parametrize("module", ["api", "metrics.accumulators", "metrics.distributions"])
def test_docstring_examples(module):
    outcome = doctest.testmod(import_module(f"lifelong_fair.{module}"))
    assert outcome.attempted
    assert not outcome.failed


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text(errors="replace"), re.M)
        slugs = (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
        assert anchor in ["", *slugs]
