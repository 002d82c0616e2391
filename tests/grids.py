"""Reads and edits a grid's folder as an outside script would: by its stored files."""

import json
from types import SimpleNamespace

import numpy as np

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
