"""Balanced accuracy on 4,000 rows after learning 100, with small_task_rows and without."""

import argparse
import logging
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import lifelong_fair as lf
from lifelong_fair.config import Choice
from lifelong_fair.data.benchmark import load_benchmark
from lifelong_fair.strategies.common.classifier import SMALL_TASK_ROWS

STRATEGIES = ("source_only", "parity_shift", "fair_mtl_deep")
ROLES = {"label": "y", "sensitive": "s", "task": "site"}


def score(strategy: dict[str, object], rows: pd.DataFrame, new: pd.DataFrame, seed: int) -> float:
    table = rows.assign(site=["first"] * 70 + ["second"] * 30)
    with TemporaryDirectory() as folder:
        lf.run(None, strategy, config=ROLES, data=table, seed=seed, probes=False, out=folder)
        predicted = lf.load(folder).predict(new, task_name="first")["prediction"]
    return float(balanced_accuracy_score(new["y"], predicted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", nargs="+", default=["adult", "dutch", "bank"])
    parser.add_argument("--tables", type=int, default=10)
    arguments = parser.parse_args()
    logging.getLogger("lifelong_fair").setLevel(logging.ERROR)
    for benchmark in arguments.benchmarks:
        table = load_benchmark(Choice(benchmark)).table
        rows = table.features.assign(y=table.label, s=table.group).sample(frac=1, random_state=0)
        tables = [rows[100 * at : 100 * (at + 1)] for at in range(arguments.tables)]
        for name in STRATEGIES:
            means = []
            for floor in (SMALL_TASK_ROWS, 0):
                strategy = {"name": name, "small_task_rows": floor}
                found = [score(strategy, t, rows[-4000:], 100 + at) for at, t in enumerate(tables)]
                means.append(np.mean(found))
            print(f"{benchmark} {name}: {means[0]:.3f} with, {means[1]:.3f} without", flush=True)


if __name__ == "__main__":
    main()
