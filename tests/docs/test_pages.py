"""Every block of the README and the manual is run, and every link leads somewhere."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from manual import Reader, thin_the_published_records

import lifelong_fair as lf
from support import ROOT, slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALK_THROUGH = ROOT / "docs/deploying.md"
# The scripts that make the manual's own figures and the published records.
SCRIPT = re.compile(r"^(?:python scripts/|make (?!demo)).*\n", re.M)
TERMS = {
    "track": "track",
    "board": "board",
    "resolved pair": "resolved-pair",
    "Q": "q",
    "MOVER": "mover",
    "Learner": "learner",
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks_of(page):
    """A `text` block is output, or something to copy."""
    blocks = re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.S)
    return [(language, text) for language, text in blocks if language != "text"]


def steps_of(page):
    """Without the scripts, which have a test of their own."""
    left = ((language, SCRIPT.sub("", text)) for language, text in blocks_of(page))
    return [(language, text) for language, text in left if text]


WITH_STEPS = [page for page in PAGES if steps_of(page) and page != WALK_THROUGH]
SCRIPTS = {line for page in PAGES for _, text in blocks_of(page) for line in SCRIPT.findall(text)}


LONG = {"papers.md", "running.md", "strategies.md", "tutorial.md"}


@pytest.mark.parametrize(
    "page", [slow(page) if page.name in LONG else page for page in WITH_STEPS], ids=lambda p: p.name
)
def test_a_reader_can_follow_the_page(page, cli, in_process, tmp_path, monkeypatch, request):
    if "[pretrained]" in page.read_text():
        request.getfixturevalue("pretrained")
    reader = Reader(cli, tmp_path, monkeypatch)
    thin_the_published_records(monkeypatch, page.read_text())
    follow = {"console": reader.shell, "python": reader.python, "yaml": reader.yaml}
    for language, text in steps_of(page):
        follow[language](text)


@pytest.mark.slow
@pytest.mark.parametrize("line", sorted(SCRIPTS), ids=lambda line: line.partition("#")[0].strip())
def test_a_script_that_the_manual_names_runs(line, cli, in_process, tmp_path, monkeypatch):
    Reader(cli, tmp_path, monkeypatch).shell(line)


def test_the_walk_through_ends_in_a_fair_model(cli, in_process, tmp_path, monkeypatch):
    """On its real data with nothing cut short, except that the leaderboard tries one setting."""
    monkeypatch.chdir(tmp_path)
    (_, code), *commands = blocks_of(WALK_THROUGH)
    exec(code, {})
    for line in "".join(text for _, text in commands).splitlines():
        shorter = ["--settings", "1", "--no-figures", "--no-probes"] * ("leaderboard" in line)
        status, _, err = cli(*shlex.split(line)[1:], *shorter)
        assert status == 0, err
    board = pd.read_csv("runs/compared/leaderboard.csv")
    assert board.loc[board["frontier_area"].idxmax(), "strategy"] == "parity_tracker"
    assert (pd.read_csv("decisions.csv")["predicted_value"] == 0).mean() == pytest.approx(
        0.25, abs=0.01
    )
    audit = pd.read_csv("audits/october/audit.csv")
    assert (
        audit["standing"].tolist() == ["learned with labels"] * 2 + ["learned without labels"] * 4
    )
    assert audit["approved_rate"].tolist() == pytest.approx([0.25] * 6, abs=0.035)
    assert audit["error_rate"].max() < 0.25
    assert not audit["flagged"].any()
    # June's rule is as it was when June was decided.
    decided = pd.read_csv("decisions.csv").query("source.str.endswith('06.csv')")
    differs = pd.read_csv("june.csv")["prediction"] != decided["prediction"].to_numpy()
    # The export has not seen the categories that few people have.
    past, june = pd.concat(map(pd.read_csv, Path("past").iterdir())), pd.read_csv("new/2026-06.csv")
    is_rare = sum(
        june[name].map(past[name].value_counts()) < 10 for name in june.select_dtypes("str")
    )
    assert not differs[is_rare == 0].any()


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_a_packaged_config_runs(path, cli, tmp_path, monkeypatch):
    Reader(cli, tmp_path, monkeypatch).shell(f"lifelong-fair run --config {path.stem}")


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(ROOT.glob("lifelong_fair/**/*.py")) if ">>> " in path.read_text()],
    ids=lambda path: path.name,
)
def test_docstring_examples(path):
    module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    docstrings = "\n\n".join(re.findall(r'"""(.*?)"""', path.read_text(), re.S))
    examples = doctest.DocTestParser().get_doctest(docstrings, vars(module), path.name, None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted
    assert not outcome.failed


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text(errors="replace"), re.M)
        slugs = (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
        assert anchor in ["", *slugs]


def test_the_api_reference_is_that_of_todays_docstrings(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.site import api_page

    page = (ROOT / "docs/api.md").read_text()
    assert page == api_page.page(), "Run `make api`."
    assert set(re.findall(r"^### `(\w+)`", page, re.M)) == set(lf.__all__)


@each_page
def test_a_page_links_the_glossary_before_it_uses_a_term_of_art(page):
    prose = re.sub(r"```.*?```|`[^`]*`|^#.*?$|^    .*?$", "", page.read_text(), flags=re.S | re.M)
    prose = re.sub(r"\]\([^)]*\)", "]", prose)  # A link's address is not read.
    for term, anchor in TERMS.items():
        first = re.search(rf"(\[[^]]*|\*\w*\s?)?\b{term}s?\b", prose)
        is_defined = page.name in ("glossary.md", "api.md") or not first or first[1]
        assert is_defined, f"{term}: define it in *italics*, or link glossary.md#{anchor}"
