"""Reads and edits a grid's folder as an outside script would: by its stored files."""

import json
import re
import shutil
import subprocess
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import lifelong_fair as lf


def ranked(out, **options):
    return lf.leaderboard(out=out, run=False, figures=False, **options)


def cells_in(out, **wanted):
    """Those that hold what is `wanted`, by seed, each with its `path` and its runs' `folders`."""
    cells = []
    for path in sorted(out.glob("cells/*.json")):
        stored = json.loads(path.read_bytes())
        if wanted.items() <= stored.items():
            folders = [out / "runs" / one["run"] for one in stored["candidates"]]
            cells.append(SimpleNamespace(**stored, path=path, folders=folders))
    return sorted(cells, key=lambda cell: cell.seed)


def flip_test_predictions(out, runs="*"):
    for path in out.glob(f"runs/{runs}/result.json"):
        record = json.loads(path.read_bytes())
        record["counts"]["test"] = np.flip(record["counts"]["test"], -1).tolist()
        path.write_text(json.dumps(record))


def renamed(out, benchmarks, strategies, keep=False):
    """In the planted board, the runs of one strategy as those of many on many benchmarks."""
    kept = cells_in(out, benchmark="biased", strategy="unfair")
    cells = [json.loads(cell.path.read_bytes()) for cell in kept]
    for path in [] if keep else list(out.glob("cells/*.json")):
        path.unlink()
    for at, (cell, benchmark, strategy) in enumerate(product(cells, benchmarks, strategies)):
        titles = {"benchmark": benchmark, "strategy": strategy}
        (out / f"cells/{at}.json").write_text(json.dumps(cell | titles))


def compiled(folder, body, kind="{article}"):
    """The pages of a paper in which nothing sticks out."""
    if not shutil.which("pdflatex"):
        pytest.skip("It needs pdflatex on PATH.")
    paper = rf"\documentclass{kind}\begin{{document}}{body}\end{{document}}"
    (folder / "paper.tex").write_text(paper)
    words = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    log = (folder / "paper.log").read_text(errors="replace")
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)
    return int(re.search(r"\((\d+) pages?", log)[1])
