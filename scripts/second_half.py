"""Frontier areas on the live suite: of each whole stream and, in brackets, of its second half.

Methods for this scenario are tuned on the first halves, so the second are new to them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import lifelong_fair as lf
from lifelong_fair.markup import markdown_table
from lifelong_fair.metrics.criteria import DEFAULT_BUDGET
from lifelong_fair.metrics.frontier_area import Measurements, frontier_area


def areas(runs: pd.DataFrame, out: Path) -> pd.Series:
    """Of one strategy on one stream, whose tasks are numbered in time order."""
    by_seed = (own["folder"] for _, own in runs.groupby("seed"))
    counts = np.array(
        [[lf.load_result(out / one).record["counts"]["test"] for one in own] for own in by_seed]
    )
    halves = {"whole": counts, "second": counts[:, :, (counts.shape[2] + 1) // 2 :]}
    points = {
        name: Measurements.of(list(own)).points(DEFAULT_BUDGET) for name, own in halves.items()
    }
    return pd.Series({name: frontier_area(own, DEFAULT_BUDGET) for name, own in points.items()})


def table(runs: pd.DataFrame, out: Path) -> pd.DataFrame:
    found = runs.groupby(["strategy", "benchmark"]).apply(areas, out)
    whole, second = (found[half].unstack()[runs["benchmark"].unique()] for half in found)
    whole["mean"], second["mean"] = whole.mean(axis=1), second.mean(axis=1)
    cells = whole.map("{:.3f}".format) + second.map(" ({:.3f})".format)
    return cells.loc[whole.sort_values("mean", ascending=False).index].reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--strategies", "--benchmarks"):
        parser.add_argument(flag, nargs="+")
    for flag in ("--seeds", "--first-seed", "--workers"):
        parser.add_argument(flag, type=int)
    parser.add_argument("--part")
    parser.add_argument("--out", type=Path, default=Path("runs/live"))
    given = {key: value for key, value in vars(parser.parse_args()).items() if value is not None}
    print(markdown_table(table(lf.run_grid("live", **given), given["out"])))


if __name__ == "__main__":
    main()
