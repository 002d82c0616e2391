"""Two of our methods beside what their users would otherwise run, in time and in result.

Each rival is wrapped as a strategy, so that it meets the same schedule and the same scoring.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

import lifelong_fair as lf
from lifelong_fair.strategies.balanced_moments import BalancedMoments
from lifelong_fair.strategies.common.perceptron import perceptron
from lifelong_fair.strategies.parity_tracker import ParityTracker

from .cost_of_learning import timed_run
from .figures import Figure

DRIFTING = ("cces", "nls_wages", "old_bailey", "gss_party")
RATES = (0.0003, 0.001, 0.003, 0.01, 0.03)
LIVE: dict[str, Any] = {"label_delay": 1, "scored": "live"}
TRACKERS: dict[str, dict[str, Any]] = {
    "`parity_tracker`": {},
    # River's problem: a linear model, whose gap may be anything.
    "`parity_tracker`, linear and uncorrected": {"units": 0, "budget_share": 20.0},
}
INCREMENTAL: dict[str, Any] = {
    "labelled": "all",
    "scored": "seen",
    "criterion": "equal_opportunity",
}
# As the suite `incremental` has them. Its 8 MB leave `replay` this many rows.
BATCH, EPOCHS, RATE, KEPT = 64, 3, 1e-3, 2213


class River(lf.Strategy):
    """Its scaler and logistic regression, a row at a time. It knows nothing of the groups."""

    needs = lf.Needs(resumable=False, ddp=False)

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def build(self, schema: lf.Schema) -> None:
        from river import linear_model, optim, preprocessing

        regression = linear_model.LogisticRegression(optim.SGD(self.rate))
        self.model = preprocessing.StandardScaler() | regression

    def learn(self, step: lf.Step, fit: lf.Fit) -> None:
        rows = step.rows.labelled()
        rows = rows[torch.randperm(len(rows))]
        for x, y in zip(rows.x.tolist(), rows.y.bool().tolist(), strict=True):
            self.model.learn_one(dict(enumerate(x)), y)
        # Balanced accuracy is highest when the threshold is the task's positive rate.
        self.threshold = float(self._probabilities(step.rows.x).mean())

    def _probabilities(self, x: Tensor) -> Tensor:
        found = self.model.predict_proba_many(pd.DataFrame(x.double().numpy()))
        return torch.tensor(found[True].to_numpy())

    def forward(self, x: Tensor) -> Tensor:
        return self._probabilities(x) - self.threshold


class AvalancheReplay(lf.Strategy):
    """Without our adapter, which would cut the batches for it."""

    needs = lf.Needs(later_labels="required", targets=("classes",), resumable=False, ddp=False)

    def build(self, schema: lf.Schema) -> None:
        encoder, width = lf.build_encoder(perceptron, schema)
        self.model = nn.Sequential(encoder, nn.Linear(width, schema.n_classes))
        self.learner = lf.import_avalanche().training.Replay(
            model=self.model,
            optimizer=torch.optim.Adam(self.model.parameters(), RATE, fused=True),
            criterion=nn.CrossEntropyLoss(),
            mem_size=KEPT,
            train_mb_size=BATCH,
            train_epochs=EPOCHS,
            evaluator=None,
        )

    def learn(self, step: lf.Step, fit: lf.Fit) -> None:
        self.learner.train(lf.as_experience(step.rows, step.index), eval_streams=[])

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x)
        return logits

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"learner": None}


def river() -> Iterator[Figure]:
    for name in DRIFTING:
        tried = (timed_run(name, River(rate), **LIVE) for rate in RATES)
        best = max(tried, key=lambda run: run[1].record["validation_metrics"]["balanced_accuracy"])
        rival = f"River at a rate of {best[1].config['strategy']['rate']}"
        ours = {who: timed_run(name, ParityTracker(**own), **LIVE) for who, own in TRACKERS.items()}
        yield from _side_by_side(name, "dp_gap", {rival: best, **ours})


def avalanche() -> Iterator[Figure]:
    name = "biased_digits"
    runs = {
        "Avalanche's replay": timed_run(name, AvalancheReplay(), **INCREMENTAL),
        "`balanced_moments`": timed_run(name, BalancedMoments(), memory="8MB", **INCREMENTAL),
    }
    yield from _side_by_side(name, "tpr_gap", runs)


def _side_by_side(
    benchmark: str, gap: str, runs: dict[str, tuple[float, lf.Result]]
) -> Iterator[Figure]:
    """The first is the rival's."""
    their_seconds, theirs = next(iter(runs.values()))
    for who, (seconds, run) in runs.items():
        case, accuracy = f"`{benchmark}`, {who}:", run.metrics["balanced_accuracy"]
        least = None if run is theirs else theirs.metrics["balanced_accuracy"]
        yield Figure(f"{case} balanced accuracy", accuracy, at_least=least)
        yield Figure(f"{case} gap", run.metrics[gap])
        yield Figure(f"{case} seconds", seconds)
        if run is not theirs:
            yield Figure(f"{case} times the rival's", seconds / their_seconds, at_most=1 / 3)
