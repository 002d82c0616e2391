"""Each setting's balanced accuracy and corrected gap, and their frontier area, on seeds from 100.

A benchmark or strategy is a name and then any options, as in "faruli depth=3". An option with
several values, as in fairness_weight=1/3/10, replaces the strategy's search. Only the final model
is scored, with the figures that a whole run gives. Counts are kept under --out.

Validation rows hold no labels of the unlabelled tasks. Their balanced accuracy is therefore an
estimate, from the probabilities of two scikit-learn models of the labelled task. It can show a
collapse, and cannot show what adaptation gains.
"""

import argparse
import logging
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression

from lifelong_fair.boards.grid.plan import search_of
from lifelong_fair.config import Choice, RunConfig, Settings, merge_config
from lifelong_fair.data.avalanche_import import import_avalanche
from lifelong_fair.data.benchmark import Loaded, load_benchmark
from lifelong_fair.json_values import digest
from lifelong_fair.metrics import figures
from lifelong_fair.metrics.criteria import criterion_named
from lifelong_fair.metrics.frontier_area import Measurements, frontier_area
from lifelong_fair.metrics.intervals import Jackknifed
from lifelong_fair.options import instantiate
from lifelong_fair.runner.devices import Devices, run_environment
from lifelong_fair.runner.loop import learn_stream
from lifelong_fair.runner.preparation import PreparedRun, prepare

FIRST_SEED = 100
Counted = dict[str, np.ndarray]


def choice(text: str) -> dict[str, Any]:
    name, *words = text.split()
    options = dict(word.split("=", 1) for word in words)
    search = {key: value.split("/") for key, value in options.items() if "/" in value}
    fixed = {key: value for key, value in options.items() if key not in search}
    return {"name": name} | fixed | ({"search": search} if search else {})


@lru_cache(1)
def loaded(benchmark: str) -> Loaded:
    config = merge_config({"benchmark": choice(benchmark), "strategy": "constant"})
    return load_benchmark(config.benchmark)


def expected_labels(run: PreparedRun, out: Path) -> np.ndarray:
    """Each validation row's probability of each class, by models of the labelled task."""
    path = out / f"labels-{digest([run.header['data_fingerprint'], run.settings.seed])[:16]}.npy"
    if not path.exists():
        known, rows = run.stream.train_rows(0).labelled(), run.stream.all_rows("validation")
        models = [
            ("linear", LogisticRegression(C=0.3, max_iter=300)),
            ("trees", HistGradientBoostingClassifier(max_depth=3, max_iter=60, random_state=0)),
        ]
        voters = VotingClassifier(models, voting="soft").fit(known.x.numpy(), known.y.numpy())
        np.save(path, voters.predict_proba(rows.x.numpy()))
    return np.asarray(np.load(path))


def counted(run: PreparedRun, out: Path) -> Counted:
    trainee, stream = run.trainee, run.stream
    import_avalanche()  # Now, or its seconds would count.
    with run_environment(run.settings.threads), trainee.launched(Devices(run.settings)):
        start = time.process_time()
        list(learn_stream(trainee, stream.schedule))
    found, sizes = {}, (stream.schema.n_groups, len(stream.tasks))
    for part in ("test", "validation"):
        rows = stream.all_rows(part)
        scores, prediction = trainee.predict(rows)
        found[part] = trainee.objective.tally((scores, rows.y, rows.group, rows.task), *sizes)
    found["seconds"] = np.array(time.process_time() - start)
    found["expected"] = found["validation"].astype(float)
    if not (rows.has_label.all() or stream.schema.image_shape):
        found["expected"][:] = 0
        where: Any = rows.task, rows.group, slice(-1), prediction
        np.add.at(found["expected"], where, expected_labels(run, out))
    return found


def runs_of(benchmark: str, strategy: Choice, settings: Settings, out: Path) -> Counted:
    config = RunConfig(Choice(), strategy, settings)
    run = prepare(config, load=lambda _: loaded(benchmark))
    path = out / f"{digest(run.header)[:16]}.npz"
    if not path.exists():
        np.savez(path, allow_pickle=False, **counted(run, out))
    return dict(np.load(path))


def shown(replicates: np.ndarray) -> str:
    """With its standard error over seeds."""
    figure = Jackknifed.of(replicates)
    return f"{figure.value:.3f}" + f" ± {figure.error:.3f}" * (len(replicates) > 2)


def cells(found: list[list[Counted]], part: str, settings: Settings) -> Iterator[str]:
    """`found` is by seed and then by setting."""
    counts, expected, seconds = (
        np.array([[one[key] for one in own] for own in found])
        for key in (part, "test" if part == "test" else "expected", "seconds")
    )
    criterion, budget = criterion_named(settings.criterion), settings.budget
    measured = Measurements(
        Measurements.of(list(expected)).accuracy, figures.PairGaps.from_counts(counts, criterion)
    )
    seeds, chance = range(len(found)), float(figures.chance(expected).mean())
    parts = [None, *([at for at in seeds if at != left] for left in seeds if len(seeds) > 1)]
    points = np.array([measured.points(budget, kept) for kept in parts])
    yield shown(np.array([frontier_area(own, budget, chance) for own in points.tolist()]))
    collapsed = (2 * figures.near_constant(counts).sum(-1) > counts.shape[2]).sum(0)
    yield "; ".join(
        f"{accuracies[0]:.3f} at {shown(gaps)}" + f" ({count} near-constant)" * bool(count)
        for (gaps, accuracies), count in zip(points.transpose(1, 2, 0), collapsed, strict=True)
    )
    yield f"{seconds.mean():.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", nargs="+", required=True)
    parser.add_argument("--strategies", nargs="+", required=True)
    parser.add_argument("--settings", nargs="*", default=[], metavar="KEY=VALUE")
    parser.add_argument("--part", choices=["validation", "test"], default="validation")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--defaults", action="store_true", help="One setting, and no search.")
    parser.add_argument("--out", type=Path, default=Path("runs/frontiers"))
    given = parser.parse_args()
    logging.getLogger("lifelong_fair").setLevel(logging.ERROR)
    given.out.mkdir(parents=True, exist_ok=True)
    shared = dict(setting.split("=", 1) for setting in given.settings)
    seeds = [instantiate(Settings, shared | {"seed": FIRST_SEED + n}) for n in range(given.seeds)]

    print("| benchmark | strategy | area | each setting | seconds |\n|---|---|--:|---|--:|")
    for benchmark, text in product(given.benchmarks, given.strategies):
        strategy = choice(text)
        most = 1 if given.defaults and "search" not in strategy else 100
        field = [one.choice for one in search_of(strategy, most).candidates]
        with run_environment(threads=1):
            found = [[runs_of(benchmark, one, own, given.out) for one in field] for own in seeds]
        row = [benchmark, text, *cells(found, given.part, seeds[0])]
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
