"""Our `adversarial_debiasing` against fairlearn's, on all of Adult as one task."""

import math
import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

import torch
from fairlearn.adversarial import AdversarialFairnessClassifier

import lifelong_fair as lf
from lifelong_fair.benchmarks.adult import Adult

from .figures import Figure

SEEDS = (100, 101, 102)
SLACK = 0.01
WEIGHTS = (1.0, 3.0, 10.0)
# Batch size, learning rate and weight.
ITS_DEFAULTS = list(product([32], [1e-3], WEIGHTS))
SHARED_GRID = list(product([256], [3e-2, 1e-2, 3e-3], WEIGHTS))
BATCHES = (25, 50, 100, 200, 300)
LOOK_EVERY = 25
# fairlearn is given this many times our default run's seconds.
PATIENCE = 6
Goal = Mapping[str, float]
Setting = tuple[int, float, float]


class WholeAdult(Adult):  # type: ignore[misc]
    task, first_task = "everyone", None

    def frame(self) -> Any:
        return super().frame().assign(everyone="all")

    @cache  # noqa: B019
    def load(self) -> Any:
        return super().load()


def _reaches(found: Mapping[str, Any], goal: Goal) -> bool:
    is_accurate = found["balanced_accuracy"] >= goal["balanced_accuracy"] - SLACK
    return bool(is_accurate and found["dp_gap"] <= goal["dp_gap"] + SLACK)


def _fairlearn(goal: Goal, seed: int, settings: list[Setting], limit: float) -> float:
    """Its least seconds to `goal`, or `limit`. Looking at the validation rows is not counted."""
    stream = lf.load_stream(WholeAdult, seed=seed)
    train, held = stream.train_rows(0), stream.all_rows("validation")
    # It takes no class weights, and the goal is a balanced accuracy.
    torch.manual_seed(seed)
    (rows,) = lf.Batches.balanced(train, train.y, 2 * len(train), 1)
    rows = rows[torch.randperm(len(rows))]
    best = limit
    for batch_size, learning_rate, alpha in settings:
        spent, resumed = 0.0, time.perf_counter()

        def look(model: Any, step: int, **_: Any) -> bool:
            nonlocal best, spent, resumed
            if step % LOOK_EVERY:
                return False
            spent += time.perf_counter() - resumed
            metrics = lf.FairnessMetrics(n_groups=2)
            metrics.update(torch.tensor(model.predict(held.x.numpy())).long(), held.y, held.group)
            best = min(best, spent) if _reaches(metrics.compute(), goal) else best
            resumed = time.perf_counter()
            return spent >= best

        model = AdversarialFairnessClassifier(
            backend="torch",
            predictor_model=[64, "relu"],
            adversary_model=[16, "relu"],
            alpha=alpha,
            learning_rate=learning_rate,
            batch_size=batch_size,
            epochs=1000,
            callbacks=look,
            random_state=seed,
        )
        # A setting that diverges raises, and so does not reach the goal.
        with suppress(RuntimeError):
            model.fit(rows.x.numpy(), rows.y.long().numpy(), sensitive_features=rows.group.numpy())
    return best


def _ours(data: lf.Benchmark, seed: int, **options: Any) -> tuple[Goal, float]:
    strategy = {"name": "adversarial_debiasing", **options}
    record = lf.run(data, strategy, seed=seed, probes=False).record
    return record["validation_metrics"], record["train_seconds"]


def _ours_tuned(data: lf.Benchmark, goal: Goal, seed: int) -> float:
    for batches, setting in product(BATCHES, SHARED_GRID):
        options = dict(
            zip(("batch_size", "learning_rate", "fairness_weight"), setting, strict=True)
        )
        found, seconds = _ours(data, seed, first_batches=batches, **options)
        if _reaches(found, goal):
            return seconds
    return math.inf


def measure() -> Iterator[Figure]:
    data, plain, tuned = WholeAdult(), [], []
    for seed in SEEDS:
        goal, ours = _ours(data, seed)
        reached = f"balanced accuracy {goal['balanced_accuracy']:.3f}, gap {goal['dp_gap']:.3f}"
        yield Figure(f"seed {seed}: our seconds to {reached}", ours)
        limit = PATIENCE * ours
        plain.append(_fairlearn(goal, seed, ITS_DEFAULTS, limit) / ours)
        theirs, best = _fairlearn(goal, seed, SHARED_GRID, limit), _ours_tuned(data, goal, seed)
        yield Figure(f"seed {seed}: tuned, our seconds", best)
        yield Figure(f"seed {seed}: tuned, fairlearn's", theirs)
        tuned.append(theirs / best)
    name = "fairlearn's time over ours"
    yield Figure(f"{name}, defaults (capped at {PATIENCE})", statistics.median(plain), at_least=3)
    yield Figure(f"{name}, both tuned on one grid", statistics.median(tuned), at_least=3)
