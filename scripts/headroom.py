"""What each stream tests: how much its later labels are worth, and how unfair a plain model is."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lifelong_fair as lf
from lifelong_fair.markup import markdown_table
from lifelong_fair.metrics.kinds import objective_of

VARIANTS = {
    "rotated_digits, 10 classes": {"name": "rotated_digits", "classes": 10},
    "synthetic, turning": {"name": "synthetic", "tasks": 7, "turn": 120},
}
# Given every label, it has none to guess, and is plain rehearsal of 8,000 rows.
REHEARSAL = "self_training"


def results(out: Path, **grid: Any) -> list[lf.Result]:
    runs = lf.run_grid(out=out, settings=1, probes=False, keep_models=False, **grid)
    return [lf.load_result(out / folder) for folder in runs["folder"]]


def rows(given: argparse.Namespace) -> Iterator[dict[str, str]]:
    for title in given.benchmarks:
        grid = {"benchmarks": [VARIANTS.get(title, title)], "seeds": given.seeds}
        grid |= {"first_seed": given.first_seed, "workers": given.workers}
        try:
            frozen = results(given.out, strategies="source_only", **grid)
        except lf.DataError as error:
            print(f"Left out {title}. {error}")
            continue
        objective = objective_of(frozen[0].record)
        taught = REHEARSAL if objective.has_classes else "finetune"
        labelled = results(given.out, strategies=taught, labelled="all", **grid)
        figure, sign = ("balanced_accuracy", 1) if objective.has_classes else ("mae", -1)
        before, after = (np.array([r.metrics[figure] for r in one]) for one in (frozen, labelled))
        gain, gap = pd.Series(sign * (after - before)), objective.headlines[1]
        yield {
            "stream": title,
            "source_only": f"{before.mean():.3f}",
            "with every label": f"{after.mean():.3f}",
            "headroom": f"{gain.mean():.3f}",
            "its standard error": f"{gain.sem():.3f}",
            "source_only's gap": f"{lf.pool(frozen)[gap].value:.3f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", nargs="+", default=[*lf.list_benchmarks(), *VARIANTS])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs/headroom"))
    print(markdown_table(pd.DataFrame(rows(parser.parse_args()))))


if __name__ == "__main__":
    main()
