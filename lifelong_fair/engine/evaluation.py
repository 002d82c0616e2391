"""Scores a strategy on every task, learned or not."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lifelong_fair.contract.rows import Rows
from lifelong_fair.contract.strategy import Strategy
from lifelong_fair.data.stream import Stream
from lifelong_fair.engine.prediction import Predictor, decide
from lifelong_fair.engine.probes import probe_aucs
from lifelong_fair.objectives.accumulators import OutcomeCounts, PredictionSums, TaskAUC
from lifelong_fair.objectives.distributions import ks_gaps, output_gaps
from lifelong_fair.objectives.figures import PROBE_METRICS
from lifelong_fair.store.derivation import numeric_step_figures, step_figures

PROBE_FIT_ROWS = 8_000
PROBE_TEST_ROWS = 50_000


class Evaluator:
    """Holds the validation and test rows, which a strategy never gets."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._target = stream, stream.schema.target
        self._validation, self._test = stream.all_rows("validation"), stream.all_rows("test")

    def measure(self, strategy: Strategy, budget: float) -> dict[str, Any]:
        """One step's figures on the test rows."""
        rows, n_tasks = self._test, len(self._stream.tasks)
        scores = Predictor(strategy).scores(rows)
        if self._target == "numeric":
            cells = scores.double().numpy(), rows.group.numpy(), rows.task.numpy()
            levels = np.array(self._stream.recipe.label_values, dtype=float)
            gaps = {
                "ks_gap": ks_gaps(*cells, n_tasks),
                "output_gap": output_gaps(*cells, levels, n_tasks),
            }
            return numeric_step_figures(self._tally(scores, rows), gaps)
        auc = TaskAUC(n_tasks, sync_on_compute=False)
        auc.update(scores, rows.y, rows.task)
        return step_figures(self._tally(scores, rows), auc.compute().numpy().reshape(-1), budget)

    def tallies(self, strategy: Strategy) -> dict[str, np.ndarray]:
        """Counts of outcomes, or for a numeric label sums, on validation and test rows."""
        predictor = Predictor(strategy)
        parts = {"validation": self._validation, "test": self._test}
        return {part: self._tally(predictor.scores(rows), rows) for part, rows in parts.items()}

    def _tally(self, scores: Tensor, rows: Rows) -> np.ndarray:
        kind = PredictionSums if self._target == "numeric" else OutcomeCounts
        metric = kind(self._stream.schema.n_groups, len(self._stream.tasks), sync_on_compute=False)
        metric.update(decide(scores, self._target), rows.y, rows.group, rows.task)
        tally: np.ndarray = metric.compute().numpy()
        return tally

    def probe(self, strategy: Strategy, seed: int) -> dict[str, float]:
        """Fit probes on validation rows, topped up with training rows; score them on test rows."""
        predictor = Predictor(strategy)
        fit = _sample(self._validation, PROBE_FIT_ROWS)
        if len(fit) < PROBE_FIT_ROWS:
            extra = _sample(self._stream.all_rows("train"), PROBE_FIT_ROWS - len(fit))
            fit = Rows.concat([fit, extra])
        encoded = []
        for rows in (fit, _sample(self._test, PROBE_TEST_ROWS)):
            representation = predictor.representation(rows)
            if representation is None:
                return dict.fromkeys(PROBE_METRICS, np.nan)
            encoded.append(replace(rows, x=representation))
        return probe_aucs(encoded[0], encoded[1], seed)

    def predictions(self, strategy: Strategy) -> pd.DataFrame:
        """The content of ``predictions.parquet``, in the source's order."""
        stream, rows = self._stream, self._test
        scores = Predictor(strategy).scores(rows)
        frame = stream.test_origin.assign(
            task=np.array(stream.tasks, dtype=object)[rows.task.numpy()],
            group=np.array(stream.schema.groups, dtype=object)[rows.group.numpy()],
            label=pd.array(
                rows.y.numpy(), dtype="Int64" if self._target == "binary" else "Float32"
            ),
            score=scores.numpy(),
            prediction=decide(scores, self._target).numpy(),
        )
        return frame.sort_index().reset_index(drop=True)


def _sample(rows: Rows, most: int) -> Rows:
    return rows[torch.randperm(len(rows))[:most]]
