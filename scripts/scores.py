"""Pooled scores of seeds 100 to 109, as a Markdown table: the source of the figures in docs/.

A benchmark or strategy is a name and then any options, as in "faruli fairness_weight=3".
Runs are kept under --out, so an interrupted table goes on where it stopped.
"""

import argparse
import hashlib
import logging
import statistics
from pathlib import Path

import numpy as np
import pandas as pd

import lifelong_fair as lf
from lifelong_fair.metrics.figures import task_positive_rates

METRICS = ("balanced_accuracy", "dp_gap", "dp_gap_corrected", "dp_gap_worst_task", "dp_ratio")


def choice(text: str) -> dict[str, str]:
    name, *options = text.split()
    return {"name": name} | dict(option.split("=", 1) for option in options)


def positive_rates(results: list[lf.Result], part: str) -> dict[str, float | None]:
    """Over all seeds; and the least and the most of one seed, and of one task."""
    counts = np.array([result.record["counts"][part] for result in results])
    by_seed, by_task = (task_positive_rates(counts.sum(axis)) for axis in (1, 0))
    ends = {"seed": by_seed, "task": by_task}
    return {
        "positive_rate": by_seed.mean(),
        **{f"least_{of}_rate": rates.min() for of, rates in ends.items()},
        **{f"most_{of}_rate": rates.max() for of, rates in ends.items()},
    }


def row(results: list[lf.Result], part: str, metrics: list[str]) -> list[str]:
    pooled = lf.pool(results, part=part)
    score = pooled["fair_accuracy"]
    found = {name: one.value for name, one in pooled.items()} | positive_rates(results, part)
    values = [found.get(name) for name in metrics]
    seconds = statistics.median(result.record["train_seconds"] for result in results)
    collapsed = sum(2 * len(r.record["near_constant_tasks"]) > len(r.order) for r in results)
    return [
        f"{score.value:.3f} ± {score.standard_error or 0:.3f}",
        *("-" if pd.isna(value) else f"{value:.3f}" for value in values),
        str(collapsed) if part == "test" else "-",
        f"{seconds:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", nargs="+", required=True)
    parser.add_argument("--strategies", nargs="+", required=True)
    parser.add_argument("--settings", nargs="*", default=[], metavar="KEY=VALUE")
    parser.add_argument("--metrics", nargs="+", default=list(METRICS))
    parser.add_argument("--part", choices=["test", "validation"], default="test")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/scores"))
    given = parser.parse_args()
    logging.getLogger("lifelong_fair").setLevel(logging.ERROR)
    settings = dict(setting.split("=", 1) for setting in given.settings)

    header = ["benchmark", "strategy", "fair_accuracy", *given.metrics, "collapsed", "seconds"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for benchmark in given.benchmarks:
        for strategy in given.strategies:
            key = hashlib.sha256(repr([benchmark, strategy, settings]).encode()).hexdigest()[:12]
            results = [
                lf.run(
                    choice(benchmark),
                    choice(strategy),
                    seed=seed,
                    out=given.out / f"{key}-{seed}",
                    **settings,
                )
                for seed in range(100, 100 + given.seeds)
            ]
            cells = [benchmark, strategy, *row(results, given.part, given.metrics)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
