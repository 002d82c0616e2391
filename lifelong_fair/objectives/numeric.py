"""The objective for a label that is a number. Its tallies are sums of predictions and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from lifelong_fair.errors import ConfigError
from lifelong_fair.objectives import regression
from lifelong_fair.objectives.base import Columns, Objective, Record
from lifelong_fair.objectives.distributions import ks_gaps, output_gaps
from lifelong_fair.objectives.figures import MIN_GROUP_ROWS, Floats, extremes, share
from lifelong_fair.objectives.pooling import pooled_sums
from lifelong_fair.objectives.regression import Sum

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Numeric(Objective):
    target, has_classes, tally_key, group_figure = "numeric", False, "sums", "mean_prediction"
    pictured, constant = {"mae": "MAE", "mean_gap": "mean gap"}, "constant"
    columns = {name: name for name in ("mae", "rmse", "mean_gap", "ks_gap", "output_gap")}
    headlines = "mae", "mean_gap_corrected", "mean_gap_worst_task"

    summarise = staticmethod(regression.summarise)
    squared_gaps = staticmethod(regression.squared_gaps)
    pooled = staticmethod(pooled_sums)

    def __post_init__(self) -> None:
        if self.criterion.needs_labels:
            raise ConfigError(
                f"--criterion {self.criterion.name} divides rows by their class, and the label is "
                "numeric. Leave it out."
            )

    def decide(self, scores: "Tensor") -> "Tensor":
        return scores

    def tally(self, rows: Columns, n_groups: int, n_tasks: int) -> Floats:
        # Imported late: a ranking needs no torch.
        from lifelong_fair.objectives.accumulators import PredictionSums

        metric = PredictionSums(n_groups, n_tasks, sync_on_compute=False)
        metric.update(*rows)
        return np.asarray(metric.compute().numpy())

    def per_task(self, rows: Columns, sums: Floats, labels: Sequence[str]) -> dict[str, Any]:
        scores, _, group, task = rows
        cells = scores.double().numpy(), group.numpy(), task.numpy()
        return regression.per_task(sums) | {
            "ks_gap": ks_gaps(*cells, len(sums)),
            "output_gap": output_gaps(*cells, np.array(labels, dtype=float), len(sums)),
        }

    def by_group(self, sums: Floats) -> dict[str, Any]:
        rows, means = regression.group_rows(sums), regression.group_means(sums)
        half = stdtrit(rows - 1, 0.975) * np.sqrt(regression.variances_of_means(sums))
        _, highest = extremes(means, rows >= MIN_GROUP_ROWS)
        return {
            "rows": rows,
            "mean_prediction": means,
            "mean_low": means - half,
            "mean_high": means + half,
            "difference": np.where(rows >= MIN_GROUP_ROWS, means - highest[:, None], np.nan),
            "mae": share(sums[..., Sum.ABSOLUTE_ERRORS], sums[..., Sum.LABELLED_ROWS]),
        }

    def facts(self, tallies: Mapping[str, Floats], header: Record) -> dict[str, Any]:
        flagged = compress(header["tasks"], regression.constant(tallies["test"]))
        validation = self.summarise(tallies["validation"])
        return {"validation_metrics": validation, "near_constant_tasks": list(flagged)}
