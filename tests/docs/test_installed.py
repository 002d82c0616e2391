"""The package as pip installs it, used from outside the checkout."""

import shutil
import subprocess
import sys

import pandas as pd

from support import ROOT, started

FOLDERS = ("lifelong_fair", "strategies", "benchmarks", "configs", "published", "studies")
# It hides the editable install, so that nothing can come from the checkout.
PROGRAM = """
import sys
sys.meta_path = [one for one in sys.meta_path if "editable" not in repr(one).lower()]
import lifelong_fair.cli.main as cli
assert "site" in cli.__file__.split("/"), cli.__file__
assert not cli.main(["list"])
words = "leaderboard --published --no-run --no-figures --benchmarks law_school --labelled 1"
assert not cli.main([*words.split(), "--out", "board"])
assert "torch" not in sys.modules
"""


def test_a_git_url_installs_every_file_and_ranks_the_published_records(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {
        path.relative_to(source / "lifelong_fair" if name == "lifelong_fair" else source)
        for name in FOLDERS
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *words], check=True)
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", site]
    subprocess.run([*pip, f"git+{source.as_uri()}"], check=True)

    package = site / "lifelong_fair"
    assert {path.relative_to(package) for path in package.rglob("*") if path.is_file()} == expected
    where = {"variables": {"PYTHONPATH": str(site)}, "cwd": tmp_path}
    with started(sys.executable, "-c", PROGRAM, **where) as process:
        printed, _ = process.communicate(timeout=200)
    assert process.returncode == 0, printed
    assert len(pd.read_csv(tmp_path / "board/leaderboard.csv")) >= 16
