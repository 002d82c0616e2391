"""What a correction delivers at its defaults, beside its frontier, on test rows of seeds from 100.

The frontier is that of its four ranked settings, read at the default's gap. The gap "by soft
labels" is that of the same decisions, had the test rows' labels been drawn from the soft labels.
Counts are kept under --out.
"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lifelong_fair.boards.grid.plan import search_of
from lifelong_fair.config import Choice, RunConfig, Settings
from lifelong_fair.data.benchmark import load_benchmark
from lifelong_fair.json_values import digest
from lifelong_fair.metrics.criteria import criterion_named
from lifelong_fair.metrics.frontier_area import Measurements, frontier, heights
from lifelong_fair.metrics.intervals import Jackknifed, leaving_one_out
from lifelong_fair.options import instantiate
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.fitting.shared_fits import SharedFits
from lifelong_fair.runner.loop import learn_stream
from lifelong_fair.runner.preparation import PreparedRun, prepare

FIRST_SEED, RANKED_SETTINGS, DRAWS = 100, 4, 50
CRITERIA = ("demographic_parity", "equalised_odds", "equal_opportunity")
COLUMNS = ("accuracy", "gap", "gap by soft labels", "less the frontier", "least gap of a setting")
Counted = dict[str, np.ndarray]


def counted(run: PreparedRun, shared: SharedFits) -> Counted:
    trainee, stream = run.trainee, run.stream
    if stream.schema.n_classes != 2:
        raise SystemExit("This script needs a label with two classes.")
    with trainee.launched(Devices(run.settings), shared):
        list(learn_stream(trainee, stream.schedule))
    rows, sizes = stream.all_rows("test"), (stream.schema.n_groups, len(stream.tasks))
    scores, _ = trainee.predict(rows)
    correction: Any = trainee.strategy
    soft = correction.label_log_odds(rows.without_labels())
    soft = soft.sigmoid() if soft.ndim == 1 else soft.softmax(1)[:, 1]
    # Drawn and not added up, since the corrected gap takes off the noise of whole labels.
    drawn = soft.expand(DRAWS, -1).bernoulli(generator=torch.Generator().manual_seed(0))
    true, *by_soft_labels = (
        trainee.objective.tally((scores, y, rows.group, rows.task), *sizes)
        for y in (rows.y, *drawn)
    )
    return {"true": np.array(true), "soft": np.array(by_soft_labels)}


def runs(given: argparse.Namespace) -> dict[tuple[str, str], list[list[Counted]]]:
    """By criterion and strategy, then by seed, and then the default and the ranked settings."""
    data, found = load_benchmark(Choice(given.benchmark)), defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + given.seeds):
        shared = SharedFits()
        for criterion, name in product(given.criteria, given.strategies):
            settings, own = instantiate(Settings, {"seed": seed, "criterion": criterion}), []
            ranked = [] if given.defaults else search_of(name, RANKED_SETTINGS).candidates
            for one in (*search_of(name, 1).candidates, *ranked):
                run = prepare(RunConfig(Choice(), one.choice, settings), load=lambda _: data)
                path = given.out / f"{digest(run.header)[:16]}.npz"
                if not path.exists():
                    np.savez(path, allow_pickle=False, **counted(run, shared))
                own.append(dict(np.load(path)))
            found[criterion, name].append(own)
    return found


def shown(replicates: np.ndarray) -> str:
    """With its standard error over seeds."""
    if np.isnan(replicates[0]):
        return ""
    figure = Jackknifed.of(replicates)
    return f"{figure.value:.3f}" + f" ± {figure.error:.3f}" * (len(replicates) > 2)


def cells(found: list[list[Counted]], criterion: str, budget: float) -> Iterator[str]:
    judged = criterion_named(criterion)
    true = Measurements.of([[one["true"] for one in own] for own in found], judged)
    soft = Measurements.of([[counts] for own in found for counts in own[0]["soft"]], judged)
    seeds, replicates = range(len(found)), []
    for kept in (seeds, *leaving_one_out(len(seeds))):
        (gap, accuracy), *ranked = true.points(budget, kept)
        draws = [at * DRAWS + draw for at in kept for draw in range(DRAWS)]
        ((soft_gap, _),) = soft.points(budget, draws)
        (height,) = heights(frontier(ranked), np.array([gap]))
        least = min((gap for gap, _ in ranked), default=np.nan)
        replicates.append((accuracy, gap, soft_gap, accuracy - height, least))
    yield from map(shown, np.transpose(replicates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmark", default="adult")
    parser.add_argument("--strategies", nargs="+", default=["parity_shift", "blind_shift"])
    parser.add_argument("--criteria", nargs="+", default=CRITERIA)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--defaults", action="store_true", help="Leave out the frontier.")
    parser.add_argument("--out", type=Path, default=Path("runs/corrections"))
    given = parser.parse_args()
    logging.getLogger("lifelong_fair").setLevel(logging.ERROR)
    given.out.mkdir(parents=True, exist_ok=True)
    with run_environment(threads=1):
        found = runs(given)
    print(f"| criterion | strategy | {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * len(COLUMNS)}")
    for (criterion, name), own in found.items():
        print(f"| {' | '.join([criterion, name, *cells(own, criterion, Settings().budget)])} |")


if __name__ == "__main__":
    main()
