"""Runs Python with the last release's code or with today's, so that a ratio comes from one run."""

import compileall
import os
import resource
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

RELEASE = "a43584b"
_CHECKOUT = Path(__file__).parents[2]


class Ran(NamedTuple):
    seconds: float
    """Of processor time, with imports and child processes."""
    output: str


def python(*words: str, code: Path | None = None) -> Ran:
    """`python *words` in an empty folder. `code` is from `code_at`; without it, today's runs."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(code or "")}
    before = _children_seconds()
    with TemporaryDirectory() as folder:
        output = subprocess.check_output(
            [sys.executable, *words], cwd=folder, env=environment, text=True
        )
    return Ran(_children_seconds() - before, output)


def _children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


@contextmanager
def code_at(commit: str = RELEASE) -> Iterator[Path]:
    """The commit laid out as if installed, with its own entry points and published records."""
    with TemporaryDirectory() as name:
        folder, tar = Path(name), Path(name, "commit.tar")
        subprocess.run(["git", "archive", "-o", tar, commit], cwd=_CHECKOUT, check=True)
        shutil.unpack_archive(tar, folder / "source")
        settings = tomllib.loads((folder / "source/pyproject.toml").read_text())
        for package, place in sorted(settings["tool"]["setuptools"]["package-dir"].items()):
            (folder / "source" / place).rename(folder.joinpath(*package.split(".")))
        project, info = settings["project"], folder / "lifelong_fair.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        with (info / "entry_points.txt").open("w") as file:
            for group, points in project["entry-points"].items():
                print(f"[{group}]", *map(" = ".join, points.items()), sep="\n", file=file)
        compileall.compile_dir(folder / "lifelong_fair", quiet=1)
        yield folder
